package yat_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

func randomRow(rng *rand.Rand, model *yat.Model, length int) yat.Row {
	row := yat.Row{Tokens: make([]int32, length)}
	for i := range row.Tokens {
		row.Tokens[i] = rng.Int32N(int32(model.Vocabulary()))
	}
	return row
}

// recordAlone records a site of one row, which leaves nothing to share or to plan.
func recordAlone(t *testing.T, model *yat.Model, row yat.Row, site yat.Site) *yat.Tensor {
	return Must(model.Run(t.Context(), yat.Pass{Rows: []yat.Row{row}, Record: []yat.Site{site}}))[site][0]
}

// byHand returns a row with one more edit, which is worked out on the host and made as plain replacements.
func byHand(t *testing.T, model *yat.Model, row yat.Row, e yat.Edit, earlier []yat.Row) yat.Row {
	before, axes := recordAlone(t, model, row, e.Site), model.Axes(e.Site, len(row.Tokens))
	edited := yat.Row{Tokens: row.Tokens, Edits: slices.Clone(row.Edits)}
	for position := range row.Tokens {
		if !e.Covers(position, position+1) {
			continue
		}
		h, direction := slices.Clone(before.Row(position)), make([]float32, axes.Width())
		var source []float32
		if e.Copy != nil {
			source = recordAlone(t, model, earlier[e.Copy.Row], e.Site).Row(position + e.Copy.Offset)
		}
		for i := range h {
			if e.Only != nil && !slices.Contains(e.Only, i/axes.Each) {
				continue
			}
			if source != nil {
				h[i] = source[i]
			}
			if e.Scale != nil {
				h[i] *= e.Scale[i]
			}
			if e.Shift != nil {
				h[i] += e.Shift[i]
			}
			if e.Remove != nil {
				direction[i] = e.Remove[i]
			}
		}
		if e.Remove != nil {
			vec.AddScaled(h, -vec.Dot(h, direction)/vec.Dot(direction, direction), direction)
		}
		edited.Edits = append(edited.Edits, yat.Replace(e.Site, position, h))
	}
	return edited
}

func randomEdit(rng *rand.Rand, model *yat.Model, site yat.Site, length, sources int) yat.Edit {
	axes := model.Axes(site, length)
	e := yat.Edit{Site: site, Position: rng.IntN(length+1) - 1}
	sometimes := func() bool { return rng.IntN(3) == 0 }
	if sources > 0 && !sometimes() {
		e.Copy = &yat.Source{Row: rng.IntN(sources)}
		if e.Position != yat.Everywhere && site.Kind != yat.Pattern && sometimes() {
			e.Copy.Offset = rng.IntN(length) - e.Position
		}
	}
	if site.Kind == yat.Pattern {
		e.Only = []int{rng.IntN(axes.Units)}
		return e
	}
	if sometimes() {
		e.Scale = vec.Normal(rng, axes.Width(), 1)
	}
	if sometimes() {
		e.Shift = vec.Normal(rng, axes.Width(), 0.3)
	}
	if site.Kind != yat.Slots && sometimes() {
		e.Remove = vec.Normal(rng, axes.Width(), 5)
	}
	if sometimes() {
		e.Only = rng.Perm(axes.Units)[:1+axes.Units/3]
	}
	return e
}

func TestRandomExperimentsGiveWhatEachRowDoesAloneAndByHand(t *testing.T) {
	const length, sources = 12, 2
	kinds := []yat.SiteKind{yat.Input, yat.Keys, yat.Heads, yat.Slots, yat.FFNOutput, yat.Residual, yat.Pattern}
	for seed, family := range []string{"gpt2", "gemma3_text", "gpt_neox", "llama"} {
		rng, model := rand.New(rand.NewPCG(uint64(seed), 7)), TinyOf(family)
		kinds := kinds[:len(kinds)-min(seed, 1)] // A pattern keeps rows from resuming, so only one model has it.
		var rows, manual []yat.Row
		add := func(row, manualRow yat.Row, edits int) {
			// The same site twice tests the order of edits. Later sites come later, as byHand needs.
			site := kinds[rng.IntN(len(kinds))].At(rng.IntN(model.Config().Layers))
			for range edits {
				edit := randomEdit(rng, model, site, length, min(len(rows), sources))
				row.Edits = append(slices.Clip(row.Edits), edit)
				manualRow = byHand(t, model, manualRow, edit, manual)
			}
			rows = append(rows, row)
			manual = append(manual, manualRow)
		}
		for i := range sources {
			row := randomRow(rng, model, length)
			add(row, row, i)
		}
		base := randomRow(rng, model, length)
		base.Edits = []yat.Edit{{Site: yat.Input.At(0), Position: 3, Shift: vec.Normal(rng, model.Config().Width, 1)}}
		for i := range 14 {
			add(base, base, min(i, 1+i%3))
		}
		lastTwo := yat.Readout{Site: model.Output(), At: nn.AllOf(rows, length-2)}
		got := Must(model.MeasureOne(t.Context(), rows, lastTwo))
		for i, row := range manual {
			want := recordAlone(t, model, row, model.Output()).Slice(length-2, length).Values()
			AllNear(t, fmt.Sprint(family, ", row ", i), got.Slice(2*i, 2*i+2).Values(), want, 1e-4*(1+vec.Norm(want)))
		}
	}
}

