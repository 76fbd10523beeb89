package search

import (
	"math"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// An Example is a text on which a shift is tried, and the loss that it has there.
type Example struct {
	Tokens []int32
	// Shared is how many of the first tokens also begin many other examples.
	Shared int
	// Subject has the positions that get the shift, in order. There must be one or more.
	Subject []int
	// Targets has one for each of the last positions. Any that keep a prediction come last.
	Targets []Target
	// Suppress has the tokens to push down at the positions that keep a prediction.
	Suppress []Suppressed
	// Recurs says that a later step has this example too, so that its unshifted parts are worth holding on to.
	Recurs bool
}

// A Target is the loss on the prediction at one position.
type Target struct {
	// Weight multiplies the cross-entropy of Token or, with Keep, the KL divergence from the unshifted prediction.
	Weight float64
	Token  int32
	Keep   bool
}

// A Suppressed is a token whose log-probability counts towards the loss wherever it nears the top.
type Suppressed struct {
	Token int32
	// Waiver, unless it is 0, is a probability. If the unshifted model gives the token more than that at the
	// example's last position, the token may well belong there, and that position has no loss at all.
	Waiver float32
}

const (
	suppressWeight = 1.5
	suppressMargin = 3 // A token this many logits under the top gets half of that weight.
)

// A Prediction is what the shifted model predicts at a target.
type Prediction struct {
	Probability float32 // of the target's token
	Top         int32   // the likeliest token
}

// kept is the number of targets that keep a prediction.
func (e Example) kept() (count int) {
	for _, target := range e.Targets {
		if target.Keep {
			count++
		}
	}
	return count
}

var probabilities = &nn.Reduction{Key: "probabilities", Build: func(r nn.Reading) *Node {
	return Softmax(r.Vectors, -1)
}}

// lossOf returns the reduction of the logits at some evaluations' targets. For each target it gives a number that has
// the loss's gradient, and then the two fields of a [Prediction].
func lossOf(batch []*evaluation) *nn.Reduction {
	mostSuppressed := 1
	var placeholder *yat.Tensor // stands for the unshifted probabilities at a target that keeps none
	for _, e := range batch {
		mostSuppressed = max(mostSuppressed, len(e.Suppress))
		if e.unshifted != nil {
			placeholder = e.unshifted.Slice(0, 1)
		}
	}
	var targets, tokens, weights, waivers [][]float32
	var unshifted []*yat.Tensor
	for _, e := range batch {
		for i, target := range e.Targets {
			token, weight, waiver := e.suppressedAt(i, mostSuppressed)
			tokens, weights, waivers = append(tokens, token), append(weights, weight), append(waivers, waiver)
			if target.Keep {
				targets = append(targets, []float32{float32(target.Token), 0, float32(target.Weight)})
				continue
			}
			targets = append(targets, []float32{float32(target.Token), float32(target.Weight), 0})
			unshifted = append(unshifted, placeholder)
		}
		if e.unshifted != nil {
			unshifted = append(unshifted, e.unshifted)
		}
	}
	type key struct{}
	loss := &nn.Reduction{Key: key{}, Build: buildLoss, PerPlace: []*yat.Tensor{yat.Matrix(targets...)}}
	if placeholder != nil {
		loss.PerPlace = append(loss.PerPlace,
			nn.Stacked(unshifted...), yat.Matrix(tokens...), yat.Matrix(weights...), yat.Matrix(waivers...))
	}
	return loss
}

// suppressedAt returns the suppressed tokens at one target, with their weights and waivers, padded to a width.
func (e Example) suppressedAt(target, width int) (tokens, weights, waivers []float32) {
	tokens, weights, waivers = make([]float32, width), make([]float32, width), make([]float32, width)
	if !e.Targets[target].Keep {
		return tokens, weights, waivers
	}
	for i, suppressed := range e.Suppress {
		tokens[i] = float32(suppressed.Token)
		weights[i] = suppressWeight
		if target == len(e.Targets)-1 {
			waivers[i] = suppressed.Waiver
		}
	}
	return tokens, weights, waivers
}

// buildLoss writes the gradient by hand, which takes a third of the passes over the vocabulary that autodiff does. With
// probabilities p, a token's log-probability has the gradient one-hot − p, and the divergence has p − unshifted.
func buildLoss(r nn.Reading) *Node {
	p := Softmax(StopGradient(r.Vectors), -1)
	columns := Split(r.PerPlace[0], 1, 3)
	token, tokenWeight, keepWeight := columns[0], columns[1], columns[2]
	top := InsertAxes(ConvertDType(ArgMax(p, -1), dtypes.Float32), -1)

	gradient := Mul(p, tokenWeight)
	loss := Neg(Mul(r.Entries(token), tokenWeight))
	if len(r.PerPlace) > 1 {
		unshifted, suppressed, weights, waivers := r.PerPlace[1], r.PerPlace[2], r.PerPlace[3], r.PerPlace[4]
		waived := Mul(Sign(waivers), Sign(MaxScalar(Sub(pick(unshifted, suppressed), waivers), 0)))
		counts := OneMinus(ReduceAndKeep(waived, ReduceMax, -1))
		favoured := MulScalar(pick(p, suppressed), math.Exp(suppressMargin))
		pushes := StopGradient(Mul(Mul(weights, counts), Div(favoured, Add(favoured, pick(p, top)))))
		keepWeight = Mul(keepWeight, counts)
		gradient = Sub(Mul(p, Sub(Add(tokenWeight, keepWeight), rowSums(pushes))), Mul(unshifted, keepWeight))
		loss = Add(loss, rowSums(Mul(r.Entries(suppressed), pushes)))
	}
	loss = Add(loss, rowSums(Mul(r.Vectors, StopGradient(gradient))))
	return Concatenate([]*Node{loss, StopGradient(pick(p, token)), StopGradient(top)}, 1)
}

func pick(rows, ids *Node) *Node { return ops.PickInRows(rows, ConvertDType(ids, dtypes.Int32)) }

func rowSums(x *Node) *Node { return ReduceAndKeep(x, ReduceSum, -1) }
