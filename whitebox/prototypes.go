package whitebox

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/whitebox/prototype"
	"github.com/yatbox/yatbox/yat"
)

// A PrototypeRequest names the text in which to look for the input nearest to each key of a Yat model.
type PrototypeRequest = prototype.Request

// The verbs of package [prototype].
var (
	FindPrototypes   = prototype.Find
	StoredPrototypes = prototype.Of
)

// An ExampleRequest says which prediction to explain by example.
type ExampleRequest struct {
	AttributeRequest
	Top int `json:"top,omitempty" default:"5" minimum:"1" maximum:"100" doc:"How many slots to show."`
	// Prototypes are the model's stored ones unless set.
	Prototypes *prototype.Set `json:"-" kong:"-"`
}

// An Exemplar is a slot's part of a logit, with the text that its key stands for.
type Exemplar struct {
	Part
	// Prototype is nil for a slot that was added to the model.
	Prototype *prototype.Prototype `json:"prototype"`
	// Without is the token's probability in a real run with this slot of a refit removed.
	Without *float64 `json:"without,omitempty"`
}

func (e Exemplar) String() string {
	if e.Without != nil && e.Prototype != nil && e.Prototype.Text != nil {
		return fmt.Sprintf("%-26s  %#7.3g  %s", e.Part, *e.Without, e.Prototype.Text)
	}
	if e.Prototype == nil {
		return fmt.Sprintf("%-24s  added after training", e.Part)
	}
	return fmt.Sprintf("%-24s  %s", e.Part, e.Prototype)
}

// An Explanation is the slots that did most to a logit, and the text that each stands for.
type Explanation struct {
	Prompt
	Token       string     `json:"token"`
	TokenID     int32      `json:"token_id"`
	Versus      string     `json:"versus,omitempty"`
	Probability float64    `json:"probability"`
	Slots       []Exemplar `json:"slots"`
	// Shown is what these slots add over the mean token, and Total what every part does, attention included.
	Shown float64 `json:"shown"`
	Total float64 `json:"total"`
	// Refit is set if the slots are a refit's.
	Refit *RefitCheck `json:"refit,omitempty"`
}

func (e *Explanation) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "after %s, %q has probability %#.3g", e.Prompt, e.Token, e.Probability)
	if e.Versus != "" {
		fmt.Fprintf(&text, "; against %q", e.Versus)
	}
	if e.Refit != nil {
		return text.String() + e.cited()
	}
	fmt.Fprintf(&text, "\n%s\nthese slots add %+.2f, and all parts %+.2f", show.Lines(e.Slots), e.Shown, e.Total)
	if !slices.ContainsFunc(e.Slots, func(s Exemplar) bool { return s.Prototype == nil || s.Prototype.Text != nil }) {
		text.WriteString("\nno text stands for these keys; " +
			"`yatbox train --recipe prototype` trains ones that can be read")
	}
	return text.String()
}

// ExplainByExample finds the slots with the largest parts in a logit, as [AttributeAt]
// does, and gives the text that each one's key stands for. If a refit is spliced in, they are
// those of its slots that add most, and real runs check them.
func ExplainByExample(ctx context.Context, model *yat.Model, r ExampleRequest) (_ *Explanation, err error) {
	if r.Top < 0 {
		return nil, fmt.Errorf("top is %d; it must be 1 or more", r.Top)
	}
	refitted := prototype.Refitted(model)
	if r.Prototypes == nil && !refitted {
		if r.Prototypes, err = prototype.Of(model); err != nil {
			return nil, err
		}
	}
	a, err := AttributeAt(ctx, model, r.AttributeRequest)
	if err != nil {
		return nil, err
	}
	e := &Explanation{
		Prompt:      a.Prompt,
		Token:       a.Token,
		TokenID:     a.TokenID,
		Versus:      a.Versus,
		Probability: a.Probability,
	}
	for _, part := range a.Parts {
		if part.Source != FromShared {
			e.Total += part.Value
		}
	}
	if refitted {
		return e, e.cite(ctx, model, r, a)
	}
	for _, part := range a.Largest(cmp.Or(r.Top, 5), FromSlot) {
		e.Slots = append(e.Slots, Exemplar{Part: part, Prototype: r.Prototypes.At(part.Layer, part.Index)})
		e.Shown += part.Value
	}
	return e, nil
}
