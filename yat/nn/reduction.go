package nn

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/ops"
)

// A Reduction turns the vectors of a [Readout] into fewer numbers, on the device. The functions of this file make the
// usual ones, and any function of a GoMLX graph can be another.
type Reduction struct {
	// Key stands for Build, and must be comparable. A reduction is compiled once for each key and set of shapes.
	Key any
	// Build is given the places a few at a time. It returns a row for each, or else their sum; see Pool.
	Build func(Reading) *Node
	// PerPlace tensors have a row for each place. Shared ones are given whole.
	PerPlace, Shared []*Tensor
	Pool             Pool

	// check, if set, is given the width of the vectors.
	check func(width int) error
}

// A Pool says how the places of a readout come together.
type Pool int

// The pools.
const (
	Apart    Pool = iota // Build returns a row for each place.
	Summed               // Build returns a sum over its places, and those sums are added up.
	Averaged             // The same, and the total is divided by the number of places.
)

// A Reading is what a [Reduction] sees of N places. Some of those may be padding, which has zeros for its
// activations, its gradients and its PerPlace rows.
type Reading struct {
	// Vectors is the quantity that is read, and Activations is the site itself. Both are [N, width].
	Vectors, Activations *Node
	PerPlace, Shared     []*Node
	// A reading of logits also has the two factors of those: the final norm's output [N, D] and the unembedding.
	Normed      *Node
	Unembedding ops.Operand
	// Capped is what the model does to the product of those; see [Forward.Capped].
	Capped func(*Node) *Node
}

// Entries returns the entries of Vectors at ids [N, K], which are given as floats. It computes no other logit.
func (r Reading) Entries(ids *Node) *Node {
	ids = ConvertDType(ids, dtypes.Int32)
	if r.Normed == nil {
		return ops.PickInRows(r.Vectors, ids)
	}
	return r.Capped(ReduceSum(Mul(r.Unembedding.Rows(ids), InsertAxes(r.Normed, 1)), -1))
}

// Mean gives the mean vector over all places, [1, width].
func Mean() *Reduction {
	return &Reduction{Key: "mean", Pool: Averaged, Build: func(r Reading) *Node {
		return ReduceAndKeep(r.counted(), ReduceSum, 0)
	}}
}

// counted returns Vectors with zeros for padding, whose logits would otherwise be the final norm's bias.
func (r Reading) counted() *Node {
	if r.Normed == nil {
		return r.Vectors
	}
	return Mul(r.Vectors, Sign(ReduceAndKeep(Abs(r.Activations), ReduceMax, -1)))
}

// Sums gives a weighted sum of the vectors for each of so many groups, [count, width]. Each place has a group and
// a weight.
func Sums(groups []int, weights []float64, count int) *Reduction {
	type sums int
	members := Filled(0, len(groups), 2)
	for place, group := range groups {
		copy(members.Row(place), []float32{float32(group), float32(weights[place])})
	}
	return &Reduction{Key: sums(count), Pool: Summed, PerPlace: []*Tensor{members}, Build: func(r Reading) *Node {
		columns := Split(r.PerPlace[0], 1, 2)
		inGroup := OneHot(ConvertDType(Reshape(columns[0], -1), dtypes.Int32), count, dtypes.Float32)
		return summedOver(Mul(inGroup, columns[1]), r.Vectors)
	}}
}

// SpanMeans gives the mean vector of each of a readout's spans, [spans, width].
func SpanMeans(spans []Span) *Reduction {
	var groups []int
	var weights []float64
	for i, span := range spans {
		groups = append(groups, slices.Repeat([]int{i}, span.Length())...)
		weights = append(weights, slices.Repeat([]float64{1 / float64(span.Length())}, span.Length())...)
	}
	return Sums(groups, weights, len(spans))
}

// Gram gives the mean outer product of each vector with itself, [width, width].
func Gram() *Reduction {
	return &Reduction{Key: "gram", Pool: Averaged, Build: func(r Reading) *Node {
		return Einsum("ni,nj->ij", r.counted(), r.counted())
	}}
}

// Projection gives each vector's inner product with each of some directions [K, width], as [places, K].
func Projection(directions *Tensor) *Reduction {
	return &Reduction{
		Key:    "projection",
		Shared: []*Tensor{directions},
		Build:  func(r Reading) *Node { return ops.Dots(r.Vectors, r.Shared[0]) },
		check:  func(width int) error { return checkWidth("directions", directions, width) },
	}
}

// Along gives each vector's inner product with a direction of its own, as [places, 1]. Directions is [places, width].
func Along(directions *Tensor) *Reduction {
	return &Reduction{
		Key:      "along",
		PerPlace: []*Tensor{directions},
		Build:    func(r Reading) *Node { return ReduceAndKeep(Mul(r.Vectors, r.PerPlace[0]), ReduceSum, -1) },
		check:    func(width int) error { return checkWidth("directions", directions, width) },
	}
}

// TimesActivations is for gradients. It multiplies each by its activation, which is what removing that would take from
// the metric, to first order.
func TimesActivations() *Reduction {
	return &Reduction{Key: "times activations", Build: func(r Reading) *Node { return Mul(r.Vectors, r.Activations) }}
}

func checkWidth(what string, t *Tensor, width int) error {
	if len(t.shape) != 2 || t.shape[1] != width {
		return fmt.Errorf("the %s have shape %v; they must be rows of width %d", what, t.shape, width)
	}
	return nil
}

