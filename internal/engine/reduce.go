package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/gomlx/gomlx/core/autodiff"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat/nn"
)

// ErrNotFinite is the error of a run whose results have a NaN or an infinity.
var ErrNotFinite = errors.New("the model's output is not finite; an edit or a weight is too large")

// A headProgram is the final norm, without its tensors. Its inputs are those, and the unembedding.
type headProgram struct {
	norm   nn.Norm
	cap    float64
	frozen bool
}

func (m Model) head(frozen bool) headProgram {
	return headProgram{m.FinalNorm.Bare(), m.Config.LogitCap, frozen}
}

func (m Model) addHead(c *call, rows int) {
	c.tensors(nn.Tensors(m.FinalNorm.Fields(0))...)
	u := m.use(rows, len(m.Blocks))
	u.table = true
	c.weight(m.Unembedding, u)
}

// bind returns the function that reads streams [N, D] out as logits.
func (p headProgram) bind(in *ops.Inputs) func(x *Node) nn.Reading {
	f := nn.Forward{LogitCap: p.cap, Inputs: nn.Bind(p.norm.Fields(0), in), Frozen: p.frozen}
	unembedding := in.Operand()
	return func(x *Node) nn.Reading {
		normed := f.Norm(p.norm, x)
		logits := f.Capped(unembedding.Dots(normed))
		return nn.Reading{Vectors: logits, Activations: x, Normed: normed, Unembedding: unembedding, Capped: f.Capped}
	}
}

// A reduceKey is all that a reduction's program depends on. Its inputs are the head, for logits; the activations; the
// gradients, if they are read; and the reduction's tensors. Its outputs are the result, the sum of that, and for a
// metric its gradient at the activations.
type reduceKey struct {
	reduction        any
	of               nn.Quantity
	head             headProgram
	perPlace, shared int
	differentiated   bool
}

func (k reduceKey) build(reduce func(nn.Reading) *Node) device.Builder {
	return func(in *ops.Inputs) []*Node {
		var reading nn.Reading
		switch k.of {
		case nn.Logits:
			reading = k.head.bind(in)(in.Next())
		case nn.Gradients:
			reading = nn.Reading{Activations: in.Next(), Vectors: in.Next()}
		default:
			x := in.Next()
			reading = nn.Reading{Activations: x, Vectors: x}
		}
		reading.PerPlace = in.Nodes(k.perPlace)
		reading.Shared = in.Nodes(k.shared)
		result := reduce(reading)
		outputs := []*Node{result, ReduceAllSum(result)}
		if k.differentiated {
			metric := ReduceAllSum(SliceAxis(result, 1, AxisElem(0)))
			outputs = append(outputs, autodiff.Gradient(metric, reading.Activations)...)
		}
		return outputs
	}
}

var unreduced = &nn.Reduction{Key: "unreduced", Build: func(r nn.Reading) *Node { return r.Vectors }}

// A reducing is a readout's reduction of some places.
type reducing struct {
	nn.Readout
	// These have a row for each place. Gradients is nil unless they are what is read.
	activations, gradients *nn.Tensor
	perPlace               []*nn.Tensor
	// differentiated asks for the metric's gradient, and frozen takes it through the linear copy.
	differentiated, frozen bool
}

// Reduce is a readout of vectors [N, width] that were recorded earlier. The readout's site and places are not used.
func (m Model) Reduce(ctx context.Context, vectors *nn.Tensor, r nn.Readout) (*nn.Tensor, error) {
	shape := vectors.Shape()
	if len(shape) != 2 || shape[0] == 0 || r.Of == nn.Logits && shape[1] != m.Config.Width {
		return nil, fmt.Errorf("the residuals have shape %v; they must be rows of width %d", shape, m.Config.Width)
	}
	work := reducing{Readout: r, activations: vectors}
	if r.Reduce != nil {
		work.perPlace = r.Reduce.PerPlace
	}
	width := shape[1]
	if r.Of == nn.Logits {
		width = m.Unembedding.Rows()
	}
	if err := r.Reduce.Check(shape[0], width); err != nil {
		return nil, err
	}
	result, _, err := m.reduce(ctx, work)
	if err != nil {
		return nil, err
	}
	return m.pooled(result, r, shape[0])
}

