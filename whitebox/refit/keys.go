package refit

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// shuffled returns count tokens from the nth on, in an order that visits each token once in a round and spreads
// neighbours apart. It steps by a large prime, so that it needs no list of the tokens.
func (r Recording) shuffled(n, count int) []int {
	primes := [...]uint64{2654435761, 2246822519, 3266489917, 4294967291}
	tokens := make([]int, count)
	for i := range tokens {
		round, within := (n+i)/r.Tokens, uint64((n+i)%r.Tokens)
		tokens[i] = int(within * primes[round%len(primes)] % uint64(r.Tokens))
	}
	return tokens
}

// centred returns some tokens' inputs, less the centre, and their outputs.
func (f *fitter) centred(tokens []int) (x, y *yat.Tensor, err error) {
	x, err = f.picked(f.Inputs, tokens)
	if err != nil {
		return nil, nil, err
	}
	subtract(x, f.centre)
	y, err = f.picked(f.Outputs, tokens)
	return x, y, err
}

func subtract(rows *yat.Tensor, vector []float32) {
	for _, row := range rows.AllRows() {
		vec.AddScaled(row, -1, vector)
	}
}

func unit(x []float32) []float32 { return vec.Scaled(x, 1/vec.Length(x)) }

// unitColumns returns a matrix whose columns are the vectors, scaled to length 1.
func unitColumns(vectors [][]float32) *yat.Tensor {
	units := make([][]float32, len(vectors))
	for i, vector := range vectors {
		units[i] = unit(vector)
	}
	return yat.Matrix(units...).Transposed()
}

// eachMiss visits batches of tokens, with their centred inputs and the residuals of a linear fit to their outputs.
// The last batch is padded with copies of its first token.
func (f *fitter) eachMiss(
	ctx context.Context, stage string, tokens []int, linear yat.Memory,
	visit func(count int, x, missed *yat.Tensor) error,
) error {
	report := f.stage(ctx, stage)
	height := min(batchTokens, len(tokens))
	done := 0
	for some := range slices.Chunk(tokens, height) {
		x, y, err := f.centred(slices.Concat(some, slices.Repeat(some[:1], height-len(some))))
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		subtract(y, linear.Bias.Values())
		missed, err := f.runtime.Compute(times, times.build, x, linear.Skip, y)
		if err == nil {
			err = visit(len(some), x, missed[0])
		}
		if err != nil {
			return err
		}
		done += len(some)
		report(done, len(tokens))
	}
	return nil
}

// need is the squared length of a token's residual, plus a little so that it is never 0.
func (f *fitter) need(missed []float32) float64 { return vec.Dot(missed, missed) + 1e-6*f.variances[1] }

// neediest draws tokens without replacement, each with a chance in proportion to its need
// (Efraimidis and Spirakis, 2006).
func (f *fitter) neediest(ctx context.Context, linear yat.Memory) ([]int, error) {
	const poolPerKey, drawnPerKey = 24, 12
	pool := f.shuffled(0, min(f.Tokens, poolPerKey*f.Slots))
	rng := rand.New(rand.NewPCG(f.Seed, 2))
	waits := make(map[int]float64, len(pool))
	err := f.eachMiss(ctx, "weighing tokens", pool, linear, func(count int, _, missed *yat.Tensor) error {
		for _, row := range missed.AllRows()[:count] {
			waits[pool[len(waits)]] = rng.ExpFloat64() / f.need(row)
		}
		return nil
	})
	slices.SortFunc(pool, func(a, b int) int { return cmp.Compare(waits[a], waits[b]) })
	return pool[:min(len(pool), drawnPerKey*f.Slots)], err
}

// keys returns the keys, as [D, U]. One pass of spherical k-means groups tokens by the direction of the linear fit's
// residual, and a key is the mean direction of a group's inputs. Tokens are weighted by their need, so keys go where
// the linear fit is worst.
func (f *fitter) keys(ctx context.Context, linear yat.Memory) (*yat.Tensor, error) {
	tokens, err := f.neediest(ctx, linear)
	if err != nil {
		return nil, err
	}
	var inputs, misses [][]float32 // each group's sums
	var directions *yat.Tensor
	founders := map[uint64]bool{} // checksums of the inputs that started a group
	joined := 0                   // tokens added since directions was computed
	join := func(group int, x, missed []float32) {
		vec.AddScaled(inputs[group], f.need(missed)/vec.Length(x), x)
		vec.AddScaled(misses[group], f.need(missed)/vec.Length(missed), missed)
	}
	err = f.eachMiss(ctx, "finding keys", tokens, linear, func(count int, x, missed *yat.Tensor) error {
		first := 0
		for ; first < count && len(inputs) < f.Slots; first++ {
			if sum := x.Slice(first, first+1).Checksum(); !founders[sum] { // Two equal keys would fire as one.
				founders[sum] = true
				inputs = append(inputs, make([]float32, f.Width))
				misses = append(misses, make([]float32, f.Width))
				join(len(inputs)-1, x.Row(first), missed.Row(first))
			}
		}
		if first == count {
			return nil
		}
		if directions == nil || joined >= f.Slots {
			directions = unitColumns(misses)
			joined = 0
		}
		cosines, err := f.cosines(missed, directions)
		if err != nil {
			return err
		}
		for i := first; i < count; i++ {
			join(argMax(cosines.Row(i)), x.Row(i), missed.Row(i))
			joined++
		}
		return nil
	})
	if err == nil && len(inputs) < f.Slots {
		err = errors.New("the FFN has too few different inputs for its slots; use more varied text, or fewer --slots")
	}
	if err != nil {
		return nil, err
	}
	return unitColumns(inputs), nil
}

func argMax(cosines []float32) int { return int(largest(cosines, make([]match, 0, 1))[0].slot) }
