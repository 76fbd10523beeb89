package yat_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A sublayer's mean slope is the mean of its real Jacobians, which central differences give. So each is
// tested alone: the FFN from the middle, and attention with no FFN and no queries to move its pattern.
func TestMeanSlopesMatchRealDifferences(t *testing.T) {
	models := map[string]*yat.Model{}
	for _, kind := range nn.FFNKinds() {
		models[string(kind)] = Tiny(kind, 1)
	}
	for _, family := range Varied(Stored) {
		models[family] = TinyOf(family)
	}
	for name, model := range models {
		for _, sublayer := range []string{"ffn", "attention"} {
			t.Run(fmt.Sprint(name, " ", sublayer), func(t *testing.T) { slopeMatches(t, alone(model, sublayer)) })
		}
	}
}

func alone(model *yat.Model, sublayer string) *yat.Model {
	weights, config := model.Weights(), model.Config()
	b := &weights.Blocks[1]
	zeroed := func(t *yat.Tensor) *yat.Tensor { return yat.Filled(0, t.Shape()...) }
	if sublayer == "ffn" {
		b.Mix.Weight = zeroed(b.Mix.Weight)
		return Must(model.WithWeights(weights))
	}
	b.Memories[0].Values = zeroed(b.Memories[0].Values)
	from, to := config.ValueColumns()
	scaleColumns := func(from, to int, factor float64) {
		b.QKV.Weight = b.QKV.Weight.Edited(func(values []float32) {
			for row := range slices.Chunk(values, len(values)/config.Width) {
				vec.Scale(row[from:to], factor)
			}
		})
	}
	switch {
	case b.Recurrent(): // With faint queries the heads are below their norm's epsilon, so their divisors stay still.
		scaleColumns(0, b.Delta.KeyHeads*b.Delta.KeyWidth, 1e-8)
		b.Mix.Weight = b.Mix.Weight.Edited(func(values []float32) { vec.Scale(values, 1000) })
	case config.GatedAttention: // The gates lie among the queries, so the keys go instead.
		scaleColumns(2*from-to, from, 0)
	default:
		scaleColumns(0, from, 0)
	}
	return Must(model.WithWeights(weights))
}

// heldPattern returns edits that keep what a delta layer's pattern depends on as it is in the row.
func heldPattern(model *yat.Model, row yat.Row) (edits []yat.Edit) {
	if !model.Weights().Blocks[1].Recurrent() {
		return nil
	}
	sites := yat.Sites([]int{1}, yat.Queries, yat.Keys, nn.DeltaGates)
	for site, recorded := range record(model, yat.Row{Tokens: row.Tokens}, sites...) {
		edits = append(edits, yat.Edit{Site: site, Position: yat.Everywhere, Copy: &yat.Source{Vectors: recorded[0]}})
	}
	return edits
}

func slopeMatches(t *testing.T, model *yat.Model) {
	const skipped, length, step = 2, 12, 0.01
	rng, width := rand.New(rand.NewPCG(1, 2)), model.Config().Width
	rows := make([]yat.Row, 3)
	for i := range rows {
		for range length {
			rows[i].Tokens = append(rows[i].Tokens, rng.Int32N(int32(model.Tokenizer().Size())))
		}
	}
	var slope, mean *yat.Tensor
	keep := func(s, m *yat.Tensor) { slope, mean = s, m }
	Must(0, yat.MeanJacobians(t.Context(), model, rows, yat.Input, skipped, keep))
	meanWith := func(v []float32, scale float64) []float32 {
		for i := range rows {
			rows[i].Edits = heldPattern(model, rows[i])
			for position := skipped; position < length; position++ {
				edit := yat.Edit{Site: yat.Input.At(1), Position: position, Shift: vec.Scaled(v, scale)}
				rows[i].Edits = append(rows[i].Edits, edit)
			}
		}
		sum := make([]float32, width)
		recording := Must(model.Run(t.Context(), yat.Pass{Rows: rows, Record: []yat.Site{model.Output()}}))
		for _, row := range recording[model.Output()] {
			vec.AddScaled(sum, 1/float64(len(rows)), row.Slice(skipped, length).MeanRow())
		}
		return sum
	}
	v := vec.Normal(rng, width, 1)
	AllNear(t, "the mean", mean.Values(), meanWith(v, 0), 1e-4)
	got := vec.Minus(vec.Convert[float32](slope.Transposed().Times(v)), v)
	want := vec.Minus(vec.Scaled(vec.Minus(meanWith(v, step), meanWith(v, -step)), 0.5/step), v)
	tolerance := 0.02
	// Part of the output norm's Jacobian is averaged separately, so the estimate is rougher.
	if model.Config().OutputNorms && strings.HasSuffix(t.Name(), "attention") {
		tolerance = 0.35
	}
	if miss := vec.Norm(vec.Minus(got, want)) / vec.Norm(want); !(miss < tolerance) {
		t.Errorf("the slope misses by %.3f of the real change", miss)
	}
}