func TestReductionsAgreeWithTheHost(t *testing.T) {
	rng, model := rand.New(rand.NewPCG(1, 8)), TinyGPT2()
	opening := randomRow(rng, model, 9).Tokens
	var rows []yat.Row
	for range 70 { // They fill several batches, and share their start.
		rows = append(rows, yat.Row{Tokens: slices.Concat(opening, randomRow(rng, model, 1+rng.IntN(20)).Tokens)})
	}
	at, site := nn.AllOf(rows, len(opening)), yat.Slots.At(1)
	var slots, streams [][]float32
	for _, row := range rows {
		slots = append(slots, recordAlone(t, model, row, site).AllRows()[len(opening):]...)
		streams = append(streams, recordAlone(t, model, row, model.Output()).AllRows()[len(opening):]...)
	}
	vectors, logits := yat.Matrix(slots...), Must(model.Logits(t.Context(), yat.Matrix(streams...)))
	places, width := vectors.Rows(), len(slots[0])
	directions, targets := Random(rng, 1, 3, width), randomRow(rng, model, places).Tokens
	groups, weights, secondSum := make([]int, places), make([]float64, places), make([]float32, width)
	for i := range groups {
		groups[i], weights[i] = rng.IntN(2), rng.NormFloat64()
		vec.AddScaled(secondSum, float64(groups[i])*weights[i], slots[i])
	}
	lossAndTop := nn.Beside(nn.Loss(targets), nn.Likeliest(model.Vocabulary()))
	differences := slices.Repeat([]map[int32]float64{{3: 1, 5: -1}}, places)
	ofSlots := func(r *nn.Reduction) yat.Readout { return yat.Readout{Site: site, At: at, Reduce: r} }
	ofLogits := func(r *nn.Reduction) yat.Readout {
		return yat.Readout{Site: model.Output(), Of: nn.Logits, At: at, Reduce: r}
	}
	got := Must(model.Measure(t.Context(), yat.Experiment{Rows: rows, Readouts: []yat.Readout{
		ofSlots(nn.Mean()), ofSlots(nn.Gram()),
		ofSlots(nn.Sums(groups, weights, 2)), ofSlots(nn.Projection(directions)),
		ofLogits(nn.Mean()), ofLogits(lossAndTop), ofLogits(nn.Weighted(differences)), ofLogits(nn.Top(2)),
	}}))
	AllNear(t, "the mean", got[0].Values(), vectors.MeanRow(), 1e-4)
	gramRow := vectors.Transposed().Times(vectors.Column(2))
	AllNear(t, "the Gram matrix", vec.Scaled(got[1].Row(2), float64(places)), gramRow, 1e-2)
	AllNear(t, "the sums", got[2].Row(1), secondSum, 1e-3)
	AllNear(t, "the mean logits", got[4].Values(), logits.MeanRow(), 1e-4)
	for i, own := range logits.AllRows() {
		AllNear(t, "a projection", got[3].Row(i), directions.Times(slots[i]), 1e-3)
		top := vec.Top(own, 2)
		loss := -math.Log(vec.Softmax(own, 1)[targets[i]])
		AllNear(t, "a loss", got[5].Row(i), []float64{loss, float64(top[0])}, 1e-3)
		AllNear(t, "a difference", got[6].Row(i), []float32{own[3] - own[5]}, 1e-3)
		topTwo := []float32{own[top[0]], own[top[1]], float32(top[0]), float32(top[1])}
		AllNear(t, "the top two", got[7].Row(i), topTwo, 1e-3)
	}
}

