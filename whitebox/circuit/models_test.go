package circuit

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data/names"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// autoencoder returns a random one of 10 latents, for a model of width 16.
func autoencoder(reads yat.SiteKind, kind yat.Kind, keepsError, standardised bool) yat.Memory {
	rng := rand.New(rand.NewPCG(uint64(len(reads)), 1))
	memory := yat.Memory{Splice: nn.Replacing(reads), Standardised: standardised, Store: nn.Store{
		Kind:    kind,
		Keys:    Random(rng, 0.3, 16, 10),
		KeyBias: Random(rng, 0.3, 10),
		Values:  Random(rng, 0.3, 10, 16),
		Bias:    Random(rng, 0.3, 16),
	}}
	switch kind {
	case nn.Sparse:
		memory.K = 4
	case nn.JumpReLU:
		memory.Threshold = yat.Filled(0.1, 10)
	}
	if keepsError {
		memory.Decoder = Random(rng, 0.3, 10, 16)
	}
	return memory
}

func with(model *yat.Model, layer int, memories ...yat.Memory) *yat.Model {
	for _, memory := range memories {
		model = Must(model.WithMemory(layer, memory))
	}
	return model
}

// loud has FFNs that outweigh attention, as a circuit of slots needs.
func loud(model *yat.Model) *yat.Model {
	weights := model.Weights()
	for _, block := range weights.Blocks {
		block.Memories[0].Values = block.Memories[0].Values.Edited(func(values []float32) { vec.Scale(values, 8) })
	}
	return Must(model.WithWeights(weights))
}

// crowded has every sort of added memory.
func crowded() *yat.Model {
	added := Tiny(yat.Yat, 9).Weights().Blocks[0].Memories[0]
	added.Splice = nn.BesideFFN
	model := with(Tiny(yat.GELU, 1), 0,
		autoencoder(yat.Residual, nn.JumpReLU, true, true), added, autoencoder(yat.FFNOutput, nn.Sparse, true, false))
	return with(model, 1, autoencoder(yat.FFNOutput, yat.ReLU, false, true))
}

// eachModel tests every family, every kind of FFN, and added memories.
func eachModel(t *testing.T, test func(t *testing.T, model *yat.Model)) {
	rng := rand.New(rand.NewPCG(2, 0))
	nearest := yat.Memory{Splice: nn.BesideFFN, Store: nn.Store{
		Kind:      nn.Nearest,
		Keys:      Random(rng, 0.25, 16, 5),
		Values:    Random(rng, 1, 5, 16),
		Centre:    Random(rng, 0.3, 16),
		Threshold: yat.Filled(0.1, 5),
	}}
	models := map[string]*yat.Model{
		"crowded": crowded(),
		"nearest": with(Tiny(yat.ReLU, 1), 1, nearest),
		"rebuilt": with(Tiny(yat.SwiGLU, 1), 0,
			autoencoder(yat.FFNOutput, yat.ReLU, false, false), autoencoder(yat.Residual, nn.Sparse, false, false)),
	}
	transcoder := autoencoder(yat.FFNOutput, nn.Sparse, true, false)
	direction := autoencoder(yat.Residual, yat.ReLU, false, false)
	transcoder.Reads, direction.Replaces = yat.FFNInput, false
	models["spliced"] = with(TinyOf("gpt_neox"), 0,
		autoencoder(yat.AttentionOutput, yat.ReLU, true, true), autoencoder(yat.Middle, yat.ReLU, true, false),
		transcoder, direction)
	transcoder.Decoder = nil
	models["transcoded"] = with(TinyOf("gpt_neox"), 0,
		autoencoder(yat.AttentionOutput, yat.ReLU, false, false), transcoder, direction)
	models["named"] = with(Tiny(yat.GELU, 1), 0, yat.Memory{
		Splice: nn.BesideFFN,
		Kind:   nn.Triggered,
		Names:  &names.Table{Of: [][]string{{"To"}, {"be"}}},
		Values: Random(rng, 1, 2, 16),
	})
	refit := RandomRefit(10, 4)
	models["refitted"] = with(TinyOf("llama"), 1, refit)
	refit.Decoder = refit.Values
	models["refit spliced"] = with(TinyOf("gemma3_text"), 0, refit)
	models["remembered"] = Must(whitebox.Remember(Tiny(yat.Yat, 1), "To", " be, k")).Model
	for _, kind := range nn.FFNKinds() {
		models[string(kind)] = Tiny(kind, 1)
	}
	for _, family := range Varied(Stored) {
		models[family] = TinyOf(family)
	}
	for name, model := range models {
		t.Run(name, func(t *testing.T) { test(t, model) })
	}
}

