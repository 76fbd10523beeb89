package whitebox

import (
	"fmt"
	"slices"

	"github.com/gomlx/gomlx/core/graph"
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"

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
	return innerProducts(r.model, yat.Matrix(vectors...), r.Unembedding)
}

// innerProducts returns a·bᵀ. Small ones are done before a backend could compile them.
func innerProducts(model *yat.Model, a, b *yat.Tensor) (*yat.Tensor, error) {
	const mostOnHost = 500e6
	if a.Rows()*len(b.Values()) < mostOnHost {
		product := make([]float32, a.Rows()*b.Rows())
		blas32.Gemm(blas.NoTrans, blas.Trans, 1, vec.Matrix(a.Values(), a.Rows()), vec.Matrix(b.Values(), b.Rows()), 0, vec.Matrix(product, a.Rows()))
		return yat.NewTensor(product, a.Rows(), b.Rows()), nil
	}
	outputs, err := compute(model, "inner products", func(in []*graph.Node) []*graph.Node {
		return []*graph.Node{graph.Einsum("id,jd->ij", in[0], in[1])}
	}, a, b)
	if err != nil {
		return nil, err
	}
	return outputs[0], nil
}

func compute(model *yat.Model, name string, build func([]*graph.Node) []*graph.Node, inputs ...*yat.Tensor) ([]*yat.Tensor, error) {
	runtime, err := model.Runtime()
	if err != nil {
		return nil, err
	}
	return runtime.Compute("whitebox "+name, build, inputs...)
}
