package refit

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// shuffled returns count tokens from the nth on, in an order that visits each once in a round and spreads neighbours apart.
// It steps by a large prime, so that it needs no list of them.
func (r Recording) shuffled(n, count int) []int {
	primes := [...]uint64{2654435761, 2246822519, 3266489917, 4294967291}
	tokens := make([]int, count)
	for i := range tokens {
		round, within := (n+i)/r.Tokens, uint64((n+i)%r.Tokens)
		tokens[i] = int(within * primes[round%len(primes)] % uint64(r.Tokens))
	}
	return tokens
}

// centred returns some of the shuffled inputs, less the centre.
func (f *fitter) centred(n, count int) (*yat.Tensor, error) {
	x, err := f.picked(f.Inputs, f.shuffled(n, count))
	if err == nil {
		subtract(x, f.centre)
	}
	return x, err
}

func subtract(rows *yat.Tensor, vector []float32) {
	for _, row := range rows.AllRows() {
		vec.AddScaled(row, -1, vector)
	}
}

// firstKeys are real inputs, all different, as two equal keys would fire as one.
func (f *fitter) firstKeys() (keys [][]float32, drawn int, err error) {
	seen := map[uint64]bool{}
	for ; len(keys) < f.Slots; drawn++ {
		if drawn == f.Tokens {
			return nil, 0, errors.New("the FFN has fewer different inputs than slots; use more varied text, or fewer --slots")
		}
		x, err := f.centred(drawn, 1)
		if err != nil {
			return nil, 0, err
		}
		if sum := x.Checksum(); !seen[sum] {
			seen[sum], keys = true, append(keys, unit(x.Row(0)))
		}
	}
	return keys, drawn, nil
}

func unit(x []float32) []float32 { return vec.Scaled(x, 1/vec.Length(x)) }

// keys are [D, U], from one pass of spherical k-means in which each batch moves the keys. That does as well as three whole rounds.
func (f *fitter) keys(ctx context.Context) (*yat.Tensor, error) {
	const tokensPerKey = 16
	sums, drawn, err := f.firstKeys()
	if err != nil {
		return nil, err
	}
	keys, height := yat.Matrix(sums...).Transposed(), min(batchTokens, f.Tokens)
	report, last := f.stage(ctx, "finding keys"), min(f.Tokens, tokensPerKey*f.Slots)
	for moved := drawn; drawn < last; report(min(drawn, last), last) {
		x, err := f.centred(drawn, height)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		cosines, err := f.cosines(x, keys)
		if err != nil {
			return nil, err
		}
		for i, row := range x.AllRows() {
			vec.AddScaled(sums[argMax(cosines.Row(i))], 1/vec.Length(row), row)
		}
		if drawn += height; drawn-moved >= f.Slots || drawn >= last {
			units := make([][]float32, len(sums))
			for slot, sum := range sums {
				units[slot] = unit(sum)
			}
			keys, moved = yat.Matrix(units...).Transposed(), drawn
		}
	}
	return keys, nil
}

func argMax(cosines []float32) int { return int(largest(cosines, make([]match, 0, 1))[0].slot) }

func (f *fitter) cosines(centred, keys *yat.Tensor) (*yat.Tensor, error) {
	out, err := f.runtime.Compute("refit cosines", func(in []*Node) []*Node {
		return []*Node{ops.Product(Mul(in[0], Rsqrt(AddScalar(ReduceAndKeep(Square(in[0]), ReduceSum, -1), 1e-12))), in[1])}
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

// largest fills top to its capacity, the largest first. It is [vec.Top] without the costs that 400 million cosines can't bear.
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
	kernel := func(m match) float32 { s := max(m.value, 0); return s * s / (1 + max(2-2*s, 0)) }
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

// onEachCore gives each core one of so many parts of some work, and waits for all.
func onEachCore(work func(part, parts int)) {
	var group sync.WaitGroup
	parts := runtime.GOMAXPROCS(0)
	for part := range parts {
		group.Go(func() { work(part, parts) })
	}
	group.Wait()
}
