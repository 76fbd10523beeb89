package refit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// Fitted is a memory that stands in for an FFN.
type Fitted struct {
	Memory yat.Memory
	// Linear is the best linear map alone, as the Centre, Skip and Bias of a memory with no slots.
	Linear yat.Memory
	// Nearest has each key's nearest input, among those that fire it.
	Nearest []Nearest
}

// Cosine is the median, over keys, of a key's cosine with its nearest input. It is not defined for a transcoder.
func (f *Fitted) Cosine() float64 {
	byCosine := slices.SortedFunc(slices.Values(f.Nearest), func(a, b Nearest) int {
		return cmp.Compare(a.Cosine, b.Cosine)
	})
	return float64(byCosine[len(byCosine)/2].Cosine)
}

// A Nearest is the token of a [Recording] that is nearest to a key. Its Cosine is 0 if no token fires the key.
type Nearest struct {
	Token  int
	Cosine float32
}

type fitter struct {
	Recording
	Slots, K, Epochs int
	Seed             uint64
	runtime          *yat.Runtime
	name             string    // the prefix of its progress messages
	centre, mean     []float32 // of the inputs, and of the outputs
	// variances are the mean variance of an entry of the inputs, and of the outputs.
	variances [2]float64
}

// Fit fits a memory to any recorded inputs and outputs. Of the options it reads neither Layers nor Tokens.
func Fit(ctx context.Context, runtime *yat.Runtime, r Recording, o Options) (*Fitted, error) {
	o.Tokens = r.Tokens
	o, err := o.resolved(r.Width, 1)
	if err != nil {
		return nil, err
	}
	return fit(ctx, runtime, r, o, "")
}

func fit(ctx context.Context, runtime *yat.Runtime, r Recording, o Options, name string) (*Fitted, error) {
	f := &fitter{Recording: r, Slots: o.Slots, K: o.K, Epochs: o.Epochs, Seed: o.Seed, runtime: runtime, name: name}
	moments, err := f.moments(ctx)
	if err != nil {
		return nil, err
	}
	fitted := &Fitted{}
	fitted.Linear, err = f.solved(ctx, moments, nil, nil)
	if err != nil {
		return nil, err
	}
	if o.TopK {
		fitted.Memory, err = f.transcoder(ctx)
		return fitted, err
	}
	keys, err := f.keys(ctx, fitted.Linear)
	if err != nil {
		return nil, err
	}
	sums, err := f.sums(ctx, keys)
	if err != nil {
		return nil, err
	}
	fitted.Nearest = sums.nearest
	fitted.Memory, err = f.solved(ctx, moments, keys, sums)
	if err != nil || o.Epochs == 0 {
		return fitted, err
	}
	fitted.Memory, err = f.refined(ctx, fitted.Memory)
	if err != nil {
		return nil, err
	}
	sums, err = f.sums(ctx, fitted.Memory.Keys)
	if err != nil {
		return nil, err
	}
	fitted.Nearest = sums.nearest
	return fitted, nil
}

func (f *fitter) stage(ctx context.Context, what string) func(done, total int) {
	return progress.Of(ctx, f.name+what)
}

// eachCentred is [Recording.each] with the means taken off.
func (f *fitter) eachCentred(
	ctx context.Context, stage string, visit func(first, count int, x, y *yat.Tensor) error,
) error {
	report := f.stage(ctx, stage)
	return f.each(ctx, func(first, count int, x, y *yat.Tensor) error {
		subtract(x.Slice(0, count), f.centre)
		subtract(y.Slice(0, count), f.mean)
		defer report(first+count, f.Tokens)
		return visit(first, count, x, y)
	})
}

// moments sets the means and variances, and returns xᵀx and xᵀy about them.
func (f *fitter) moments(ctx context.Context) (moments [2]*yat.Tensor, err error) {
	f.centre, f.mean = make([]float32, f.Width), make([]float32, f.Width)
	err = f.each(ctx, func(_, count int, x, y *yat.Tensor) error {
		vec.AddScaled(f.centre, float64(count)/float64(f.Tokens), x.Slice(0, count).MeanRow())
		vec.AddScaled(f.mean, float64(count)/float64(f.Tokens), y.Slice(0, count).MeanRow())
		return nil
	})
	if err != nil {
		return moments, err
	}
	moments = [2]*yat.Tensor{yat.Filled(0, f.Width, f.Width), yat.Filled(0, f.Width, f.Width)}
	err = f.eachCentred(ctx, "linear fit", func(_, _ int, x, y *yat.Tensor) error {
		out, err := f.runtime.Compute("refit moments", func(in []*Node) []*Node {
			transposed := Transpose(in[0], 0, 1)
			return []*Node{ops.Product(transposed, in[0]), ops.Product(transposed, in[1])}
		}, x, y)
		for i, product := range out {
			side := []*yat.Tensor{x, y}[i].Values()
			vec.AddScaled(moments[i].Values(), 1, product.Values())
			f.variances[i] += vec.Dot(side, side) / float64(f.Tokens*f.Width)
		}
		return err
	})
	if err == nil && !(moments[1].Finite() && f.variances[0] > 0 && f.variances[1] > 0) {
		err = errors.New("the FFN's inputs or outputs don't vary, or are not finite, so there is nothing to fit; " +
			"check the model and the text")
	}
	return moments, err
}

