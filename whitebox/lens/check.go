package lens

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// realEffects really adds a fifth of each slot's value at every position past the sink, and scores the change in the
// mean final stream as a lens would. The rows are of one length.
func realEffects(ctx context.Context, model *yat.Model, layer int, slots []int, rows []yat.Row, report func(done, total int)) ([][]float32, error) {
	const strength = 0.2
	blocks, skip := model.Weights().Blocks, skipped(rows)
	inputs, err := model.Run(ctx, yat.Pass{Rows: rows, Record: []yat.Site{yat.Input.At(layer)}})
	if err != nil {
		return nil, err
	}
	meanWith := func(v Vector) ([]float32, error) {
		edits, pass := []yat.Edit{{Site: v.Site, Position: yat.Everywhere, Shift: v.Values}}, yat.Pass{From: layer, Record: []yat.Site{model.Output()}}
		for position := range skip {
			edits = append(edits, yat.Edit{Site: v.Site, Position: position, Shift: vec.Scaled(v.Values, -1)})
		}
		for i, row := range rows {
			pass.Rows = append(pass.Rows, yat.Row{Tokens: row.Tokens, Edits: edits, Input: inputs[yat.Input.At(layer)][i]})
		}
		recording, err := model.Run(ctx, pass)
		mean := make([]float32, len(v.Values))
		for _, row := range recording[model.Output()] {
			vec.AddScaled(mean, 1/float64(len(rows)), row.Slice(skip, row.Rows()).MeanRow())
		}
		return mean, err
	}
	plain, err := meanWith(Vector{yat.Residual.At(layer), make([]float32, model.Config().Width)})
	changes := make([][]float32, len(slots))
	for i := 0; i < len(slots) && err == nil; i++ {
		v, scale := ValueOf(blocks, layer, slots[i]), strength
		if slots[i] >= model.Config().Slots { // An added slot's value has no natural length.
			scale *= vec.Norm(blocks[layer].Direction(0)) / vec.Length(v.Values)
		}
		changes[i], err = meanWith(Vector{v.Site, vec.Scaled(v.Values, scale)})
		vec.AddScaled(changes[i], -1, plain)
		report(i+1, len(slots))
	}
	if err != nil {
		return nil, err
	}
	return Exact.Effects(ctx, model, atEnd(model, across(model.Weights().FinalNorm.Visible(plain), changes))...)
}

func atEnd(model *yat.Model, values [][]float32) (vectors []Vector) {
	for _, v := range values {
		vectors = append(vectors, Vector{model.Output(), v})
	}
	return vectors
}

func valuesOf(model *yat.Model, layer int, slots []int) (vectors []Vector) {
	blocks := model.Weights().Blocks
	for _, slot := range slots {
		vectors = append(vectors, ValueOf(blocks, layer, slot))
	}
	return vectors
}

// Check returns, for some slots of a layer, the cosine over the vocabulary between the lens's reading and the
// effect of really adding the value on a few windows of text.
func (l Lens) Check(ctx context.Context, model *yat.Model, layer int, slots []int, windows [][]int32) (cosines []float64, err error) {
	const mostRows = 8
	length := min(len(slices.MaxFunc(windows, func(a, b []int32) int { return len(a) - len(b) })), fitLength-len(model.Start()))
	var rows []yat.Row
	for _, window := range windows {
		if len(window) >= length && len(rows) < mostRows {
			rows = append(rows, yat.Row{Tokens: slices.Concat(model.Start(), window[:length])})
		}
	}
	read, err := l.Effects(ctx, model, valuesOf(model, layer, slots)...)
	if err != nil {
		return nil, err
	}
	truth, err := realEffects(ctx, model, layer, slots, rows, progress.Of(ctx, "checking the lens"))
	for i := range truth {
		cosines = append(cosines, vec.Cosine(read[i], truth[i]))
	}
	return cosines, err
}

// A CompareRequest says which slots to test the lenses on.
type CompareRequest struct {
	Layers []int  `json:"layers,omitempty" name:"layer" placeholder:"L" doc:"Default: one at each fifth of the depth."`
	Slots  int    `json:"slots,omitempty" default:"16" minimum:"2" maximum:"64" doc:"How many random slots to take from each."`
	Rows   int    `json:"rows,omitempty" default:"16" minimum:"1" maximum:"48" doc:"How many rows of 48 tokens to add them on."`
	Seed   uint64 `json:"seed,omitempty" placeholder:"S" doc:"Fixes the slots."`
	// Text is what the values are added on. Where it runs out, the model samples text that the lens was not fitted on.
	Text string `json:"-" kong:"-"`
}

// An Agreement is the mean cosine, over the vocabulary, between each lens's reading of a layer's slots and their real effects.
type Agreement struct {
	Layer    int     `json:"layer"`
	Jacobian float64 `json:"jacobian"`
	Exact    float64 `json:"exact"`
	// Control is the size of that cosine between the Jacobian lens's reading and another slot's effect.
	Control float64 `json:"control"`
}

func (a Agreement) String() string {
	return fmt.Sprintf("%5d  %8.2f  %5.2f  %7.2f", a.Layer, a.Jacobian, a.Exact, a.Control)
}

// A Comparison holds the lenses against the truth.
type Comparison struct {
	Layers []Agreement `json:"layers"`
}

func (c *Comparison) String() string {
	return "mean cosine with a slot's real effect\nlayer  jacobian  exact  control\n" + show.Lines(c.Layers)
}

// Compare reads random slots through [Jacobian] and [Exact], and then really adds their values.
func Compare(ctx context.Context, model *yat.Model, r CompareRequest) (*Comparison, error) {
	count, config := min(cmp.Or(r.Slots, 16), model.Config().Slots), model.Config()
	if len(r.Layers) == 0 {
		r.Layers = slices.Compact([]int{config.Layers / 5, 2 * config.Layers / 5, 3 * config.Layers / 5, 4 * config.Layers / 5})
	}
	err := cmp.Or(bounds.Check("the number of slots", count, 2, config.Slots), bounds.Check("the number of rows", cmp.Or(r.Rows, 16), 1, 1024))
	for _, layer := range r.Layers {
		err = cmp.Or(err, model.CheckLayer(layer))
	}
	if err != nil {
		return nil, err
	}
	rows, err := rowsOf(ctx, model, r.Text, cmp.Or(r.Rows, 16), 1)
	if err != nil {
		return nil, err
	}
	c, report := &Comparison{}, progress.Of(ctx, "adding values")
	for n, layer := range r.Layers {
		slots := rand.New(rand.NewPCG(r.Seed, uint64(layer))).Perm(config.Slots)[:count]
		fitted, fitErr := Jacobian.Effects(ctx, model, valuesOf(model, layer, slots)...)
		direct, directErr := Exact.Effects(ctx, model, valuesOf(model, layer, slots)...)
		truth, err := realEffects(ctx, model, layer, slots, rows, func(done, _ int) { report(n*count+done, len(r.Layers)*count) })
		if err := cmp.Or(fitErr, directErr, err); err != nil {
			return nil, err
		}
		a := Agreement{Layer: layer}
		for i := range slots {
			a.Jacobian += vec.Cosine(fitted[i], truth[i]) / float64(count)
			a.Exact += vec.Cosine(direct[i], truth[i]) / float64(count)
			a.Control += math.Abs(vec.Cosine(fitted[i], truth[(i+1)%count])) / float64(count)
		}
		c.Layers = append(c.Layers, a)
	}
	return c, nil
}
