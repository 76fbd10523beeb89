package yat_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

func TestExpertsOpenAsTransformersHoldsThem(t *testing.T) {
	for _, family := range []string{"granitemoe-held", "mixtral-held", "qwen3_moe-held"} {
		matchesTransformers(t, family, TinyOf(family))
		exported(t, TinyOf(family))
	}
}

func TestASlotFiresOnlyInAChosenExpertAndWithItsWeight(t *testing.T) {
	for _, family := range []string{"granitemoe", "qwen3_moe-held"} {
		model := TinyOf(family)
		config, ffn := model.Config(), model.Weights().Blocks[1].Memories[0]
		tokens := Must(model.Encode("The town met"))
		run := record(model, yat.Row{Tokens: tokens}, yat.FFNInput.At(1), nn.Router.At(1), yat.Slots.At(1))
		for position := range tokens {
			x, scores := run[yat.FFNInput.At(1)][0].Row(position), run[nn.Router.At(1)][0].Row(position)
			AllNear(t, "the router", scores, ffn.Router.Transposed().Times(x), 1e-5)
			want := make([]float64, config.Slots)
			for _, choice := range config.Routing.Choose(scores) {
				for i := range config.ExpertSlots() {
					slot := choice.Expert*config.ExpertSlots() + i
					gate := vec.Dot(ffn.Gates.Column(slot), x)
					want[slot] = choice.Weight * gate / (1 + math.Exp(-gate)) * vec.Dot(ffn.Keys.Column(slot), x)
				}
			}
			AllNear(t, "the slots", run[yat.Slots.At(1)][0].Row(position), want, 1e-5)
		}
	}
}

// An edit of the router sends every token to the same experts, which is the worst case for their tiles.
func TestNoTokenIsDropped(t *testing.T) {
	model := TinyOf("qwen3_moe")
	crowded := []int{0, 3, 4, 7, 11}
	edits := []yat.Edit{{Site: nn.Router.At(0), Position: yat.Everywhere, Only: crowded, Shift: []float32{30}}}
	rng := rand.New(rand.NewPCG(1, 1))
	rows := make([]yat.Row, 3)
	for i := range rows {
		rows[i].Edits = edits
		for range 61 {
			rows[i].Tokens = append(rows[i].Tokens, rng.Int32N(400))
		}
	}
	output, slots := nn.RawFFN.At(0), yat.Slots.At(0)
	got := Must(model.Run(t.Context(), yat.Pass{Rows: rows, Record: []yat.Site{output}}))[output]
	values := model.Weights().Blocks[0].Memories[0].Values.Transposed()
	for i, fired := range Must(model.Run(t.Context(), yat.Pass{Rows: rows, Record: []yat.Site{slots}}))[slots] {
		for position, activations := range fired.AllRows() {
			for slot, activation := range activations {
				if expert := *model.Config().ExpertOf(slot); (activation != 0) != slices.Contains(crowded, expert) {
					t.Fatalf("at position %d, slot %d of expert %d is %g", position, slot, expert, activation)
				}
			}
			AllNear(t, "the output", got[i].Row(position), values.Times(activations), 1e-5)
		}
	}
}

func TestAnEditCanFireASlotOfAnExpertThatWasNotChosen(t *testing.T) {
	model := TinyOf("granitemoe")
	row, output := yat.Row{Tokens: Must(model.Encode("The town met"))}, yat.FFNOutput.At(1)
	before := record(model, row, yat.Slots.At(1), output)
	silent := slices.Index(before.Last(yat.Slots.At(1)).Row(0), 0)
	row.Edits = []yat.Edit{{Site: yat.Slots.At(1), Position: yat.Everywhere, Only: []int{silent}, Shift: []float32{1}}}
	added := vec.Minus(record(model, row, output).Last(output).Row(0), before.Last(output).Row(0))
	AllNear(t, "what it adds", added, model.Weights().Blocks[1].Direction(silent), 1e-5)
}

// One token, a few tokens and a prompt each take a different path, and so do packed weights, after 64 tokens.
func TestExpertsGenerateWhatWholePassesGive(t *testing.T) {
	for family, tolerance := range map[string]float64{"granitemoe": 1e-4, "qwen3_moe": 1e-4, "quantized-experts": 0.2} {
		model := Must(yat.Load(saved(t, TinyOf(family).Save)))
		for _, generating := range []*yat.Model{TinyOf(family), model} {
			for _, prompts := range [][][]int32{{{1, 2}}, {{1, 2}, {3}}} {
				sampling := yat.Sampling{Tokens: 50, Endless: true}
				for i, added := range Must(generating.Continue(t.Context(), yat.Rows(prompts...), sampling)) {
					logits := wholePass(model, slices.Concat(prompts[i], added, []int32{0})[:52])
					for step, token := range added {
						row := logits.Row(len(prompts[i]) - 1 + step)
						Near(t, family+": the chosen logit", float64(row[token]), float64(slices.Max(row)), tolerance)
					}
				}
			}
		}
	}
}

func TestAMatrixOfExpertsReadsAsItsNumbers(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for _, family := range []string{"granitemoe", "mixtral", "quantized-experts"} {
		ffn := TinyOf(family).Weights().Blocks[0].Memories[0]
		for _, matrix := range []*yat.Tensor{ffn.Keys, ffn.Values} {
			row, column := matrix.Row(9), matrix.Column(11) // These come first, while there is no widened copy.
			plain := nn.NewTensor(slices.Clone(matrix.Values()), matrix.Shape()...)
			x := vec.Normal(rng, matrix.Shape()[1], 1)
			AllNear(t, "a row", row, plain.Row(9), 0)
			AllNear(t, "a column", column, plain.Column(11), 0)
			AllNear(t, "the mean row", matrix.MeanRow(), plain.MeanRow(), 1e-6)
			AllNear(t, "a product", matrix.Times(x), plain.Times(x), 1e-5)
			AllNear(t, "the transpose", matrix.Transposed().Values(), plain.Transposed().Values(), 0)
		}
	}
}

func TestOnlyAModelWithExpertsHasARouter(t *testing.T) {
	pass := yat.Pass{Rows: yat.Rows([]int32{1}), Record: []yat.Site{nn.Router.At(0)}}
	Fails(t, Err(TinyOf("llama").Run(t.Context(), pass)), "no experts")
	for setting, word := range map[string]string{
		`"num_experts_per_tok": 13`:  "from 1 to 12",
		`"num_experts": 11`:          "shape",
		`"mlp_only_layers": [0]`:     "mlp_only_layers",
		`"decoder_sparse_step": 2`:   "decoder_sparse_step",
		`"moe_intermediate_size": 3`: "shape",
	} {
		Fails(t, Err(yat.Open(t.Context(), variant(t, "qwen3_moe", setting, nil))), word)
	}
}

func TestARouterThatOverflowsIsReported(t *testing.T) {
	huge := yat.Edit{Site: yat.FFNInput.At(0), Position: yat.Everywhere, Scale: yat.Filled(3e38, 16).Values()}
	row := yat.Row{Tokens: []int32{1, 2, 3}, Edits: []yat.Edit{huge, huge}}
	Fails(t, Err(TinyOf("qwen3_moe").NextLogits(t.Context(), row)), "not finite")
}
