package whitebox

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gomlx/gomlx/core/graph"
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A Lens says how a vector in the residual stream is read as token scores.
type Lens string

const (
	// Exact folds in the final LayerNorm's centring and gain. Up to one positive
	// divisor for the whole stream, a score is what the vector adds to the logit.
	Exact Lens = "exact"
	// Raw is the post's lens: the bare unembedding.
	Raw Lens = "raw"
)

// A readout is the last step of a model, as linear algebra. For the stream r,
// the logit of token t is r·direction(t)/divisor(r) + bias(t).
type readout struct {
	model *yat.Model
	yat.Weights
}

func readoutOf(model *yat.Model) readout { return readout{model, model.Weights()} }

func (r readout) direction(token int32) []float32 {
	return r.FinalNorm.Transposed(r.Unembedding.Row(int(token)))
}

func (r readout) bias(token int32) float64 {
	return r.FinalNorm.Offset(r.Unembedding.Row(int(token)))
}

func (r readout) divisor(stream []float32) float64 { return r.FinalNorm.Divisor(stream) }

// scores reads each vector through a lens, [len(vectors), V].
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
	runtime, err := model.Runtime()
	if err != nil {
		return nil, err
	}
	outputs, err := runtime.Compute("whitebox inner products", func(in []*graph.Node) []*graph.Node {
		return []*graph.Node{graph.Einsum("id,jd->ij", in[0], in[1])}
	}, a, b)
	if err != nil {
		return nil, err
	}
	return outputs[0], nil
}

// A Scored is a token with a score.
type Scored struct {
	Token string  `json:"token"`
	Score float64 `json:"score"`
}

// Ranking is tokens from the highest score down.
type Ranking []Scored

func rank(model *yat.Model, scores []float32, top int) Ranking {
	var ranking Ranking
	for _, id := range vec.Top(scores, top) {
		ranking = append(ranking, Scored{model.Tokenizer().Decode(int32(id)), float64(scores[id])})
	}
	return ranking
}

// Tokens lists the tokens without their scores.
func (r Ranking) Tokens() []string {
	tokens := make([]string, len(r))
	for i, scored := range r {
		tokens[i] = scored.Token
	}
	return tokens
}

func (r Ranking) String() string { return strings.Trim(fmt.Sprintf("%q", r.Tokens()), "[]") }