// Weighted gives, for each place, a weighted sum of some entries of its vector, as [places, 1]. Of logits, the weights
// {a: 1} give a token's logit, and {a: 1, b: −1} give a logit difference.
func Weighted(weights []map[int32]float64) *Reduction {
	most := 1
	for _, own := range weights {
		most = max(most, len(own))
	}
	ids, factors := Filled(0, len(weights), most), Filled(0, len(weights), most)
	for place, own := range weights {
		for i, id := range slices.Sorted(maps.Keys(own)) {
			ids.Row(place)[i] = float32(id)
			factors.Row(place)[i] = float32(own[id])
		}
	}
	return &Reduction{
		Key:      "weighted",
		PerPlace: []*Tensor{ids, factors},
		Build: func(r Reading) *Node {
			return ReduceAndKeep(Mul(r.Entries(r.PerPlace[0]), r.PerPlace[1]), ReduceSum, -1)
		},
		check: func(width int) error { return checkIDs(ids, width) },
	}
}

// Loss is for logits. For each place it gives the loss of a target in nats, as [places, 1].
func Loss(targets []int32) *Reduction {
	ids := IDs(targets)
	return &Reduction{
		Key:      "loss",
		PerPlace: []*Tensor{ids},
		Build: func(r Reading) *Node {
			shifted := Sub(r.Vectors, StopGradient(ReduceAndKeep(r.Vectors, ReduceMax, -1)))
			target := ops.PickInRows(shifted, ConvertDType(r.PerPlace[0], dtypes.Int32))
			return Sub(Log(ReduceAndKeep(Exp(shifted), ReduceSum, -1)), target)
		},
		check: func(width int) error { return checkIDs(ids, width) },
	}
}

// LogOdds is for logits. For each place it gives log(p/(1 − p)) of a target, as [places, 1]. Unlike the loss, that
// still moves when the target is nearly certain.
func LogOdds(targets []int32) *Reduction {
	ids := IDs(targets)
	build := func(r Reading) *Node {
		const excluded = 1e9
		target := ConvertDType(r.PerPlace[0], dtypes.Int32)
		isTarget := OneHot(Reshape(target, -1), r.Vectors.Shape().Dim(1), r.Vectors.DType())
		others := Sub(r.Vectors, MulScalar(isTarget, excluded))
		largest := StopGradient(ReduceAndKeep(others, ReduceMax, -1))
		logSum := Add(largest, Log(ReduceAndKeep(Exp(Sub(others, largest)), ReduceSum, -1)))
		return Sub(ops.PickInRows(r.Vectors, target), logSum)
	}
	check := func(width int) error { return checkIDs(ids, width) }
	return &Reduction{Key: "log-odds", PerPlace: []*Tensor{ids}, Build: build, check: check}
}

// Likeliest gives the index of the largest of each vector's first so many entries, as [places, 1]. Of logits, those
// are the tokens that have a text.
func Likeliest(among int) *Reduction {
	type likeliest int
	return &Reduction{Key: likeliest(among), Build: func(r Reading) *Node {
		entries := SliceAxis(StopGradient(r.Vectors), 1, AxisRange(0, min(among, r.Vectors.Shape().Dim(1))))
		return StopGradient(InsertAxes(ConvertDType(ArgMax(entries, -1), dtypes.Float32), -1))
	}}
}

// Beside gives the results of two reductions of each place side by side.
func Beside(a, b *Reduction) *Reduction {
	type beside struct{ a, b any }
	return &Reduction{
		Key:      beside{a.Key, b.Key},
		PerPlace: slices.Concat(a.PerPlace, b.PerPlace),
		Shared:   slices.Concat(a.Shared, b.Shared),
		Build: func(r Reading) *Node {
			second := r
			second.PerPlace = r.PerPlace[len(a.PerPlace):]
			second.Shared = r.Shared[len(a.Shared):]
			return Concatenate([]*Node{a.Build(r), b.Build(second)}, 1)
		},
		check: func(width int) error { return cmp.Or(a.checkWidth(width), b.checkWidth(width)) },
	}
}

// IDs returns tokens or other indices as a column [N, 1], for a reduction. They are exact in float32.
func IDs(ids []int32) *Tensor {
	column := Filled(0, len(ids), 1)
	for i, id := range ids {
		column.values[i] = float32(id)
	}
	return column
}

func checkIDs(ids *Tensor, width int) error {
	for _, id := range ids.Values() {
		if id < 0 || int(id) >= width {
			return bounds.Check("a token's id", int(id), 0, width-1)
		}
	}
	return nil
}

// Top gives each vector's k largest entries from the largest down, and then their k indices: [places, 2k].
func Top(k int) *Reduction {
	type top int
	return &Reduction{
		Key: top(k),
		Build: func(r Reading) *Node {
			values, indices := ops.Top(r.Vectors, k)
			return Concatenate([]*Node{values, ConvertDType(indices, dtypes.Float32)}, -1)
		},
		check: func(width int) error { return bounds.Check("the number of largest entries", k, 1, width) },
	}
}

// WidthOf is the length of the vectors that a readout reads, in a row of a length.
func (w *Weights) WidthOf(r Readout, length int) int {
	if r.Of == Logits {
		return w.Unembedding.Rows()
	}
	return w.Axes(r.Site, length).Width()
}

// Check returns an error unless the reduction, which may be nil, fits so many vectors of a width.
func (r *Reduction) Check(places, width int) error {
	if r == nil {
		return nil
	}
	if r.Key == nil || r.Build == nil {
		return errors.New("a reduction needs a key and a function")
	}
	for _, t := range r.PerPlace {
		if len(t.shape) != 2 || t.Rows() != places {
			return fmt.Errorf("a reduction has data of shape %v, and not a row for each of %d places", t.shape, places)
		}
	}
	return r.checkWidth(width)
}

func (r *Reduction) checkWidth(width int) error {
	if r.check == nil {
		return nil
	}
	return r.check(width)
}
