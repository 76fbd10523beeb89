package yat_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gomlx/gomlx/core/autodiff"
	"github.com/gomlx/gomlx/core/graph"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// kernelAndSlopes returns the kernel at b = ½ and ε = 1, and the gradients of its sum.
func kernelAndSlopes(x, keys *yat.Tensor) []*yat.Tensor {
	return Must(Must(yat.DefaultRuntime()).Compute("kernel", func(in []*graph.Node) []*graph.Node {
		k := yat.Kernel(in[0], in[1], in[2], in[3])
		return append([]*graph.Node{k}, autodiff.Gradient(graph.ReduceAllSum(k), in...)...)
	}, x, keys, yat.Filled(0.5), yat.Filled(1)))
}

func TestKernelAndItsGradientMatchTheirClosedForms(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 20 {
		x, key := Random(rng, 1, 1, 8), Random(rng, 1, 8, 1)
		got, gap := kernelAndSlopes(x, key), vec.Minus(x.Values(), key.Values())
		top, bottom := vec.Dot(x.Values(), key.Values())+0.5, vec.Dot(gap, gap)+1
		slope := make([]float32, 8)
		vec.AddScaled(slope, 2*top/bottom, key.Values())
		vec.AddScaled(slope, -2*top*top/(bottom*bottom), gap)
		AllNear(t, "k", got[0].Values(), []float64{top * top / bottom}, 1e-4)
		AllNear(t, "∂k/∂x", got[1].Values(), slope, 1e-4)
		AllNear(t, "∂k/∂b", got[3].Values(), []float64{2 * top / bottom}, 1e-4)
		AllNear(t, "∂k/∂ε", got[4].Values(), []float64{-top * top / (bottom * bottom)}, 1e-4)
	}
}

func TestKernelAtAwkwardInputs(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for _, size := range []float64{0, 1, 1e4} {
		x := Random(rng, size, 16, 32)
		for _, keys := range []*yat.Tensor{x.Transposed(), Random(rng, 1, 32, 16)} {
			results := kernelAndSlopes(x, keys)
			notFinite := func(r *yat.Tensor) bool { return !r.Finite() }
			if slices.Min(results[0].Values()) < 0 || slices.ContainsFunc(results, notFinite) {
				t.Errorf("at size %g the kernel is negative, or it or a gradient is not finite", size)
			}
		}
	}
}
