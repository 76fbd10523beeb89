package yat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/ops"
)

// Logits reads residual vectors [N, D] out through the final LayerNorm and the
// unembedding, [N, V]. On [Model.Output] that is the model's prediction, and on
// an earlier layer it is the logit lens.
func (m *Model) Logits(ctx context.Context, residuals *Tensor) (_ *Tensor, err error) {
	defer device.Catch(&err)
	m.checkResiduals(residuals)
	logits := Filled(0, residuals.Rows(), m.tokenizer.Size())
	m.eachHead(ctx, "logits", residuals, func(h headProgram) {
		part := h.take(func(f *forward) []*Node { return []*Node{f.logits(m.weights, h.x())} })[0]
		copy(logits.Slice(h.from, h.to).values, part.values)
	})
	device.Check(checkOutput(logits.values))
	return logits, nil
}

// NextLogits returns the logits [B, V] of the token after each row. A row longer
// than the context is cut to [Model.Window].
func (m *Model) NextLogits(ctx context.Context, rows ...Row) (*Tensor, error) {
	recording, err := m.Run(ctx, m.nextPass(rows))
	if err != nil {
		return nil, err
	}
	return m.Logits(ctx, recording.Last(m.Output()))
}

// Scores says how well each of a list of targets was predicted.
type Scores struct {
	Loss []float32 // −log p(target), in nats
	Top  []int32   // the likeliest token
}

// Score scores the targets of each row against the last positions of its
// recorded [Model.Output], one for each target. It never holds all the logits.
func (m *Model) Score(ctx context.Context, outputs []*Tensor, targets [][]int32) (_ []Scores, err error) {
	defer device.Catch(&err)
	device.Check(checkRange("the number of lists of targets", len(targets), max(len(outputs), 1), len(outputs)))
	var vectors [][]float32
	for i, output := range outputs {
		m.checkResiduals(output)
		device.Check(cmp.Or(checkRange("the number of targets", len(targets[i]), 1, output.Rows()), m.checkTokens(targets[i])))
		vectors = append(vectors, output.Slice(output.Rows()-len(targets[i]), output.Rows()).values)
	}
	wanted := slices.Concat(targets...)
	all := Scores{make([]float32, len(wanted)), make([]int32, len(wanted))}
	m.eachHead(ctx, "score", NewTensor(slices.Concat(vectors...), len(wanted), m.config.Width), func(h headProgram) {
		ids := h.ints(padTo(wanted[h.from:h.to], h.height), h.height)
		outputs := h.take(func(f *forward) []*Node {
			logits := f.logits(m.weights, h.x())
			return []*Node{ops.CrossEntropy(logits, ids()), ConvertDType(ArgMax(logits, -1), dtypes.Float32)}
		})
		for i := range h.to - h.from {
			all.Loss[h.from+i], all.Top[h.from+i] = outputs[0].values[i], int32(outputs[1].values[i])
		}
	})
	device.Check(checkOutput(all.Loss))
	scores := make([]Scores, len(targets))
	for i := range targets {
		n := len(targets[i])
		scores[i], all = Scores{all.Loss[:n:n], all.Top[:n:n]}, Scores{all.Loss[n:], all.Top[n:]}
	}
	return scores, nil
}

// ScoreAnswers runs rows from a layer, and scores each row's answer as [Model.Score]
// does. So a row ends with all of its answer but the last token.
func (m *Model) ScoreAnswers(ctx context.Context, rows []Row, from int, answers [][]int32) ([]Scores, error) {
	single := !slices.ContainsFunc(answers, func(answer []int32) bool { return len(answer) != 1 })
	recording, err := m.Run(ctx, Pass{Rows: rows, From: from, Record: []Site{m.Output()}, LastOnly: single})
	if err != nil {
		return nil, err
	}
	return m.Score(ctx, recording[m.Output()], answers)
}

func (m *Model) checkResiduals(residuals *Tensor) {
	if len(residuals.shape) != 2 || residuals.Rows() == 0 || residuals.shape[1] != m.config.Width {
		panic(fmt.Errorf("the residuals have shape %v; they must be rows of width %d", residuals.shape, m.config.Width))
	}
}

func checkOutput(values []float32) error {
	if !allFinite(values) {
		return errors.New("the model's output is not finite; an edit or a weight is too large")
	}
	return nil
}

// A headProgram reads out the residuals from one index up to another.
type headProgram struct {
	*program
	x                input // [height, D]
	from, to, height int
}

func (m *Model) eachHead(ctx context.Context, name string, residuals *Tensor, work func(headProgram)) {
	const mostLogits, mostRows = 8 << 20, 2048
	r, rows := device.Must(m.Runtime()), residuals.Rows()
	height := min(padded(rows, 2), padded(mostLogits/m.tokenizer.Size(), 1), mostRows)
	r.device.Each(ctx, (rows+height-1)/height, func(i int) {
		h := headProgram{program: m.newProgram(r, name), from: i * height, to: min((i+1)*height, rows), height: height}
		h.bind(m.weights.FinalNorm.Gain, m.weights.FinalNorm.Bias, m.weights.Unembedding)
		h.x = h.floats(padTo(residuals.Slice(h.from, h.to).values, height*m.config.Width), height, m.config.Width)
		work(h)
	})
}

func padTo[T any](values []T, size int) []T {
	return append(values[:len(values):len(values)], make([]T, size-len(values))...)
}
