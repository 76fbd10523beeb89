package teach

import (
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/internal/linear"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
)

func TestAScatterAddsToACovariance(t *testing.T) {
	const width, mentions, weight = 6, 4, 2.5
	rng, model := rand.New(rand.NewPCG(1, 2)), Must(yat.Shakespeare())
	var want, own mat.SymDense
	want.SymOuterK(1, linear.Dense(Random(rng, 1, width, 3*width)))
	c := &covariance{model, Must(linear.InverseFactor(t.Context(), model, linear.Tensor(&want)))}
	s := newScatter(width)
	for range 2 {
		keys := Random(rng, 1, mentions, width)
		s.add(keys)
		stat.CovarianceMatrix(&own, linear.Dense(keys), nil)
		own.ScaleSym(weight*(mentions-1)/mentions, &own)
		want.AddSym(&want, &own)
	}
	key := Random(rng, 1, 1, width)
	got := Must(Must(c.plus(t.Context(), s, weight)).solve(key))
	AllNear(t, "the solution", got.Values(), Must(linear.Solve(&want, key.Transposed())).Values(), 1e-5)
}
