package yat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

// Rows returns an unedited row for each sequence.
func Rows(sequences ...[]int32) []Row {
	rows := make([]Row, len(sequences))
	for i, tokens := range sequences {
		rows[i].Tokens = tokens
	}
	return rows
}

// Measure runs an experiment, and returns a tensor for each of its readouts. Every other way of running a model on
// given tokens is a client of this one.
func (m *Model) Measure(ctx context.Context, e Experiment) ([]*Tensor, error) {
	read := make([]Site, len(e.Readouts))
	for i, readout := range e.Readouts {
		read[i] = readout.Site
	}
	d := m.dispatcher(e.Rows, read)
	if d.runs != m { // The triggers read the rows, so those must be sound.
		if err := m.weights.CheckExperiment(e); err != nil {
			return nil, err
		}
	}
	rows, _, err := d.start(ctx, e.Rows, e.From)
	if err != nil {
		return nil, err
	}
	e.Rows = rows
	runner, err := d.runs.engine()
	if err != nil {
		return nil, err
	}
	return runner.Measure(ctx, e)
}

// MeasureOne is [Model.Measure] for one readout of some rows.
func (m *Model) MeasureOne(ctx context.Context, rows []Row, readout Readout) (*Tensor, error) {
	results, err := m.Measure(ctx, Experiment{Rows: rows, Readouts: []Readout{readout}})
	if err != nil {
		return nil, err
	}
	return results[0], nil
}

// Reduce is a readout of vectors [N, width] that an earlier run recorded, or of any others.
func (m *Model) Reduce(ctx context.Context, vectors *Tensor, of nn.Quantity, reduce *nn.Reduction) (*Tensor, error) {
	runner, err := m.engine()
	if err != nil {
		return nil, err
	}
	return runner.Reduce(ctx, vectors, Readout{Of: of, Reduce: reduce})
}

// Run runs a pass. It works through any number of rows in batches, but holds all that it records.
func (m *Model) Run(ctx context.Context, pass Pass) (Recording, error) {
	results, err := m.Measure(ctx, pass.Experiment(nn.Activations))
	if err != nil {
		return nil, err
	}
	return pass.Recording(results), nil
}

// PastSites lists what a pass must record, from a layer on, to give a [Past].
func (m *Model) PastSites(from int) []Site { return m.weights.PastSites(from) }

// Gradients runs a pass, and differentiates a metric with respect to each site that it records. Because the metric
// runs on the host, the rows run twice: once for its input, and once to take its gradient back.
func Gradients(ctx context.Context, m *Model, back nn.Backward) (*nn.Derivatives, error) {
	if back.Metric == nil || back.LastOnly || len(back.Places) == 0 {
		return nil, errors.New("a backward pass needs a metric and its places, and records every position")
	}
	metric := Readout{Site: m.Output(), Of: nn.Logits}
	if back.At != (Site{}) {
		metric = Readout{Site: back.At}
	}
	for _, place := range back.Places {
		metric.At = append(metric.At, Span{Row: place.Row, From: place.Position, To: place.Position + 1})
	}
	forward := back.Experiment(nn.Activations)
	forward.Readouts = append(forward.Readouts, metric)
	values, err := m.Measure(ctx, forward)
	if err != nil {
		return nil, err
	}

	input := values[len(back.Record)]
	gradient := back.Metric(input)
	if gradient == nil || !slices.Equal(gradient.Shape(), input.Shape()) || !gradient.Finite() {
		return nil, fmt.Errorf("the metric's gradient must be finite, and have the shape %v", input.Shape())
	}
	metric.At, gradient = summedByPlace(metric.At, gradient)
	metric.Reduce = nn.Along(gradient)
	metric.Metric = true
	backward := back.Experiment(nn.Gradients)
	backward.Readouts = append(backward.Readouts, metric)
	backward.Relevance = back.Relevance
	gradients, err := m.Measure(ctx, backward)
	if err != nil {
		return nil, err
	}
	return &nn.Derivatives{Values: back.Recording(values), Gradients: back.Recording(gradients)}, nil
}

