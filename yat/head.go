package yat

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/yat/nn"
)

// Logits reads residual vectors [N, D] out through the final norm and the
// unembedding, [N, V]. On [Model.Output] that is the model's prediction, and on
// an earlier layer it is the logit lens.
func (m *Model) Logits(ctx context.Context, residuals *Tensor) (*Tensor, error) {
	e, err := m.engine()
	if err != nil {
		return nil, err
	}
	return e.Logits(ctx, residuals)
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

// nextPass is the pass that predicts the token after each row.
func (m *Model) nextPass(rows []Row) Pass {
	rows = slices.Clone(rows)
	for i := range rows {
		rows[i].Tokens = m.Window(rows[i].Tokens)
	}
	return Pass{Rows: rows, Record: []Site{m.Output()}, LastOnly: true}
}

// Scores says how well each of a list of targets was predicted.
type Scores struct {
	Loss []float32 // −log p(target), in nats
	Top  []int32   // the likeliest token
}

// Score scores the targets of each row against the last positions of its
// recorded [Model.Output], one for each target. It never holds all the logits.
func (m *Model) Score(ctx context.Context, outputs []*Tensor, targets [][]int32) ([]Scores, error) {
	e, err := m.engine()
	if err := cmp.Or(err, bounds.Check("the number of lists of targets", len(targets), max(len(outputs), 1), len(outputs))); err != nil {
		return nil, err
	}
	var vectors [][]float32
	for i, output := range outputs {
		if shape := output.Shape(); len(shape) != 2 || shape[1] != m.config.Width {
			return nil, fmt.Errorf("an output has shape %v; it must be rows of width %d", shape, m.config.Width)
		}
		if err := cmp.Or(bounds.Check("the number of targets", len(targets[i]), 1, output.Rows()), m.weights.CheckTokens(targets[i])); err != nil {
			return nil, err
		}
		vectors = append(vectors, output.Slice(output.Rows()-len(targets[i]), output.Rows()).Values())
	}
	wanted := slices.Concat(targets...)
	loss, top, err := e.Score(ctx, nn.NewTensor(slices.Concat(vectors...), len(wanted), m.config.Width), wanted)
	if err != nil {
		return nil, err
	}
	scores := make([]Scores, len(targets))
	for i := range targets {
		n := len(targets[i])
		scores[i], loss, top = Scores{loss[:n:n], top[:n:n]}, loss[n:], top[n:]
	}
	return scores, nil
}
