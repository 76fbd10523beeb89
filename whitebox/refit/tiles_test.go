package refit

import (
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/yatbox/yatbox/internal/linear"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

func TestTilesSolveAsLAPACKDoes(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, size := range [][2]int{{1, 4}, {7, 8}, {12, 4}, {13, 4}, {23, 5}} {
		n := size[0]
		var gram mat.SymDense
		gram.SymOuterK(1, linear.Dense(Random(rng, 1, n, 3*n)))
		right := Random(rng, 1, n, 3)
		s := system{right: right.AllRows()}
		for i, row := range linear.Tensor(&gram).AllRows() {
			s.gram = append(s.gram, row[i:])
		}
		got := Must(s.solve(t.Context(), Must(yat.DefaultRuntime()), size[1]))
		AllNear(t, "x", got.Values(), Must(linear.Solve(&gram, right)).Values(), 1e-5)
	}
	indefinite := system{[][]float32{{1, 2}, {1}}, [][]float32{{1}, {1}}}
	Fails(t, Err(indefinite.solve(t.Context(), Must(yat.DefaultRuntime()), 1)), "singular")
}

func TestEachRoundVisitsEveryTokenOnce(t *testing.T) {
	for _, tokens := range []int{1, 2, 127, 1000, 4096} {
		for round := range 5 {
			seen := make([]bool, tokens)
			for _, token := range (Recording{Tokens: tokens}).shuffled(round*tokens, tokens) {
				seen[token] = true
			}
			Near(t, "the share visited", vec.Share(true, seen), 1, 0)
		}
	}
}
