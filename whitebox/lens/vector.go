package lens

import (
	"context"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Vector is an addition to the stream, after a layer or in its middle. It names a row of a matrix, so a slot's value
// is read where the model's weights are.
type Vector struct {
	origin
	row      int
	negative bool
}

// An origin is a matrix whose rows pass through a norm on their way to a site.
type origin struct {
	site   yat.Site
	matrix *yat.Tensor
	norm   nn.Norm
}

// ValueOf returns what a slot of a layer's block adds to the stream, up to a positive factor.
func ValueOf(block nn.Block, layer, slot int) Vector {
	m, index := block.Locate(slot)
	kind := yat.Residual
	if m.Writes.Order() <= yat.Middle.Order() {
		kind = yat.Middle
	}
	return Vector{origin: origin{kind.At(layer), m.Values, block.NormAfter(m.Writes)}, row: index}
}

func valuesOf(block nn.Block, layer int, slots []int) (vectors []Vector) {
	for _, slot := range slots {
		vectors = append(vectors, ValueOf(block, layer, slot))
	}
	return vectors
}

// AddedAfter returns the rows of a matrix [N, D] as additions to the stream after a layer.
func AddedAfter(layer int, matrix *yat.Tensor) []Vector {
	vectors := make([]Vector, matrix.Rows())
	for row := range vectors {
		vectors[row] = Vector{origin: origin{yat.Residual.At(layer), matrix, nn.Norm{OnlyScales: true}}, row: row}
	}
	return vectors
}

// Negative returns the vector with the other sign.
func (v Vector) Negative() Vector {
	v.negative = !v.negative
	return v
}

// heights are the counts that vectors are padded to, because each is a shape to compile.
var heights = []int{16, 64, 160, 320}

// finals returns what some vectors add to the final stream, as a matrix on the device that is padded with zeros.
// Through [Jacobian] the vectors are first brought to unit length.
func (l Lens) finals(ctx context.Context, model *yat.Model, vectors []Vector) (*yat.Tensor, error) {
	if l == Jacobian {
		return finalsThrough(ctx, model, fitOf(model), vectors)
	}
	return finalsThrough(ctx, model, nil, vectors)
}

// finalsThrough is [Lens.finals] through a fit, or by the direct path if that is nil.
func finalsThrough(ctx context.Context, model *yat.Model, f *Fit, vectors []Vector) (*yat.Tensor, error) {
	var origins []origin
	entries := map[origin][]float32{}
	for i, v := range vectors {
		if entries[v.origin] == nil {
			origins = append(origins, v.origin)
		}
		sign := float32(1)
		if v.negative {
			sign = -1
		}
		entries[v.origin] = append(entries[v.origin], float32(i), float32(v.row), sign)
	}

	p := finalsProgram{height: vec.RoundUp(len(vectors), heights), fitted: f != nil, rms: model.Config().RMSNorm}
	var finals []*yat.Tensor
	for _, o := range origins {
		table := yat.Filled(0, vec.RoundUp(len(entries[o])/3, heights), 3)
		copy(table.Values(), entries[o])
		p.norm = o.norm.Bare()
		inputs := append(nn.Tensors(o.norm.Fields(0)), o.matrix, table)
		if f != nil {
			jacobian, err := f.jacobian(ctx, o.site)
			if err != nil {
				return nil, err
			}
			means, err := f.means(ctx)
			if err != nil {
				return nil, err
			}
			inputs = append(inputs, jacobian, means)
		}
		var err error
		if finals, err = yat.Apply(model, p, append(inputs, finals...)...); err != nil {
			return nil, err
		}
	}
	return finals[0], nil
}

// A finalsProgram takes an origin's norm and matrix, and a table with each vector's place in the output, its row and
// its sign. If it is fitted, it then takes the Jacobian and the layers' means. Last comes any output for the earlier
// origins.
type finalsProgram struct {
	norm   nn.Norm
	height int
	// rms says that the final norm is an RMSNorm.
	fitted, rms bool
}

func (p finalsProgram) Build(in *ops.Inputs) []*graph.Node {
	throughNorm, matrix, columns := bindNorm(p.norm, in), in.Operand(), graph.Split(in.Next(), 1, 3)
	places, rows := graph.ConvertDType(columns[0], dtypes.Int32), graph.ConvertDType(columns[1], dtypes.Int32)
	vectors := graph.Mul(throughNorm(matrix.Rows(graph.Reshape(rows, -1))), columns[2])
	if p.fitted {
		vectors = across(ops.Dots(unitRows(vectors), in.Next()), lastRow(in.Next()), p.rms)
	}
	finals := graph.BroadcastToDims(graph.ScalarZero(vectors.Graph(), dtypes.Float32), p.height, vectors.Shape().Dim(1))
	if len(*in) > 0 {
		finals = in.Next()
	}
	return []*graph.Node{graph.ScatterSum(finals, places, vectors, false, false)}
}

// unitRows scales each row to unit length, unless it is zero.
func unitRows(x *graph.Node) *graph.Node {
	return graph.Mul(x, graph.Rsqrt(graph.MaxScalar(graph.ReduceAndKeep(graph.Square(x), graph.ReduceSum, -1), 1e-30)))
}

// across removes from vectors their part along the mean final stream [1, D], which only rescales every logit.
// Unless the final norm is an RMSNorm, it sees that mean centred.
func across(vectors, mean *graph.Node, rms bool) *graph.Node {
	if !rms {
		mean = graph.Sub(mean, graph.ReduceAllMean(mean))
	}
	mean = unitRows(mean)
	return graph.Sub(vectors, graph.Mul(ops.Dots(vectors, mean), mean))
}