// reduce returns a row for each place, or their sum. For a metric it also returns the gradient at each place.
func (m Model) reduce(ctx context.Context, r reducing) (result, gradient *nn.Tensor, err error) {
	if r.Reduce == nil {
		r.Reduce = unreduced
	}
	places := r.activations.Rows()
	height := m.reductionHeight(r.Of, places)
	count := (places + height - 1) / height
	results, gradients := make([]*nn.Tensor, count), make([]*nn.Tensor, count)
	err = m.Device.Each(ctx, count, func(i int) (err error) {
		results[i], gradients[i], err = m.reduceSome(r, i*height, min((i+1)*height, places), height)
		return err
	})
	switch {
	case err != nil:
		return nil, nil, err
	case r.Reduce.Pool != nn.Apart:
		result, err = m.sum(results)
		return result, nil, err
	case r.differentiated:
		return nn.Stacked(results...), nn.Stacked(gradients...), nil
	}
	return nn.Stacked(results...), nil, nil
}

// reductionHeight is how many places are reduced at once, padding included.
func (m Model) reductionHeight(of nn.Quantity, places int) int {
	const smallHead, mostRows = 1 << 20, 2048
	height := padded(places, 2)
	if of != nn.Logits {
		return height
	}
	if places > 1 && m.Unembedding.Size() < smallHead { // Compiling costs more than any rows of so small a head.
		height = padded(max(places, 128), 1)
	}
	return min(height, padded(m.Device.LogitsAtOnce/m.Unembedding.Rows(), 1), mostRows)
}

func (m Model) reduceSome(r reducing, from, to, height int) (result, gradient *nn.Tensor, err error) {
	key := reduceKey{r.Reduce.Key, r.Of, headProgram{}, len(r.perPlace), len(r.Reduce.Shared), r.differentiated}
	c, g := m.newCall(), m.newGatherer()
	defer c.release()
	defer g.release()
	if r.Of == nn.Logits {
		key.head = m.head(r.frozen)
		m.addHead(c, height)
	}
	for _, t := range append([]*nn.Tensor{r.activations, r.gradients}, r.perPlace...) {
		if t != nil {
			width := t.Shape()[1]
			c.own(g.gather([]placement{{0, t.Slice(from, to)}}, width, height, width))
		}
	}
	c.tensors(r.Reduce.Shared...)
	outputs, err := c.runKeyed(key, key.build(r.Reduce.Build))
	if err != nil {
		return nil, nil, err
	}
	reduced := m.newResult(outputs[0]).published()
	if r.differentiated {
		gradient = m.newResult(outputs[2]).published().rows(0, to-from)
	}
	if err := checkFinite(outputs[1]); err != nil {
		return nil, nil, err
	}
	if r.Reduce.Pool != nn.Apart {
		return reduced.whole(), nil, nil
	}
	if shape := outputs[0].Shape(); len(shape) != 2 || shape[0] != height {
		return nil, nil, fmt.Errorf("a reduction gave the shape %v, and not a row for each of %d places", shape, height)
	}
	return reduced.rows(0, to-from), gradient, nil
}

// checkFinite reads and releases the sum of a result.
func checkFinite(sum device.Array) error {
	defer device.Release(sum)
	values, err := sum.Floats()
	if err == nil && !isFinite(values[0]) {
		return ErrNotFinite
	}
	return err
}

// An addProgram adds two arrays, or multiplies one by a scalar.
type (
	addProgram   struct{}
	scaleProgram struct{}
)

func (addProgram) Build(in *ops.Inputs) []*Node   { return []*Node{Add(in.Next(), in.Next())} }
func (scaleProgram) Build(in *ops.Inputs) []*Node { return []*Node{Mul(in.Next(), in.Next())} }

// sum adds up some tensors, of which there is at least one, in order.
func (r *Runtime) sum(terms []*nn.Tensor) (*nn.Tensor, error) {
	total := terms[0]
	for _, term := range terms[1:] {
		outputs, err := r.Apply(addProgram{}, total, term)
		if err != nil {
			return nil, err
		}
		total = outputs[0]
	}
	return total, nil
}

// pooled finishes a readout's result, which for a mean is still a sum.
func (r *Runtime) pooled(result *nn.Tensor, readout nn.Readout, places int) (*nn.Tensor, error) {
	if readout.Reduce == nil || readout.Reduce.Pool != nn.Averaged {
		return result, nil
	}
	outputs, err := r.Apply(scaleProgram{}, result, nn.Filled(1/float32(places)))
	if err != nil {
		return nil, err
	}
	return outputs[0], nil
}
