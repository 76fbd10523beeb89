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
		window = window[:min(length, model.TextWindow(), len(window))]
		passages = append(passages, passage{slices.Concat(model.Start(), window), 1})
	}
	return passages, err
}

// trials steers a few examples in layers that are spread over the model.
func (s samples) trials(ctx context.Context, model *yat.Model, read map[int]streams) (trials []Trial, err error) {
	const ofEachLabel, mostTrials = 6, 8
	usual, err := ordinary(model)
	if err != nil {
		return nil, err
	}
	positive, negative := s.passages(true, ofEachLabel), s.passages(false, ofEachLabel)
	all := slices.Concat(positive, negative, usual)
	depth := model.Config().Layers
	var layers []int
	for i := range min(mostTrials, depth) {
		layers = append(layers, (2*i+1)*depth/(2*min(mostTrials, depth)))
	}
	steerings := [][]yat.Edit{nil}
	for _, layer := range layers {
		shift := yat.Edit{Site: yat.Residual.At(layer), Position: yat.Everywhere, Shift: read[layer].gap()}
		steerings = append(steerings, []yat.Edit{shift})
	}
	losses, err := meanLosses(ctx, model, all, steerings)
	if err != nil {
		return nil, err
	}
	for i, layer := range layers {
		rise := vec.Minus(losses[1+i], losses[0])
		examples := len(positive) + len(negative)
		effect := vec.Mean(rise[len(positive):examples]) - vec.Mean(rise[:len(positive)])
		trials = append(trials, Trial{Layer: layer, Effect: effect, Cost: vec.Mean(rise[examples:])})
	}
	return trials, nil
}

// passages returns a few of a label's samples, evenly spread. The loss of each counts from the first token at which
// it differs from the others. For a side of a pair, it counts for a few tokens only.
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

// meanLosses returns each passage's mean loss under each list of edits. A passage of a single token has no loss,
// which is given as 0.
func meanLosses(ctx context.Context, model *yat.Model, passages []passage, edits [][]yat.Edit) ([][]float32, error) {
	var rows []yat.Row
	var targets [][]int32
	for _, own := range edits {
		for _, p := range passages {
			rows = append(rows, p.row(own))
			targets = append(targets, p.tokens[min(p.from, len(p.tokens)-1):])
		}
	}
	readouts := []yat.Readout{model.LossOf(rows, targets)}
	e := yat.Experiment{Rows: rows, Readouts: readouts, Progress: progress.Of(ctx, "steering")}
	results, err := model.Measure(ctx, e)
	if err != nil {
		return nil, err
	}
	means := make([]float32, len(rows))
	for i, losses := range yat.ByRow(results[0].Values(), targets) {
		if len(passages[i%len(passages)].tokens) > 1 {
			means[i] = float32(vec.Mean(losses))
		}
	}
	return slices.Collect(slices.Chunk(means, len(passages))), nil
}
