package whitebox

import (
	"context"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A Lens says how a vector in the residual stream is read as token scores.
type Lens string

const (
	// Exact folds in the final norm. Up to one positive divisor for the whole stream,
	// a score is what the vector adds to the token's logit over the mean token's.
	Exact Lens = "exact"
	// Raw is the post's lens: the bare unembedding.
	Raw Lens = "raw"
)

// A readout is the last step of a model, as linear algebra. For the stream r,
// the logit of token t is its exact score over divisor(r), plus bias(t).
type readout struct {
	model *yat.Model
	yat.Weights
}

func readoutOf(model *yat.Model) readout { return readout{model, model.Weights()} }

// meanToken is the mean row of the unembedding.
func (r readout) meanToken() []float32 { return r.Unembedding.MeanRow() }

// logit is that of a token whose row of the unembedding is given.
func (r readout) logit(stream, row []float32) float64 {
	return vec.Dot(r.FinalNorm.Linear(stream), row)/r.divisor(stream) + r.FinalNorm.Offset(row)
}

func (r readout) bias(token int32) float64 {
	return r.FinalNorm.Offset(r.Unembedding.Row(int(token)))
}

func (r readout) divisor(stream []float32) float64 { return r.FinalNorm.Divisor(stream) }

// scores reads each vector through a lens, [len(vectors), V], with the mean token's score left in.
func (r readout) scores(lens Lens, vectors ...[]float32) (*yat.Tensor, error) {
	switch lens {
	case Raw:
	case Exact, "":
		// Moving the fold from the unembedding to the vectors spares a copy of the former.
		vectors = slices.Clone(vectors)
		for i, vector := range vectors {
			vectors[i] = r.FinalNorm.Linear(vector)
		}
	default:
		return nil, fmt.Errorf("unknown lens %q; use exact or raw", lens)
	}
	scores, err := r.model.Multiply(context.Background(), vectors, r.Unembedding, yat.Product{Transposed: true, Once: true})
	if err != nil {
		return nil, err
	}
	return yat.Matrix(scores...), nil
}
