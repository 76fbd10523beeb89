package whitebox

import (
	"maps"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/gomlx/core/autodiff"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A projector does attribution's products on the device. Directions are [1, D], and never leave it.
// After its first error it keeps that, and gives zeros.
type projector struct {
	model *yat.Model
	err   error
}

// apply runs a program whose output has so many numbers.
func (p *projector) apply(program ops.Program, size int, inputs ...*yat.Tensor) *yat.Tensor {
	var outputs []*yat.Tensor
	if p.err == nil {
		outputs, p.err = yat.Apply(p.model, program, inputs...)
	}
	if p.err != nil {
		return yat.Filled(0, 1, size)
	}
	return outputs[0]
}

// readout is the direction in which a weighted sum of logits, less a multiple of the mean logit, reads the final norm's
// output.
func (p *projector) readout(weights map[int32]float64, meanWeight float64) *yat.Tensor {
	var terms [][]float32
	for _, id := range slices.Sorted(maps.Keys(weights)) {
		terms = append(terms, []float32{float32(id), float32(weights[id])})
	}
	return p.apply(readoutProgram{}, p.model.Config().Width,
		p.model.Weights().Unembedding, yat.Matrix(terms...), p.model.MeanToken(), yat.Filled(float32(meanWeight)))
}

type readoutProgram struct{}

func (readoutProgram) Build(in *ops.Inputs) []*graph.Node {
	unembedding, terms := in.Operand(), graph.Split(in.Next(), 1, 2)
	tokens := unembedding.Rows(graph.ConvertDType(graph.Reshape(terms[0], -1), dtypes.Int32))
	wanted := graph.ReduceAndKeep(graph.Mul(tokens, terms[1]), graph.ReduceSum, 0)
	return []*graph.Node{graph.Sub(wanted, graph.Mul(in.Next(), in.Next()))}
}

// through takes a direction in a norm's output back to its input, with the divisor frozen at x.
func (p *projector) through(n nn.Norm, x, direction *yat.Tensor) *yat.Tensor {
	inputs := append(nn.Tensors(n.Fields(0)), x, direction)
	return p.apply(throughProgram(n.Bare()), direction.Size(), inputs...)
}

type throughProgram nn.Norm

func (p throughProgram) Build(in *ops.Inputs) []*graph.Node {
	norm := nn.Norm(p)
	f := nn.Forward{Inputs: nn.Bind(norm.Fields(0), in), Frozen: true}
	x, direction := in.Next(), in.Next()
	return autodiff.Gradient(graph.ReduceAllSum(graph.Mul(f.Norm(norm, x), direction)), x)
}

func (p *projector) dot(vector, direction *yat.Tensor) float64 {
	return float64(p.apply(dotProgram{}, 1, vector, direction).Values()[0])
}

type dotProgram struct{}

func (dotProgram) Build(in *ops.Inputs) []*graph.Node {
	return []*graph.Node{graph.ReduceAllSum(graph.Mul(graph.Reshape(in.Next(), 1, -1), in.Next()))}
}

// byUnit gives what each of so many heads or slots writes along a direction. The matrix has a row for each entry of
// the activations, from the first one on.
func (p *projector) byUnit(matrix, activations *yat.Tensor, first, units int, direction *yat.Tensor) []float32 {
	return p.apply(byUnitProgram{first, units}, units, matrix, activations, direction).Values()
}

type byUnitProgram struct{ first, units int }

func (p byUnitProgram) Build(in *ops.Inputs) []*graph.Node {
	matrix, activations, direction := in.Operand(), in.Next(), in.Next()
	own := graph.SliceAxis(activations, 1, graph.AxisRange(p.first, p.first+matrix.Shape()[0]))
	return []*graph.Node{graph.ReduceSum(graph.Reshape(graph.Mul(own, matrix.Dots(direction)), p.units, -1), 1)}
}
