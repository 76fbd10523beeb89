package linear_test

import (
	"errors"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/yatbox/yatbox/internal/linear"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

func TestTheInverseFactorSolvesAsFloat64Does(t *testing.T) {
	const n, samples = 301, 200 // There are too few samples for full rank, so only the ridge makes it invertible.
	rng := rand.New(rand.NewPCG(1, 1))
	keys := mat.NewDense(samples, n, nil)
	// The mean dominates, as it does in a model.
	keys.Apply(func(int, int, float64) float64 { return 3 + rng.NormFloat64() }, keys)
	var moment mat.SymDense
	moment.SymOuterK(1.0/samples, keys.T())
	ridge := 0.01 * mat.Trace(&moment) / n
	for i := range n {
		moment.SetSym(i, i, moment.At(i, i)+ridge)
	}
	factor := Must(linear.InverseFactor(t.Context(), TinyGPT2(), linear.Tensor(&moment)))

	key := vec.Normal(rng, n, 1)
	var want mat.VecDense
	if err := want.SolveVec(&moment, mat.NewVecDense(n, vec.Convert[float64](key))); err != nil {
		t.Fatal(err)
	}
	got := factor.Times(vec.Convert[float32](factor.Transposed().Times(key)))
	AllNear(t, "the solution", got, want.RawVector().Data, 1e-3*mat.Norm(&want, 2)/4)

	_, err := linear.InverseFactor(t.Context(), TinyGPT2(), yat.Filled(0, n, n))
	if !errors.Is(err, linear.ErrSingular) {
		t.Error(err)
	}
}
