package verbs

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/index"
	"github.com/yatbox/yatbox/whitebox/prototype"
	"github.com/yatbox/yatbox/yat"
)

// prototypesOf are the model's stored ones, unless a corpus or a search of it is asked for.
func (c Corpus) prototypesOf(ctx context.Context, model *yat.Model, r prototype.Request) (*prototype.Set, error) {
	set, err := prototype.Of(model)
	if err == nil && !c.Given() && !r.HeldOut && r.Tokens == 0 {
		return set, nil
	}
	if model.Config().FFN == yat.Yat { // Any other is refused, with no need of a corpus.
		if r.Corpus, err = c.tokenized(ctx, model); err != nil {
			return nil, err
		}
	}
	return prototype.Find(ctx, model, r)
}

type prototypesRequest struct {
	Corpus
	Layer
	Slots   []int  `json:"slots,omitempty" name:"slot" placeholder:"U" doc:"Default: all that have a prototype."`
	HeldOut bool   `json:"held_out,omitempty" doc:"Search the validation text, and not the training text."`
	Tokens  int    `json:"tokens,omitempty" minimum:"1" placeholder:"N" doc:"How much of it to search. Default: 131072."`
	Out     Output `json:"-" replaces:"model" placeholder:"PATH" doc:"Save the model with these prototypes in it."`
}

// keyReading is each layer's locality, and some slots of one.
type keyReading struct {
	Tokens  int                   `json:"tokens"`
	Layers  []prototype.Layer     `json:"layers"`
	Slots   []prototype.Prototype `json:"slots"`
	summary string
}

func (r *keyReading) String() string {
	var text strings.Builder
	for _, slot := range r.Slots {
		fmt.Fprintf(&text, "layer %d slot %-4d %s\n", slot.Layer, slot.Slot, slot)
	}
	return text.String() + r.summary
}

func prototypes(ctx context.Context, model *yat.Model, r prototypesRequest) (*keyReading, error) {
	layer := r.in(model)
	err := model.CheckLayer(layer)
	if err == nil && prototype.Refitted(model) {
		return r.passages(model, layer)
	}
	for _, slot := range r.Slots {
		err = cmp.Or(err, bounds.Check("the trained slot", slot, 0, model.Config().Slots-1))
	}
	if err != nil {
		return nil, err
	}
	set, err := r.prototypesOf(ctx, model, prototype.Request{HeldOut: r.HeldOut, Tokens: r.Tokens})
	if err == nil {
		model, err = prototype.With(model, set)
	}
	if err != nil {
		return nil, err
	}
	reading := &keyReading{Tokens: set.Tokens, summary: set.String()}
	for _, slot := range r.Slots {
		reading.Slots = append(reading.Slots, *set.At(layer, slot))
	}
	for _, slot := range set.Layers[layer].Slots {
		if len(r.Slots) == 0 && (!frontOf(ctx).Person || slot.Text != nil) {
			reading.Slots = append(reading.Slots, slot)
		}
	}
	if set.Layers[layer].NearShare() == 0 {
		reading.summary += "\nthese keys are far from every input, so no text stands for them; " +
			"`yatbox train --recipe prototype` trains ones that can be read"
	}
	for _, locality := range set.Layers {
		locality.Slots = nil
		reading.Layers = append(reading.Layers, locality)
	}
	return reading, r.Out.save(model.Save)
}

// passages are a refit's, which were found with its keys.
func (r prototypesRequest) passages(model *yat.Model, layer int) (*keyReading, error) {
	passages := prototype.Passages(model, layer)
	reading := &keyReading{summary: "distances are between unit vectors, from 0 to 2"}
	if len(passages) == 0 {
		return nil, fmt.Errorf("layer %d has no refit; name one that has with --layer", layer)
	}
	all := slices.Sorted(maps.Keys(passages))
	if len(r.Slots) == 0 {
		r.Slots = all
	}
	for _, slot := range r.Slots {
		if passages[slot] == nil {
			return nil, fmt.Errorf("slot %d is not the refit's; give one from %d to %d", slot, all[0], all[len(all)-1])
		}
		reading.Slots = append(reading.Slots, *passages[slot])
	}
	return reading, nil
}

type explainRequest struct {
	Corpus
	whitebox.ExampleRequest
}

func explain(ctx context.Context, model *yat.Model, r explainRequest) (*whitebox.Explanation, error) {
	_, _, err := r.Row(model)
	if _, _, tokenErr := r.IDs(model); cmp.Or(err, tokenErr) != nil { // before the search
		return nil, cmp.Or(err, tokenErr)
	}
	if !prototype.Refitted(model) {
		if r.Prototypes, err = r.prototypesOf(ctx, model, prototype.Request{}); err != nil {
			return nil, err
		}
	}
	return whitebox.ExplainByExample(ctx, model, r.ExampleRequest)
}

// WithPrototypes gives a Yat model that has no prototypes those of a text's first megabyte, if that fills a window.
func WithPrototypes(ctx context.Context, model *yat.Model, text io.ReadSeeker) (*yat.Model, error) {
	if _, err := prototype.Of(model); err == nil || model.Config().FFN != yat.Yat {
		return model, nil
	}
	start, err := peek(text)
	tokens, encodeErr := model.Tokenizer().Encode(start)
	if err := cmp.Or(err, encodeErr); err != nil || len(tokens) <= model.TextWindow() {
		return model, err
	}
	corpus := &data.Corpus{Tokenizer: model.Tokenizer(), Train: tokens, Validation: tokens}
	set, err := prototype.Find(ctx, model, prototype.Request{Corpus: corpus})
	if err != nil {
		return nil, err
	}
	return prototype.With(model, set)
}

type searchRequest struct {
	Text string `json:"text" required:"true" placeholder:"T" maxLength:"100" doc:"A word or a phrase."`
	Top  int    `json:"top,omitempty" default:"10" minimum:"1" maximum:"100" doc:"The most slots to show."`
}

// firedBy is the verb search.
func firedBy(ctx context.Context, model *yat.Model, r searchRequest) (*index.Matches, error) {
	matches, err := index.FiredBy(ctx, model, r.Text)
	if err != nil {
		return nil, err
	}
	matches.Slots = matches.Slots[:min(r.Top, len(matches.Slots))]
	return matches, nil
}