// solvedTask makes up pairs, of two lengths if ragged, whose answers are the one or two letters
// that the model likes best.
func solvedTask(model *yat.Model, seed uint64, pairs int, ragged bool) Task {
	rng, letters := rand.New(rand.NewPCG(seed, 0)), strings.Split("abdefhilmnorstuw", "")
	letter := func() string { return letters[rng.IntN(len(letters))] }
	favourites := func(prompt string) []string {
		logits := Next(model, prompt)
		return slices.SortedFunc(slices.Values(letters), func(a, b string) int {
			return cmp.Compare(logits[Must(model.Token(b))], logits[Must(model.Token(a))])
		})
	}
	var task Task
	for len(task.Pairs) < pairs {
		before, after := "T,", ","+letter()
		if ragged && rng.IntN(3) == 0 {
			before += letter() + ","
		}
		clean, corrupt := before+letter()+","+letter()+after, before+letter()+","+letter()+after
		size := 1 + len(task.Pairs)%2
		answer, wrong := favourites(clean)[:size], favourites(corrupt)[:size]
		if !slices.ContainsFunc(answer, func(letter string) bool { return slices.Contains(wrong, letter) }) {
			pair := Pair{Clean: clean, Corrupt: corrupt, Answer: answer, Wrong: wrong, Verbatim: true}
			task.Pairs = append(task.Pairs, pair)
		}
	}
	return task
}

// plainDifference is the logit difference by the shortest route: one whole row, and all the logits.
func plainDifference(t *testing.T, model *yat.Model, prompt string, pair Pair, edits ...yat.Edit) float64 {
	row := yat.Row{Tokens: Must(model.Encode(prompt)), Edits: edits}
	p := vec.Softmax(Must(model.NextLogits(t.Context(), row)).Row(0), 1)
	total := func(tokens Tokens) (sum float64) {
		for _, token := range tokens {
			sum += p[Must(model.Token(token))]
		}
		return sum
	}
	return math.Log(total(pair.Answer) / total(pair.Wrong))
}

func recorded(t *testing.T, model *yat.Model, prompt string, site yat.Site) *yat.Tensor {
	pass := yat.Pass{Rows: yat.Rows(Must(model.Encode(prompt))), Record: []yat.Site{site}}
	return Must(model.Run(t.Context(), pass))[site][0]
}

// fromEnd returns a site's row so many positions before the last, or nil if the text is shorter.
func fromEnd(model *yat.Model, site *yat.Tensor, back int) []float32 {
	if position := site.Rows() - 1 - back; position >= len(model.Start()) {
		return site.Row(position)
	}
	return nil
}

// plainMeans averages a site over a task's prompts, by distance from the end.
func plainMeans(t *testing.T, model *yat.Model, task Task, site yat.Site) (means [][]float32) {
	var counts []float64
	for _, pair := range task.Pairs {
		for _, prompt := range []string{pair.Clean, pair.Corrupt} {
			values := recorded(t, model, prompt, site)
			for back := 0; fromEnd(model, values, back) != nil; back++ {
				if back == len(means) {
					means, counts = append(means, make([]float32, len(values.Row(0)))), append(counts, 0)
				}
				counts[back]++
				vec.AddScaled(means[back], 1/counts[back], vec.Minus(fromEnd(model, values, back), means[back]))
			}
		}
	}
	return means
}
