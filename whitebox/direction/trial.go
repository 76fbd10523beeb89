package direction

import (
	"cmp"
	"context"
	"slices"

	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/stream"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

// A Trial is what steering in a layer does at strength 1, in nats per token.
type Trial struct {
	Layer int `json:"layer"`
	// Effect is how much more the loss rises on some negative examples than on some positive ones.
	Effect float64 `json:"effect"`
	// Cost is how much it rises on ordinary text.
	Cost float64 `json:"cost"`
}

// cheapest returns the layer that costs least, of those with half the largest effect or more.
func cheapest(trials []Trial) int {
	largest := slices.MaxFunc(trials, func(a, b Trial) int { return cmp.Compare(a.Effect, b.Effect) }).Effect
	strong := slices.DeleteFunc(slices.Clone(trials), func(t Trial) bool { return t.Effect < min(largest, largest/2) })
	return slices.MinFunc(strong, func(a, b Trial) int { return cmp.Compare(a.Cost, b.Cost) }).Layer
}

// A passage is tokens, and where their loss starts to count.
type passage struct {
	tokens []int32
	from   int
}

func (p passage) row(edits []yat.Edit) yat.Row {
	return yat.Row{Tokens: p.tokens[:max(len(p.tokens)-1, 1)], Edits: edits}
}

// ordinary returns a few stretches of everyday prose.
func ordinary(model *yat.Model) (passages []passage, err error) {
	const count, length = 4, 48
	tokens, err := model.Tokenizer().Encode(tokenizers.DropUnknown(model.Tokenizer(), teach.Ordinary()))
	for i := range count {
		window := tokens[i*len(tokens)/count:]
		passages = append(passages, passage{slices.Concat(model.Start(), window[:min(length, model.TextWindow(), len(window))]), 1})
	}
	return passages, err
}

// trials steers a few examples in layers that are spread over the model. Each run starts at its own layer.
func (s samples) trials(ctx context.Context, model *yat.Model, gaps map[int][]float32) (trials []Trial, err error) {
	const ofEachLabel, mostTrials = 6, 8
	usual, err := ordinary(model)
	if err != nil {
		return nil, err
	}
	positive, negative := s.passages(true, ofEachLabel), s.passages(false, ofEachLabel)
	all, depth := slices.Concat(positive, negative, usual), model.Config().Layers
	var layers []int
	for i := range min(mostTrials, depth) {
		layers = append(layers, (2*i+1)*depth/(2*min(mostTrials, depth)))
	}
	pass := yat.Pass{Record: append(yat.Sites(layers, yat.Input), model.Output())}
	for _, p := range all {
		pass.Rows = append(pass.Rows, p.row(nil))
	}
	before, inputs, err := losses(ctx, model, pass, all)
	if err != nil {
		return nil, err
	}
	pass.Record = []yat.Site{model.Output()}
	for i, layer := range layers {
		edits := []yat.Edit{{Site: yat.Residual.At(layer), Position: yat.Everywhere, Shift: gaps[layer]}}
		for row := range pass.Rows {
			pass.From, pass.Rows[row].Input, pass.Rows[row].Edits = layer, inputs[yat.Input.At(layer)][row], edits
		}
		after, _, err := losses(ctx, model, pass, all)
		if err != nil {
			return nil, err
		}
		rise, examples := vec.Minus(after, before), len(positive)+len(negative)
		trials = append(trials, Trial{layer, vec.Mean(rise[len(positive):examples]) - vec.Mean(rise[:len(positive)]), vec.Mean(rise[examples:])})
		progress.Of(ctx, "steering")(i+1, len(layers))
	}
	return trials, nil
}

// passages returns a few of a label's samples, evenly spread. Each counts from where it parts from the others, and a side of a pair for a few tokens only.
func (s samples) passages(positive bool, most int) (passages []passage) {
	const mostTokens = 16
	own := slices.DeleteFunc(slices.Clone(s), func(one sample) bool { return one.positive != positive })
	for i := range min(most, len(own)) {
		one := own[i*len(own)/min(most, len(own))]
		if one.paired {
			one.tokens = one.tokens[:min(len(one.tokens), one.firstDifference+mostTokens)]
		} else {
			for _, other := range s {
				one.firstDifference = min(one.firstDifference, stream.Shared(one.tokens, other.tokens))
			}
		}
		passages = append(passages, passage{one.tokens, max(one.firstDifference, 1)})
	}
	return passages
}

// losses runs a row for each passage, and returns each one's mean loss. One of a single token has none, which is given as 0.
func losses(ctx context.Context, model *yat.Model, pass yat.Pass, passages []passage) ([]float32, yat.Recording, error) {
	recording, err := model.Run(ctx, pass)
	if err != nil {
		return nil, nil, err
	}
	targets, means := make([][]int32, len(passages)), make([]float32, len(passages))
	for i, p := range passages {
		targets[i] = p.tokens[min(p.from, len(p.tokens)-1):]
	}
	scores, err := model.Score(ctx, recording[model.Output()], targets)
	for i, score := range scores {
		if len(passages[i].tokens) > 1 {
			means[i] = float32(vec.Mean(score.Loss))
		}
	}
	return means, recording, err
}
