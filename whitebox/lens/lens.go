// Package lens reads a vector of the residual stream, such as a slot's value, as tokens and as words.
package lens

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Lens says how a vector is read as scores of tokens.
type Lens string

const (
	// Jacobian first takes a vector through the mean slope of all later layers, and so gives its average
	// effect on ordinary text. It is fitted on first use, and cached; see [FittedOn].
	Jacobian Lens = "jacobian"
	// Exact folds in the final norm. Up to one positive divisor for the whole stream,
	// a score is what the vector adds directly to the token's logit over the mean token's.
	Exact Lens = "exact"
	// Raw is the post's lens: the bare unembedding.
	Raw Lens = "raw"
)

// Default is [Jacobian] for a pretrained model, and else [Exact].
func Default(model *yat.Model) Lens {
	if model.Pretrained() {
		return Jacobian
	}
	return Exact
}

// For returns the lens or, if none is given, the model's [Default].
func (l Lens) For(model *yat.Model) (Lens, error) {
	if !slices.Contains([]Lens{"", Jacobian, Exact, Raw}, l) {
		return "", fmt.Errorf("unknown lens %q; use jacobian, exact or raw", l)
	}
	return cmp.Or(l, Default(model)), nil
}

// Scores reads vectors of the final stream through [Exact] or [Raw], with the mean token's score left in.
// The scores are the caller's to change.
func (l Lens) Scores(ctx context.Context, model *yat.Model, vectors ...[]float32) ([][]float32, error) {
	weights := model.Weights()
	switch l {
	case Raw:
	case Exact, "":
		// Moving the fold from the unembedding to the vectors spares a copy of the former.
		vectors = slices.Clone(vectors)
		for i, vector := range vectors {
			vectors[i] = weights.FinalNorm.Linear(vector)
		}
	default:
		return nil, fmt.Errorf("unknown lens %q; use exact or raw", l)
	}
	return model.Multiply(ctx, vectors, weights.Unembedding, yat.Product{Transposed: true})
}

// A Vector is an addition to the stream, after a layer or in its middle.
type Vector struct {
	Site   yat.Site
	Values []float32
}

// ValueOf returns what a slot adds to the stream, up to a positive factor.
func ValueOf(blocks []nn.Block, layer, slot int) Vector {
	kind := yat.Residual
	if m, _ := blocks[layer].Locate(slot); m.Writes.Order() <= yat.Middle.Order() {
		kind = yat.Middle
	}
	return Vector{kind.At(layer), blocks[layer].Direction(slot)}
}

// Effects scores every token for each vector, over the mean token unless the lens is [Raw].
func (l Lens) Effects(ctx context.Context, model *yat.Model, vectors ...Vector) (_ [][]float32, err error) {
	final, bySite := make([][]float32, len(vectors)), map[yat.Site][]int{}
	for i, v := range vectors {
		final[i], bySite[v.Site] = v.Values, append(bySite[v.Site], i)
	}
	if l == Jacobian {
		f := fitOf(ctx, model)
		for site, indices := range bySite {
			var some [][]float32
			for _, i := range indices {
				some = append(some, final[i])
			}
			if some, err = f.read(ctx, site, some); err != nil {
				return nil, err
			}
			for n, i := range indices {
				final[i] = some[n]
			}
		}
		l = Exact
	}
	scores, err := l.Scores(ctx, model, final...)
	for i := 0; l != Raw && i < len(scores); i++ {
		vec.Centre(scores[i])
	}
	return scores, err
}

// Tokens is [Lens.Effects] as a reader wants it. Through [Jacobian], only a vector's direction counts, and
// each token's score is in units of the spread that it has by chance in that layer.
func (l Lens) Tokens(ctx context.Context, model *yat.Model, vectors ...Vector) ([][]float32, error) {
	scores, err := l.Effects(ctx, model, vectors...)
	if err != nil || l != Jacobian {
		return scores, err
	}
	f, byLayer := fitOf(ctx, model), map[int][]int{}
	for i, v := range vectors {
		byLayer[v.Site.Layer] = append(byLayer[v.Site.Layer], i)
	}
	for n, layer := range slices.Sorted(maps.Keys(byLayer)) {
		weights, err := f.weights(ctx, layer, func() { progress.Of(ctx, "weighing tokens")(n+1, len(byLayer)) })
		if err != nil {
			return nil, err
		}
		for _, i := range byLayer[layer] {
			row, scale := scores[i], float32(1/vec.Length(vectors[i].Values))
			for token, weight := range weights.Values() {
				row[token] *= weight * scale
			}
		}
	}
	return scores, nil
}

// Foreseen returns the final stream as each layer's stream foretells it. [Jacobian] carries the stream's departure
// from its mean through the later layers, and the other lenses skip them.
func (l Lens) Foreseen(ctx context.Context, model *yat.Model, streams [][]float32) (finals [][]float32, err error) {
	if l != Jacobian {
		return streams, nil
	}
	f := fitOf(ctx, model)
	means, err := f.means(ctx)
	if err != nil {
		return nil, err
	}
	for layer, stream := range streams {
		carried, err := f.carried(ctx, yat.Residual.At(layer), [][]float32{vec.Minus(stream, means.Row(layer))})
		if err != nil {
			return nil, err
		}
		finals = append(finals, vec.Plus(carried[0], means.Row(model.LastLayer())))
	}
	return finals, nil
}
