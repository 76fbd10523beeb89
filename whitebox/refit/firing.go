package refit

import (
	"runtime"
	"slices"
	"sync"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat"
)

func (f *fitter) cosines(centred, keys *yat.Tensor) (*yat.Tensor, error) {
	out, err := f.runtime.Compute("refit cosines", func(in []*Node) []*Node {
		inverseLengths := Rsqrt(AddScalar(ReduceAndKeep(Square(in[0]), ReduceSum, -1), 1e-12))
		return []*Node{ops.Product(Mul(in[0], inverseLengths), in[1])}
	}, centred, keys)
	if err != nil {
		return nil, err
	}
	return out[0], nil
}

// A match is a key's cosine with an input, or later its weight.
type match struct {
	slot  int32
	value float32
}

// largest fills top to its capacity with the largest cosines, in descending order.
// [vec.Top] does the same, but is too slow for the 400 million cosines of a layer.
func largest(cosines []float32, top []match) []match {
	top = top[:cap(top)]
	for i := range top {
		top[i].value = -2
	}
	least := float32(-2)
	for slot, cosine := range cosines {
		if cosine <= least {
			continue
		}
		at := len(top) - 1
		for ; at > 0 && top[at-1].value < cosine; at-- {
			top[at] = top[at-1]
		}
		top[at] = match{int32(slot), cosine}
		least = top[len(top)-1].value
	}
	return top
}

// weights turns the K + 1 nearest keys into the slots that fire, in their order, as an [nn.Prototype] store does.
func weights(nearest []match) (firing []match) {
	kernel := func(m match) float32 {
		s := max(m.value, 0)
		return s * s / (1 + max(2-2*s, 0))
	}
	next := kernel(nearest[len(nearest)-1])
	firing = make([]match, 0, len(nearest))
	for _, m := range nearest {
		if weight := kernel(m) - next; weight > 0 {
			firing = append(firing, match{m.slot, weight})
		}
	}
	slices.SortFunc(firing, func(a, b match) int { return int(a.slot - b.slot) })
	return firing
}

// onEachCore runs one part of the work on each core, and waits for them all.
func onEachCore(work func(part, parts int)) {
	var group sync.WaitGroup
	parts := runtime.GOMAXPROCS(0)
	for part := range parts {
		group.Go(func() { work(part, parts) })
	}
	group.Wait()
}
