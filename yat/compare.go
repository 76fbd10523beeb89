package yat

import (
	"cmp"
	"context"
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Comparison is a changed model's loss on a text, and how its predictions differ from those of its original.
type Comparison struct {
	*Evaluation
	Original *Evaluation
	// Divergence is KL(original ‖ changed) in nats, and Agreement is whether the likeliest token is the same.
	// Both are means over the scored tokens.
	Divergence, Agreement float64
	// Passages end where the divergence is greatest, from the greatest down.
	Passages []Passage
}

// A Passage is some text, with what two models make of the token that follows it.
type Passage struct {
	Text string `json:"text"`
	Next Token  `json:"next"`
	// Index counts the scored tokens before that one.
	Index      int     `json:"index"`
	Divergence float64 `json:"divergence"`
	// These are the changed model's loss on the next token and its own likeliest token, and then the original's.
	Loss               float64 `json:"loss"`
	Prediction         Token   `json:"prediction"`
	OriginalLoss       float64 `json:"original_loss"`
	OriginalPrediction Token   `json:"original_prediction"`
}

// CompareOptions are the settings of [Compare].
type CompareOptions struct {
	// HeldOut scores only what [Model.EvaluateHeldOut] does.
	HeldOut bool
	// Passages is the most to list.
	Passages int
}

// passageTokens is the length of a passage. Only one ends in each stretch of so many tokens.
const passageTokens = 16

// Compare scores two models on the tokens of a text that [Model.Evaluate] scores for the changed one.
func Compare(ctx context.Context, changed, original *Model, text string, o CompareOptions) (*Comparison, error) {
	cut, err := changed.cutForScoring(text, o.HeldOut)
	if err != nil {
		return nil, err
	}
	if err := checkSameTokens(changed, original); err != nil {
		return nil, err
	}
	c := &Comparison{}
	var loss, originalLoss float64
	report := progress.Of(ctx, "comparing")
	done := 0
	for windows := range changed.grouped(slices.Values(cut.windows)) {
		rows, targets := changed.scoringRows(windows)
		compared, err := compareRows(ctx, changed, original, rows, targets)
		if err != nil {
			return nil, err
		}
		for i, tokens := range ByRow(compared, targets) {
			for _, token := range tokens {
				loss += token.loss
				originalLoss += token.originalLoss
				c.Divergence += token.divergence / float64(cut.Tokens)
				if token.prediction == token.originalPrediction {
					c.Agreement++
				}
			}
			c.Passages = append(c.Passages, changed.passagesOf(windows[i], tokens, done)...)
			done += len(tokens)
		}
		slices.SortStableFunc(c.Passages, func(a, b Passage) int { return cmp.Compare(b.Divergence, a.Divergence) })
		c.Passages = c.Passages[:min(max(o.Passages, 0), len(c.Passages))]
		report(done, cut.Tokens)
	}
	c.Agreement /= float64(cut.Tokens)
	c.Evaluation = cut.evaluation(loss)
	c.Original = cut.evaluation(originalLoss)
	return c, nil
}

// A comparedToken is what two models make of one token.
type comparedToken struct {
	divergence, loss, originalLoss float64
	prediction, originalPrediction int32
}

// compareRows compares the predictions of each row's targets. The logits never leave the device.
func compareRows(
	ctx context.Context, changed, original *Model, rows []Row, targets [][]int32,
) ([]comparedToken, error) {
	const logitsAtOnce = 1 << 23
	at := changed.LossOf(rows, targets).At
	ours, err := changed.MeasureOne(ctx, rows, Readout{Site: changed.Output(), At: at})
	if err != nil {
		return nil, err
	}
	theirs, err := original.MeasureOne(ctx, rows, Readout{Site: original.Output(), At: at})
	if err != nil {
		return nil, err
	}
	ids := slices.Concat(targets...)
	var compared []comparedToken
	step := 64 * max(logitsAtOnce/changed.Vocabulary()/64, 1)
	for from := 0; from < len(ids); from += step {
		to := min(from+step, len(ids))
		logits, err := original.Logits(ctx, theirs.Slice(from, to))
		if err != nil {
			return nil, err
		}
		reduction := againstLogits(logits, ids[from:to], changed.Spelt())
		result, err := changed.Reduce(ctx, ours.Slice(from, to), nn.Logits, reduction)
		if err != nil {
			return nil, err
		}
		for _, r := range result.AllRows() {
			compared = append(compared, comparedToken{
				divergence: max(float64(r[0]), 0), // Rounding may take it just under.
				loss:       float64(r[1]), prediction: int32(r[2]),
				originalLoss: float64(r[3]), originalPrediction: int32(r[4]),
			})
		}
	}
	return compared, nil
}

// againstLogits gives, for each place, the divergence from some other logits, the loss of a target and the likeliest
// token, and then those two under the other logits.
func againstLogits(other *Tensor, targets []int32, spelt int) *nn.Reduction {
	type against int
	scores := nn.Beside(nn.Loss(targets), nn.Likeliest(spelt))
	build := func(r nn.Reading) *graph.Node {
		theirs := nn.Reading{Vectors: r.PerPlace[len(scores.PerPlace)], PerPlace: r.PerPlace}
		logP, logQ := graph.LogSoftmax(theirs.Vectors), graph.LogSoftmax(r.Vectors)
		divergence := graph.ReduceAndKeep(graph.Mul(graph.Exp(logP), graph.Sub(logP, logQ)), graph.ReduceSum, -1)
		return graph.Concatenate([]*graph.Node{divergence, scores.Build(r), scores.Build(theirs)}, 1)
	}
	return &nn.Reduction{Key: against(spelt), PerPlace: append(slices.Clip(scores.PerPlace), other), Build: build}
}

// passagesOf returns a passage for each stretch of a window that moved at all. Its last tokens were compared.
func (m *Model) passagesOf(window []int32, compared []comparedToken, scoredBefore int) (passages []Passage) {
	const rounding = 1e-5 // nats
	unscored := len(window) - len(compared)
	for from := 0; from < len(compared); from += passageTokens {
		best := from
		for i := from; i < min(from+passageTokens, len(compared)); i++ {
			if compared[i].divergence > compared[best].divergence {
				best = i
			}
		}
		token, end := compared[best], unscored+best
		if token.divergence < rounding {
			continue
		}
		spelt := Spell(m, window[end], token.prediction, token.originalPrediction)
		passages = append(passages, Passage{
			Text: m.tokenizer.Decode(window[max(end-passageTokens, 0):end]...), Next: spelt[0],
			Index: scoredBefore + best, Divergence: token.divergence,
			Loss: token.loss, Prediction: spelt[1],
			OriginalLoss: token.originalLoss, OriginalPrediction: spelt[2],
		})
	}
	return passages
}
