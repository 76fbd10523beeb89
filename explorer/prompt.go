package explorer

import (
	"cmp"
	"context"
	"errors"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

// ask runs a verb on the changed model, unless the request is past a limit.
func ask[Request, Result any](ctx context.Context, c call, verb func(context.Context, *yat.Model, Request) (*Result, error), r Request, limits ...error) (*Result, error) {
	if err := cmp.Or(limits...); err != nil {
		return nil, err
	}
	model, err := c.changed(ctx)
	if err != nil {
		return nil, err
	}
	return verb(ctx, model, r)
}

func lens(ctx context.Context, c call, r whitebox.LensRequest) (*whitebox.Guesses, error) {
	return ask(ctx, c, whitebox.LogitLensAt, r, checkQuery(c.model, r.Query), atMost(maxListed, r.Top, "top tokens"))
}

func attention(ctx context.Context, c call, r whitebox.AttentionRequest) (*whitebox.AttentionPatterns, error) {
	ids, _ := c.model.Encode(r.Prompt) // checkQuery reports the error.
	config, length := c.model.Config(), max(len(ids), len(r.Tokens))
	weights := length * length
	if r.Layer == nil {
		weights *= config.Layers
	}
	if r.Head == nil {
		weights *= config.Heads
	}
	return ask(ctx, c, whitebox.Attention, r, checkQuery(c.model, r.Query), atMost(maxWeights, weights, "attention weights"))
}

type attributeRequest struct {
	whitebox.AttributeRequest
	// Largest keeps only that many parts. All of a pretrained model's take megabytes.
	Largest int `json:"largest"`
}

type attribution struct {
	*whitebox.Attribution
	// PartCount and Totals cover all the parts, whichever are kept.
	PartCount int                         `json:"part_count"`
	Totals    map[whitebox.Source]float64 `json:"totals"`
}

func attribute(ctx context.Context, c call, r attributeRequest) (*attribution, error) {
	whole, err := ask(ctx, c, whitebox.AttributeAt, r.AttributeRequest, checkQuery(c.model, r.Query))
	if err != nil {
		return nil, err
	}
	a := &attribution{whole, len(whole.Parts), map[whitebox.Source]float64{}}
	for _, part := range whole.Parts {
		a.Totals[part.Source] += part.Value
	}
	if r.Largest > 0 {
		a.Parts = whole.Largest(r.Largest)
	}
	return a, nil
}

type promptRequest struct {
	Prompt string `json:"prompt"`
}

type token struct {
	Token   string `json:"token"`
	TokenID int32  `json:"token_id"`
}

func spell(model *yat.Model, ids []int32) []token {
	tokens := make([]token, len(ids))
	for i, piece := range model.Pieces(ids) {
		tokens[i] = token{piece, ids[i]}
	}
	return tokens
}

type tokenized struct {
	Tokens []token `json:"tokens"`
	// Start says that the first is the model's start token.
	Start bool `json:"start"`
	// Dropped is how many of the prompt's first tokens don't fit the context.
	Dropped int `json:"dropped"`
}

func tokenize(_ context.Context, c call, r promptRequest) (*tokenized, error) {
	ids, err := c.model.Encode(r.Prompt)
	if err := cmp.Or(err, checkPrompt(c.model, r.Prompt)); err != nil {
		return nil, err
	}
	return &tokenized{spell(c.model, ids), len(c.model.Start()) > 0, len(ids) - len(c.model.Window(ids))}, nil
}

type activationsRequest struct {
	Prompt string `json:"prompt"`
	Layer  int    `json:"layer"`
	Slots  []int  `json:"slots"`
}

type firing struct {
	Tokens      []token     `json:"tokens"`
	Activations [][]float32 `json:"activations"` // by token, then by slot
}

func activations(ctx context.Context, c call, r activationsRequest) (*firing, error) {
	return ask(ctx, c, fire, r, checkPrompt(c.model, r.Prompt), atMost(maxSlots, len(r.Slots), "slots"))
}

func fire(ctx context.Context, model *yat.Model, r activationsRequest) (*firing, error) {
	if len(r.Slots) == 0 {
		return nil, errors.New("there are no slots; give one or more")
	}
	ids, err := model.Encode(r.Prompt)
	for _, slot := range r.Slots {
		err = cmp.Or(err, model.CheckSlot(r.Layer, slot))
	}
	if err != nil {
		return nil, err
	}
	ids, site := model.Window(ids), yat.Slots.At(r.Layer)
	recording, err := model.Run(ctx, yat.Pass{Rows: yat.Rows(ids), Record: []yat.Site{site}})
	if err != nil {
		return nil, err
	}
	f := &firing{spell(model, ids), make([][]float32, len(ids))}
	for position := range ids {
		for _, slot := range r.Slots {
			f.Activations[position] = append(f.Activations[position], recording[site][0].Row(position)[slot])
		}
	}
	return f, nil
}