func TestAReducedGradientIsTheSlopeOfTheMetric(t *testing.T) {
	const step = 0.02
	rng, model := rand.New(rand.NewPCG(2, 8)), TinyOf("llama")
	rows := []yat.Row{randomRow(rng, model, 6), randomRow(rng, model, 20)}
	site, direction := yat.Residual.At(0), Random(rng, 0.1, 1, model.Config().Width)
	loss := model.LossOf(rows, [][]int32{{1, 2}, {3}})
	loss.Metric = true
	got := Must(model.Measure(t.Context(), yat.Experiment{Rows: rows, Readouts: []yat.Readout{
		loss, {Site: site, Of: nn.Gradients, Reduce: nn.Projection(direction)},
	}}))
	shifted := func(by float64) float64 {
		moved := slices.Clone(rows)
		for i := range moved {
			shift := vec.Scaled(direction.Values(), by)
			moved[i].Edits = []yat.Edit{{Site: site, Position: yat.Everywhere, Shift: shift}}
		}
		return vec.Sum(Must(model.MeasureOne(t.Context(), moved, loss)).Column(0))
	}
	slope := (shifted(step) - shifted(-step)) / (2 * step)
	Near(t, "the slope", vec.Sum(got[1].Values()), slope, 0.01*math.Abs(slope))
}

func TestResultsStayOnTheDeviceUntilTheyAreRead(t *testing.T) {
	runtime := Must(yat.NewRuntime(""))
	rng, model := rand.New(rand.NewPCG(3, 8)), TinyGPT2().On(runtime)
	row, middle := randomRow(rng, model, 16), yat.Input.At(1)
	want := recordAlone(t, model, row, model.Output()).Values()

	before := runtime.Traffic()
	row.Input = recordAlone(t, model, row, middle)
	output := Must(model.Run(t.Context(), yat.Pass{Rows: []yat.Row{row}, From: 1, Record: []yat.Site{model.Output()}}))
	if used := runtime.Traffic().Since(before); used.BytesOut != 0 || used.BytesIn > 4*3*16 {
		t.Errorf("two passes over 16 tokens, and nothing read: %v", used)
	}
	runtime.Close()
	AllNear(t, "after the runtime closed", output[model.Output()][0].Values(), want, 1e-5)
}

func TestBadExperimentsAreRefused(t *testing.T) {
	model := TinyGPT2()
	tokens, output := []int32{1, 2, 3}, model.Output()
	zeros := make([]float32, model.Config().Width)
	edited := func(e yat.Edit) []yat.Row {
		return []yat.Row{{Tokens: tokens[:2]}, {Tokens: tokens, Edits: []yat.Edit{e}}}
	}
	plain := yat.Rows(tokens)
	for message, c := range map[string]struct {
		rows    []yat.Row
		readout yat.Readout
	}{
		"an earlier one": {edited(yat.Edit{Site: output, Copy: &yat.Source{Row: 1}}), yat.Readout{Site: output}},
		"position to copy from": {
			edited(yat.Edit{Site: output, Position: 2, Copy: &yat.Source{}}), yat.Readout{Site: output},
		},
		"not all zero":     {edited(yat.Edit{Site: output, Remove: zeros}), yat.Readout{Site: output}},
		"within 0 up to 3": {plain, yat.Readout{Site: output, At: []yat.Span{{To: 4}}}},
		"has no logits":    {plain, yat.Readout{Site: yat.Slots.At(0), Of: nn.Logits}},
		"as their metric":  {plain, yat.Readout{Site: output, Of: nn.Gradients}},
		"each of 3 places": {plain, yat.Readout{Site: output, Of: nn.Logits, Reduce: nn.Loss([]int32{1})}},
		"a token's id":     {plain, yat.Readout{Site: output, Of: nn.Logits, Reduce: nn.Loss([]int32{1, 2, 1 << 20})}},
		"rows of width":    {plain, yat.Readout{Site: output, Reduce: nn.Projection(yat.Filled(1, 1, 3))}},
	} {
		Fails(t, Err(model.MeasureOne(t.Context(), c.rows, c.readout)), message)
	}
	vast := yat.Readout{Site: output, Of: nn.Logits, At: slices.Repeat([]yat.Span{{To: 32}}, 1<<14)}
	experiment := yat.Experiment{Rows: yat.Rows(make([]int32, 32)), Readouts: slices.Repeat([]yat.Readout{vast}, 1000)}
	Fails(t, Err(model.Measure(t.Context(), experiment)), "GiB")
}
