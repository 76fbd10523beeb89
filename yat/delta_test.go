package yat_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// roomyQwen has attention and then a delta layer, and a context of many chunks.
func roomyQwen(t *testing.T) *yat.Model {
	return Must(yat.Open(t.Context(), variant(t, "qwen3_5_text", `"max_position_embeddings": 4096`, nil)))
}

// recurrence runs one head of layer 1 token by token, and returns what it reads at each.
func recurrence(d nn.Delta, run yat.Recording, head int) (outputs [][]float32) {
	matrix := nn.Filled(0, d.KeyWidth, d.ValueWidth).AllRows()
	read := func(with []float32) []float32 {
		return vec.Convert[float32](yat.Matrix(matrix...).Transposed().Times(with))
	}
	for position := range run[yat.Keys.At(1)][0].Rows() {
		of := func(kind yat.SiteKind, unit, width int) []float32 {
			return run[kind.At(1)][0].Row(position)[unit*width:][:width]
		}
		shared := head / (d.Heads / d.KeyHeads)
		key, gates := of(yat.Keys, shared, d.KeyWidth), of(nn.DeltaGates, head, 2)
		for _, row := range matrix {
			vec.Scale(row, math.Exp(float64(gates[0])))
		}
		missing := vec.Minus(of(yat.Values, head, d.ValueWidth), read(key))
		for i, row := range matrix {
			vec.AddScaled(row, float64(gates[1]*key[i]), missing)
		}
		query := vec.Scaled(of(yat.Queries, shared, d.KeyWidth), 1/math.Sqrt(float64(d.KeyWidth)))
		outputs = append(outputs, read(query))
	}
	return outputs
}

// The text spans several chunks, and repeats a token, whose equal keys are the hardest to solve for.
func TestADeltaLayersPatternAndHeadsFollowItsRecurrence(t *testing.T) {
	model := roomyQwen(t)
	tokens := Must(model.Encode(data.Soliloquy))
	row := yat.Row{Tokens: slices.Concat(tokens[:60], slices.Repeat([]int32{9}, 80), tokens[:20])}
	d := model.Config().Delta
	run := record(model, row, allSites(model, 1)...)
	for head := range d.Heads {
		for position, want := range recurrence(d, run, head) {
			got := make([]float32, d.ValueWidth)
			for from, weight := range run[yat.Pattern.At(1)][0].Row(position)[head*len(row.Tokens):][:len(row.Tokens)] {
				value := run[yat.Values.At(1)][0].Row(from)[head*d.ValueWidth:][:d.ValueWidth]
				vec.AddScaled(got, float64(weight), value)
			}
			AllNear(t, fmt.Sprint("head ", head, " at ", position), got, want, 1e-5)
		}
	}
	heads := yat.Heads.At(1)
	AllNear(t, "the heads with no pattern", record(model, row, heads)[heads][0].Values(), run[heads][0].Values(), 1e-3)

	narrow := Must(model.Run(t.Context(), yat.Pass{Rows: []yat.Row{row}, Record: allSites(model, 1), LastOnly: true}))
	for site, whole := range run {
		AllNear(t, "only the last "+string(site.Kind), narrow[site][0].Values(), whole[0].Row(len(row.Tokens)-1), 1e-4)
	}
}

// Variants start from their base's recordings, and the other rows from a summary of the start that all share.
func TestRowsThatShareWorkInADeltaLayerGiveWhatEachGivesAlone(t *testing.T) {
	model := roomyQwen(t)
	tokens := Must(model.Encode(data.Soliloquy))
	rows := yat.Rows(tokens[:100])
	for i, kind := range []yat.SiteKind{nn.ConvolutionInput, yat.Keys, yat.Values, nn.DeltaGates, yat.Heads} {
		edit := yat.Edit{Site: kind.At(1), Position: 98 - 7*i, Only: []int{1}, Scale: []float32{0.1}}
		rows = append(rows, yat.Row{Tokens: tokens[:100], Edits: []yat.Edit{edit}})
	}
	for i := range 8 {
		row := yat.Row{Tokens: slices.Concat(tokens[:66], tokens[i:][:20+i])}
		row.Edits = []yat.Edit{{Site: yat.Values.At(1), Position: 80, Copy: &yat.Source{Row: 0}}}[:i%2]
		rows = append(rows, row)
	}
	together := Must(model.NextLogits(t.Context(), rows...))
	for i, row := range rows {
		alone := Must(model.NextLogits(t.Context(), rows[0], row))
		AllNear(t, fmt.Sprint("row ", i), together.Row(i), alone.Row(1), 1e-4)
	}
}

func TestLayersWithDifferentMixersHaveTheirOwnHeadsAndSites(t *testing.T) {
	model := TinyOf("qwen3_5_text")
	Must(model.WithGain(yat.Heads.At(1), 5, 0))
	Fails(t, Err(model.WithGain(yat.Heads.At(0), 5, 0)), "head is 5", "from 0 to 3")
	Fails(t, model.CheckSite(nn.DeltaGates.At(0)), "layer 0 has attention", "delta_gates")
	Fails(t, model.CheckSite(nn.Summary.At(1)), "unknown site")

	a := Must(whitebox.Attention(t.Context(), model, whitebox.AttentionRequest{Prompt: "The town met"}))
	if len(a.Heads) != 4+6 || a.Heads[3].Signed || !a.Heads[4].Signed || !strings.Contains(a.String(), "delta layer") {
		t.Errorf("the patterns are\n%s", a)
	}
}

func TestQwensOtherSettingsAreRefusedByName(t *testing.T) {
	for setting, word := range map[string]string{
		`"attn_output_gate": false`:                            "attn_output_gate",
		`"output_gate_type": "sigmoid"`:                        "output_gate_type",
		`"layer_types": ["full_attention", "mamba"]`:           "layer_types",
		`"linear_num_key_heads": 4`:                            "don't divide",
		`"linear_conv_kernel_dim": 0`:                          "convolution",
		`"linear_conv_kernel_dim": 3`:                          "conv1d",
		`"model_type": "qwen3_5_moe_text", "num_experts": 256`: "nearest that opens is qwen3_moe",
	} {
		Fails(t, Err(yat.Open(t.Context(), variant(t, "qwen3_5_text", setting, nil))), word)
	}
}
