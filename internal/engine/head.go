package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/gomlx/core/autodiff"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/nn"
)

// A headProgram reads the stream out as logits. Its inputs are the final norm, the
// unembedding and the stream.
type headProgram struct {
	norm   nn.Norm // with no tensors
	frozen bool
}

func (p headProgram) Build(inputs []*Node) []*Node {
	_, logits, _ := p.forward(inputs)
	return []*Node{logits}
}

func (p headProgram) forward(inputs []*Node) (x, logits *Node, rest queue) {
	var unembedding *nn.Tensor
	fields := append(p.norm.Fields(0), nn.Field{Tensor: &unembedding})
	f, in := nn.Forward{Nodes: nn.Bind(fields, inputs), Frozen: p.frozen}, queue(inputs[len(fields):])
	x = in.next()
	return x, f.Logits(p.norm, unembedding, Reshape(x, -1, x.Shape().Dim(-1))), in
}

// A scoreProgram also takes targets, and gives their losses and the likeliest tokens.
type scoreProgram struct{ headProgram }

func (p scoreProgram) Build(inputs []*Node) []*Node {
	_, logits, in := p.forward(inputs)
	return []*Node{ops.CrossEntropy(logits, in.next()), ConvertDType(ArgMax(logits, -1), dtypes.Float32)}
}

// A headBackwardProgram also takes a gradient at the logits, and gives it at the stream.
type headBackwardProgram struct{ headProgram }

func (p headBackwardProgram) Build(inputs []*Node) []*Node {
	x, logits, in := p.forward(inputs)
	return autodiff.Gradient(ReduceAllSum(Mul(logits, in.next())), x)
}

func (m Model) head(frozen bool) headProgram {
	return headProgram{nn.Norm{RMS: m.FinalNorm.RMS, Epsilon: m.FinalNorm.Epsilon}, frozen}
}

func (m Model) headCall(unembedding *nn.Tensor, u use) *call {
	c := &call{runtime: m.Runtime}
	c.weights(nn.Tensors(m.FinalNorm.Fields(0))...)
	u.table = true
	c.weight(unembedding, u)
	return c
}

// headShares returns calls that each read out a part of the vocabulary. XLA multiplies
// a few rows on one core, and one core can't read memory at its full speed.
func (m Model) headShares(u use) (calls []*call) {
	vocabulary, size := m.Unembedding.Rows(), shareSize(m.Unembedding.Rows())
	if !m.wide() || m.Device.Kind != backend.CPU {
		return []*call{m.headCall(m.Unembedding, u)}
	}
	known := m.plain(m.Unembedding)
	known.sliced.Do(func() { // XLA may copy them, so they are kept.
		for from := 0; from < vocabulary; from += size {
			known.slices = append(known.slices, m.Unembedding.Slice(from, min(from+size, vocabulary)))
		}
	})
	for _, slice := range known.slices {
		calls = append(calls, m.headCall(slice, use{}))
	}
	return calls
}

// sharedLogits returns the logits of the first rows of a stream, from [Model.headShares]. It reuses a buffer.
func (m Model) sharedLogits(ctx context.Context, shares []*call, x device.Array, rows int, buffer *[]float32) (*nn.Tensor, error) {
	vocabulary, height := m.Unembedding.Rows(), x.Shape()[0]
	if *buffer == nil {
		*buffer = make([]float32, height*vocabulary)
	}
	err := m.Device.Each(ctx, len(shares), func(i int) error {
		outputs, err := shares[i].run(m.head(false), x)
		if err != nil {
			return err
		}
		defer device.Release(outputs...)
		if len(shares) == 1 {
			return outputs[0].CopyTo(*buffer)
		}
		part, err := tensorOf(outputs[0])
		for row := 0; err == nil && row < rows; row++ {
			copy((*buffer)[row*vocabulary+i*shareSize(vocabulary):], part.Row(row))
		}
		return err
	})
	logits := nn.NewTensor((*buffer)[:rows*vocabulary], rows, vocabulary)
	return logits, cmp.Or(err, checkOutput(logits))
}

func shareSize(vocabulary int) int {
	const mostShares, aligned = 8, 16
	shares := min(cores(), mostShares)
	return (vocabulary + shares*aligned - 1) / (shares * aligned) * aligned
}

var cores = sync.OnceValue(func() int { return runtime.GOMAXPROCS(0) })

// runHead runs a head's program on streams [N, D], a few rows at a time, and returns
// its outputs for all N, of the given widths. More, unless nil, uploads the
// program's further input for some rows, padded to a height.
func (m Model) runHead(ctx context.Context, p device.Program, streams *nn.Tensor, more func(from, to, height int) device.Array, widths ...int) ([]*nn.Tensor, error) {
	const mostLogits, mostRows = 8 << 20, 2048
	if shape := streams.Shape(); len(shape) != 2 || shape[0] == 0 || shape[1] != m.Config.Width {
		return nil, fmt.Errorf("the residuals have shape %v; they must be rows of width %d", shape, m.Config.Width)
	}
	rows := streams.Rows()
	var results []*nn.Tensor
	for _, width := range widths {
		results = append(results, nn.NewTensor(memory.Make[float32](rows*width), rows, width))
	}
	height := padded(rows, 2)
	if rows > 1 && m.Unembedding.Size() < 1<<20 { // Compiling costs more than any rows of so small a head.
		height = padded(max(rows, 128), 1)
	}
	height = min(height, padded(mostLogits/m.Tokens.Rows(), 1), mostRows)
	return results, m.Device.Each(ctx, (rows+height-1)/height, func(i int) error {
		from, to, c := i*height, min((i+1)*height, rows), m.headCall(m.Unembedding, m.passUse())
		defer c.release()
		if c.own(m.someRows(streams, from, to, height)); more != nil {
			c.own(more(from, to, height))
		}
		outputs, err := download(c.run(p))
		if err != nil {
			return err
		}
		for i, output := range outputs {
			copy(results[i].Slice(from, to).Values(), output.Values())
		}
		return checkOutput(results[0].Slice(from, to))
	})
}

func (m Model) someRows(matrix *nn.Tensor, from, to, height int) device.Array {
	width := matrix.Shape()[1]
	return m.Device.Share(padTo(matrix.Slice(from, to).Values(), height*width), height, width)
}

func padTo[T any](values []T, size int) []T {
	return append(values[:len(values):len(values)], make([]T, size-len(values))...)
}

func checkOutput(t *nn.Tensor) error {
	if !t.Finite() {
		return errors.New("the model's output is not finite; an edit or a weight is too large")
	}
	return nil
}

// Logits reads streams [N, D] out through the final norm and the unembedding, [N, V].
func (m Model) Logits(ctx context.Context, streams *nn.Tensor) (*nn.Tensor, error) {
	outputs, err := m.runHead(ctx, m.head(false), streams, nil, m.Tokens.Rows())
	if err != nil {
		return nil, err
	}
	return outputs[0], nil
}

// Score returns, for streams [N, D], the loss of each one's target and its likeliest token.
func (m Model) Score(ctx context.Context, streams *nn.Tensor, targets []int32) (loss []float32, top []int32, err error) {
	outputs, err := m.runHead(ctx, scoreProgram{m.head(false)}, streams, func(from, to, height int) device.Array {
		return device.Upload(m.Device, padTo(targets[from:to], height), height)
	}, 1, 1)
	if err != nil {
		return nil, nil, err
	}
	for _, id := range outputs[1].Values() {
		top = append(top, int32(id))
	}
	return outputs[0].Values(), top, nil
}
