package lens

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// realEffects really adds a fifth of each slot's value at every position past the sink. It returns the changes in the
// mean final stream, as [Lens.finals] would foretell them. The rows are of one length.
func realEffects(
	ctx context.Context, model *yat.Model, layer int, slots []int, rows []yat.Row, report func(done, total int),
) (*yat.Tensor, error) {
	e := yat.Experiment{Rows: slices.Clone(rows), Progress: report}
	block, skip := model.Weights().Blocks[layer], skipped(rows)
	for _, slot := range slots {
		edits := adding(block, layer, slot, skip)
		for _, row := range rows {
			e.Rows = append(e.Rows, yat.Row{Tokens: row.Tokens, Edits: edits})
		}
	}
	at := nn.AllOf(e.Rows, skip)
	places := nn.Places(at[:len(rows)])
	groups := make([]int, nn.Places(at))
	for place := range groups {
		groups[place] = place / places
	}
	means := nn.Sums(groups, slices.Repeat([]float64{1 / float64(places)}, len(groups)), 1+len(slots))
	e.Readouts = []yat.Readout{{Site: model.Output(), At: at, Reduce: means}}
	results, err := model.Measure(ctx, e)
	if err != nil {
		return nil, err
	}
	return yat.ApplyOne(model, changesProgram{model.Weights().FinalNorm.RMS}, results[0])
}

// adding returns the edits that add a fifth of a slot's value at every position but the first few.
func adding(block nn.Block, layer, slot, skipped int) []yat.Edit {
	value, scale := block.Direction(slot), 0.2
	if slot >= block.Memories[0].Slots() { // An added slot's value has no natural length.
		scale *= vec.Norm(block.Direction(0)) / vec.Length(value)
	}
	site := ValueOf(block, layer, slot).site
	edits := []yat.Edit{{Site: site, Position: yat.Everywhere, Shift: vec.Scaled(value, scale)}}
	for position := range skipped {
		edits = append(edits, yat.Edit{Site: site, Position: position, Shift: vec.Scaled(value, -scale)})
	}
	return edits
}

// A changesProgram takes the mean final stream with no edit and then with each, and gives the changes.
type changesProgram struct{ rms bool }

func (p changesProgram) Build(in *ops.Inputs) []*graph.Node {
	means := in.Next()
	plain := graph.Slice(means, graph.AxisElem(0))
	return []*graph.Node{across(graph.Sub(graph.Slice(means, graph.AxisRange(1)), plain), plain, p.rms)}
}

// cosines returns the cosine, over the vocabulary, between the lens's reading of each of some slots and each real
// effect, by reading and then by effect.
func (l Lens) cosines(
	ctx context.Context, model *yat.Model, layer int, slots []int, effects *yat.Tensor,
) ([][]float32, error) {
	finals, err := l.finals(ctx, model, valuesOf(model.Weights().Blocks[layer], layer, slots))
	if err != nil {
		return nil, err
	}
	read, err := unembed(model, unembedProgram{raw: l == Raw, centred: l != Raw}, finals)
	if err != nil {
		return nil, err
	}
	truth, err := unembed(model, unembedProgram{centred: true}, effects)
	if err != nil {
		return nil, err
	}
	cosines, err := yat.ApplyOne(model, cosinesProgram{}, read, truth)
	if err != nil {
		return nil, err
	}
	return cosines.AllRows(), nil
}

type cosinesProgram struct{}

func (cosinesProgram) Build(in *ops.Inputs) []*graph.Node {
	return []*graph.Node{ops.Dots(unitRows(in.Next()), unitRows(in.Next()))}
}

// Check returns, for some slots of a layer, the cosine over the vocabulary between the lens's reading and the
// effect of really adding the value on a few windows of text.
func (l Lens) Check(
	ctx context.Context, model *yat.Model, layer int, slots []int, windows [][]int32,
) (cosines []float64, err error) {
	const mostRows, slotsAtOnce = 8, 64
	longest := slices.MaxFunc(windows, func(a, b []int32) int { return len(a) - len(b) })
	length := min(len(longest), fitLength-len(model.Start()))
	var rows []yat.Row
	for _, window := range windows {
		if len(window) >= length && len(rows) < mostRows {
			rows = append(rows, yat.Row{Tokens: slices.Concat(model.Start(), window[:length])})
		}
	}
	report := progress.Of(ctx, "checking the lens")
	for some := range slices.Chunk(slots, slotsAtOnce) {
		effects, err := realEffects(ctx, model, layer, some, rows, func(done, total int) {
			report(len(cosines)+len(some)*done/total, len(slots))
		})
		if err != nil {
			return nil, err
		}
		all, err := l.cosines(ctx, model, layer, some, effects)
		if err != nil {
			return nil, err
		}
		for i := range some {
			cosines = append(cosines, float64(all[i][i]))
		}
	}
	return cosines, nil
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

// An Agreement is the mean cosine, over the vocabulary, between each lens's reading of a layer's slots and their real
// effects.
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
	config := model.Config()
	count, rowCount := min(cmp.Or(r.Slots, 16), config.Slots), cmp.Or(r.Rows, 16)
	if len(r.Layers) == 0 {
		depth := config.Layers
		r.Layers = slices.Compact([]int{depth / 5, 2 * depth / 5, 3 * depth / 5, 4 * depth / 5})
	}
	err := cmp.Or(
		bounds.Check("the number of slots", count, 2, config.Slots),
		bounds.Check("the number of rows", rowCount, 1, 1024))
	for _, layer := range r.Layers {
		err = cmp.Or(err, model.CheckLayer(layer))
	}
	if err != nil {
		return nil, err
	}
	rows, err := rowsOf(ctx, model, r.Text, rowCount, 1)
	if err != nil {
		return nil, err
	}
	c, report := &Comparison{}, progress.Of(ctx, "adding values")
	for n, layer := range r.Layers {
		slots := rand.New(rand.NewPCG(r.Seed, uint64(layer))).Perm(config.Slots)[:count]
		a, err := agreement(ctx, model, layer, slots, rows, func(done, total int) {
			report(n*count+count*done/total, len(r.Layers)*count)
		})
		if err != nil {
			return nil, err
		}
		c.Layers = append(c.Layers, a)
	}
	return c, nil
}

func agreement(
	ctx context.Context, model *yat.Model, layer int, slots []int, rows []yat.Row, report func(done, total int),
) (Agreement, error) {
	a := Agreement{Layer: layer}
	effects, err := realEffects(ctx, model, layer, slots, rows, report)
	if err != nil {
		return a, err
	}
	fitted, fittedErr := Jacobian.cosines(ctx, model, layer, slots, effects)
	direct, directErr := Exact.cosines(ctx, model, layer, slots, effects)
	if err := cmp.Or(fittedErr, directErr); err != nil {
		return a, err
	}
	count := float64(len(slots))
	for i := range slots {
		a.Jacobian += float64(fitted[i][i]) / count
		a.Exact += float64(direct[i][i]) / count
		a.Control += math.Abs(float64(fitted[i][(i+1)%len(slots)])) / count
	}
	return a, nil
}
