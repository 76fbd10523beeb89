package direction

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Sample is what a model writes at one strength.
type Sample struct {
	Strength float64 `json:"strength"`
	// Cost is the rise in loss on ordinary text, in nats per token, with any gate open.
	Cost float64 `json:"cost"`
	Text string  `json:"text"`
	// Tokens is the length of the text.
	Tokens int `json:"tokens"`
}

// A Sweep is samples at several strengths.
type Sweep []Sample

func (s Sweep) String() string {
	text := "strength    cost  text"
	for _, sample := range s {
		text += fmt.Sprintf("\n%8g  %+6.2f  %q", sample.Strength, sample.Cost, sample.Text)
	}
	return text
}

// Sweep continues a row at each strength, in one batch and with the same random draws.
func (d *Direction) Sweep(
	ctx context.Context, model *yat.Model, row yat.Row, sampling yat.Sampling, strengths ...float64,
) (Sweep, error) {
	return Set{d}.Sweep(ctx, model, row, sampling, strengths...)
}

// Sweep is [Direction.Sweep] for directions that steer together.
func (s Set) Sweep(
	ctx context.Context, model *yat.Model, row yat.Row, sampling yat.Sampling, strengths ...float64,
) (Sweep, error) {
	const most = 64
	steered, err := s.Steer(ctx, model, 1)
	for _, strength := range strengths {
		err = cmp.Or(err, checkStrength(strength))
	}
	if err := cmp.Or(err, bounds.Check("the number of strengths", len(strengths), 1, most)); err != nil {
		return nil, err
	}
	rows := make([]yat.Row, len(strengths))
	for i, strength := range strengths {
		rows[i] = yat.Row{Tokens: row.Tokens, Edits: append(s.times(steered, strength), row.Edits...)}
	}
	sampling.Paired = true
	added, err := steered.Continue(ctx, rows, sampling)
	if err != nil {
		return nil, err
	}
	costs, err := s.costs(ctx, model, strengths)
	sweep := make(Sweep, len(costs))
	for i, cost := range costs {
		sweep[i] = Sample{strengths[i], cost, model.Tokenizer().Decode(added[i]...), len(added[i])}
	}
	return sweep, err
}

// times returns the edits that scale the directions' slots.
func (s Set) times(steered *yat.Model, factor float64) (edits []yat.Edit) {
	for _, d := range s {
		memories := steered.Weights().Blocks[d.Layer].Located()
		own := slices.IndexFunc(memories, func(m nn.Located) bool {
			return m.Steering != nil && m.Steering.Name == d.Name
		})
		edits = append(edits, yat.Edit{
			Site: yat.Slots.At(d.Layer), Position: yat.Everywhere,
			Only: []int{memories[own].First}, Scale: []float32{float32(factor)},
		})
	}
	return edits
}

func (s Set) costs(ctx context.Context, model *yat.Model, strengths []float64) (costs []float64, err error) {
	var ungated Set
	for _, d := range s {
		open := *d
		open.Gate = ""
		ungated = append(ungated, &open)
	}
	usual, ordinaryErr := ordinary(model)
	model, err = ungated.Steer(ctx, model, 1)
	if err := cmp.Or(ordinaryErr, err); err != nil {
		return nil, err
	}
	levels := slices.Compact(slices.Sorted(slices.Values(append([]float64{0}, strengths...))))
	var edits [][]yat.Edit
	for _, level := range levels {
		edits = append(edits, s.times(model, level))
	}
	losses, err := meanLosses(ctx, model, usual, edits)
	if err != nil {
		return nil, err
	}
	at := func(level float64) float64 { return vec.Mean(losses[slices.Index(levels, level)]) }
	for _, strength := range strengths {
		costs = append(costs, at(strength)-at(0))
	}
	return costs, nil
}
