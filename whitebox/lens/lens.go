// Package lens reads a vector of the residual stream, such as a slot's value, as tokens.
package lens

import (
	"context"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/yat"
)

// A Lens says how a vector is read as scores of tokens.
type Lens string

const (
	// Exact folds in the final norm. Up to one positive divisor for the whole stream,
	// a score is what the vector adds to the token's logit over the mean token's.
	Exact Lens = "exact"
	// Raw is the post's lens: the bare unembedding.
	Raw Lens = "raw"
)

// Scores reads each vector through the lens, with the mean token's score left in. They are the caller's to change.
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
	return model.Multiply(ctx, vectors, weights.Unembedding, yat.Product{Transposed: true, Once: true})
}