// sums are the slots' rows of the normal equations. The unknowns are the values, then the skip's rows, then the bias.
type sums struct {
	system
	nearest []Nearest
}

// sums goes through the recording once. A token touches only the rows of the K slots that it fires.
func (f *fitter) sums(ctx context.Context, keys *yat.Tensor) (*sums, error) {
	s := &sums{system{right: yat.Filled(0, f.Slots, f.Width).AllRows()}, make([]Nearest, f.Slots)}
	for slot := range f.Slots {
		s.gram = append(s.gram, make([]float32, f.Slots-slot+f.Width+1))
	}
	return s, f.eachCentred(ctx, "summing tokens", func(first, count int, x, y *yat.Tensor) error {
		cosines, err := f.cosines(x, keys)
		if err != nil {
			return err
		}
		firing := make([][]match, count)
		onEachCore(func(part, parts int) {
			top := make([]match, f.K+1)
			for i := part; i < count; i += parts {
				firing[i] = weights(largest(cosines.Row(i), top))
			}
		})
		// Going slot by slot keeps a row in the cache for all its tokens, and lets one core own the row.
		type use struct{ token, rank int32 }
		uses := make([][]use, f.Slots)
		for token, matches := range firing {
			for rank, m := range matches {
				uses[m.slot] = append(uses[m.slot], use{int32(token), int32(rank)})
			}
		}
		inputs, outputs := x.AllRows(), y.AllRows()
		onEachCore(func(part, parts int) {
			for slot := part; slot < f.Slots; slot += parts {
				gram := s.gram[slot]
				for _, u := range uses[slot] {
					later := firing[u.token][u.rank:]
					weight := later[0].value
					for _, m := range later {
						gram[int(m.slot)-slot] += weight * m.value
					}
					vec.AddScaled(gram[f.Slots-slot:][:f.Width], float64(weight), inputs[u.token])
					gram[len(gram)-1] += weight
					vec.AddScaled(s.right[slot], float64(weight), outputs[u.token])
					if cosine := cosines.Values()[int(u.token)*f.Slots+slot]; cosine > s.nearest[slot].Cosine {
						s.nearest[slot] = Nearest{first + int(u.token), cosine}
					}
				}
			}
		})
		return nil
	})
}

// solved finds the values, the skip and the bias together, by ridge regression.
// With no keys, it finds only the skip and the bias.
func (f *fitter) solved(
	ctx context.Context, moments [2]*yat.Tensor, keys *yat.Tensor, slots *sums,
) (yat.Memory, error) {
	const slotRidge, skipRidge, largestTile = 0.03, 2e-4, 512
	var s system
	if slots != nil {
		s = slots.system
		diagonal := make([]float32, len(s.gram))
		for slot, row := range s.gram {
			diagonal[slot] = row[0]
		}
		diagonal = slices.DeleteFunc(diagonal, func(sum float32) bool { return sum == 0 })
		slices.Sort(diagonal)
		ridge := slotRidge * append(diagonal, 1)[len(diagonal)/2]
		for _, row := range s.gram {
			row[0] += ridge + skipRidge*row[0]
		}
	}
	count := len(s.gram)
	for d := range f.Width {
		row := append(slices.Clone(moments[0].Row(d)[d:]), 0) // Centred inputs sum to 0.
		row[0] += skipRidge * max(row[0], float32(f.variances[0])*float32(f.Tokens))
		s.gram = append(s.gram, row)
		s.right = append(s.right, moments[1].Row(d))
	}
	s.gram = append(s.gram, []float32{float32(f.Tokens)})
	s.right = append(s.right, make([]float32, f.Width))
	f.stage(ctx, "solving")(0, 1)
	x, err := s.solve(ctx, f.runtime, largestTile)
	if err != nil {
		return yat.Memory{}, cmp.Or(ctx.Err(), fmt.Errorf("%w; use more varied text, or fewer --slots", err))
	}
	return yat.Memory{
		Kind:   nn.Prototype,
		K:      f.K,
		Splice: nn.ForFFN,
		Keys:   keys,
		Values: x.Slice(0, count),
		Skip:   x.Slice(count, count+f.Width),
		Centre: nn.NewTensor(f.centre, f.Width),
		Bias:   nn.NewTensor(vec.Plus(x.Row(count+f.Width), f.mean), f.Width),
	}, nil
}