// summedByPlace adds up the vectors of any place that is listed more than once.
func summedByPlace(places []Span, vectors *Tensor) (distinct []Span, sums *Tensor) {
	var rows [][]float32
	known := map[Span]int{}
	for i, place := range places {
		if at, ok := known[place]; ok {
			rows[at] = vec.Plus(rows[at], vectors.Row(i))
			continue
		}
		known[place] = len(rows)
		distinct = append(distinct, place)
		rows = append(rows, vectors.Row(i))
	}
	if len(distinct) == len(places) {
		return places, vectors
	}
	return distinct, Matrix(rows...)
}

// Logits reads residual vectors [N, D] out through the final norm and the unembedding, [N, V]. On [Model.Output] that
// is the model's prediction, and on an earlier layer it is the logit lens.
func (m *Model) Logits(ctx context.Context, residuals *Tensor) (*Tensor, error) {
	return m.Reduce(ctx, residuals, nn.Logits, nil)
}

// NextLogits returns the logits [B, V] of the token after each row. A row longer than the context is cut to
// [Model.Window].
func (m *Model) NextLogits(ctx context.Context, rows ...Row) (*Tensor, error) {
	return m.Next(ctx, rows, nil)
}

// Next is [Model.NextLogits], reduced on the device.
func (m *Model) Next(ctx context.Context, rows []Row, reduce *nn.Reduction) (*Tensor, error) {
	rows = slices.Clone(rows)
	for i := range rows {
		rows[i].Tokens = m.Window(rows[i].Tokens)
	}
	return m.MeasureOne(ctx, rows, Readout{Site: m.Output(), Of: nn.Logits, At: nn.LastOf(rows), Reduce: reduce})
}

// Scores says how well each of a list of targets was predicted.
type Scores struct {
	Loss []float32 // −log p(target), in nats
	Top  []int32   // the likeliest token
}

// LossOf returns the readout of the loss of each row's targets, which follow its last positions, one for each target.
func (m *Model) LossOf(rows []Row, targets [][]int32) Readout {
	at := nn.LastOf(rows)
	for i := range at {
		at[i].From = at[i].To - len(targets[i])
	}
	return Readout{Site: m.Output(), Of: nn.Logits, At: at, Reduce: nn.Loss(slices.Concat(targets...))}
}

// ByRow cuts a number for each target into a list for each row.
func ByRow[T any](numbers []T, targets [][]int32) [][]T {
	lists := make([][]T, len(targets))
	for i := range lists {
		lists[i] = slices.Clip(numbers[:len(targets[i])])
		numbers = numbers[len(targets[i]):]
	}
	return lists
}

// Score scores the targets of each row against the last positions of its recorded [Model.Output], one for each target.
func (m *Model) Score(ctx context.Context, outputs []*Tensor, targets [][]int32) ([]Scores, error) {
	const what = "the number of lists of targets"
	if err := bounds.Check(what, len(targets), max(len(outputs), 1), len(outputs)); err != nil {
		return nil, err
	}
	vectors := make([]*Tensor, len(outputs))
	for i, output := range outputs {
		if shape := output.Shape(); len(shape) != 2 || shape[1] != m.config.Width {
			return nil, fmt.Errorf("an output has shape %v; it must be rows of width %d", shape, m.config.Width)
		}
		count := len(targets[i])
		err := cmp.Or(bounds.Check("the number of targets", count, 1, output.Rows()), m.weights.CheckTokens(targets[i]))
		if err != nil {
			return nil, err
		}
		vectors[i] = output.Slice(output.Rows()-count, output.Rows())
	}
	lossAndTop := nn.Beside(nn.Loss(slices.Concat(targets...)), nn.Likeliest(m.Vocabulary()))
	result, err := m.Reduce(ctx, nn.Stacked(vectors...), nn.Logits, lossAndTop)
	if err != nil {
		return nil, err
	}
	scores, tops := make([]Scores, len(targets)), ByRow(result.Column(1), targets)
	for i, loss := range ByRow(result.Column(0), targets) {
		scores[i].Loss = loss
		for _, id := range tops[i] {
			scores[i].Top = append(scores[i].Top, int32(id))
		}
	}
	return scores, nil
}

// Predict returns the likeliest token after a row.
func (m *Model) Predict(ctx context.Context, row Row) (int32, error) {
	best, err := m.Next(ctx, []Row{row}, nn.Likeliest(m.tokenizer.Size()))
	if err != nil {
		return 0, err
	}
	return int32(best.Values()[0]), nil
}
