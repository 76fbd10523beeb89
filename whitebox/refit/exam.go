package refit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Report is how well something stands in for an FFN on held-out text.
type Report struct {
	// Unexplained is its squared error, over the variance of the FFN's output about its mean.
	Unexplained float64 `json:"unexplained"`
	// Divergence is the mean KL divergence of the prediction with it from the model's own, in nats.
	Divergence float64 `json:"divergence"`
	// Active is how many of its slots fire on a token, on average, and Unused the share that never did.
	Active float64 `json:"active"`
	Unused float64 `json:"unused"`
}

func (r Report) String() string {
	return fmt.Sprintf("unexplained %.3f, divergence %.4f, %.1f active, %.1f%% unused",
		r.Unexplained, r.Divergence, r.Active, 100*r.Unused)
}

// An Exam compares stand-ins for a model's FFNs with the real ones, on windows of text. The model's sink keeps
// its real FFNs: its vectors are unlike all others and far longer, and attention fails without them.
type Exam struct {
	model   *yat.Model
	windows [][]int32
	// rows hold the residual stream that enters layer number from. Layers are mostly examined in order,
	// so the next one starts from this stream.
	rows []yat.Row
	from int
	// The real FFN outputs at the sink, and the real final stream of the windows that are run to the end.
	sinks, final yat.Recording
}

const (
	// predictedWindows bounds the windows whose predictions are compared, since each needs a run of every later layer.
	predictedWindows = 16
	examinedAtOnce   = 8
)

// NewExam takes windows of [yat.Model.TextWindow] tokens or fewer. It holds a vector for each token.
func NewExam(ctx context.Context, model *yat.Model, windows [][]int32) (_ *Exam, err error) {
	tooShort := func(window []int32) bool { return len(window) < sunk(model)+2 }
	if len(windows) == 0 || slices.ContainsFunc(windows, tooShort) {
		return nil, errors.New("there is too little text to measure on; " +
			"give one window or more, each of three tokens or more")
	}
	e := &Exam{model: model, windows: windows, rows: rowsOf(model, windows)}
	start := model.Start()
	predicted := e.rows[:min(predictedWindows, len(windows))]
	e.final, err = model.Run(ctx, yat.Pass{Rows: predicted, Record: []yat.Site{model.Output()}})
	if err != nil || model.Sink() == 0 {
		return e, err
	}
	var sinks [][]int32
	for _, window := range windows {
		sinks = append(sinks, slices.Concat(start, window[:sunk(model)]))
	}
	outputs := yat.Sites(vec.Range(model.Config().Layers), yat.FFNOutput)
	e.sinks, err = model.Run(ctx, yat.Pass{Rows: yat.Rows(sinks...), Record: outputs})
	return e, err
}

// advance brings the rows to a layer.
func (e *Exam) advance(ctx context.Context, layer int) error {
	if layer < e.from {
		e.rows = rowsOf(e.model, e.windows)
		e.from = 0
	}
	if layer == e.from {
		return nil
	}
	site := yat.Residual.At(layer - 1)
	recorded, err := e.model.Run(ctx, yat.Pass{Rows: e.rows, From: e.from, Record: []yat.Site{site}})
	for i, stream := range recorded[site] {
		e.rows[i].Input = stream
		e.from = layer
	}
	return err
}

// sparing returns a row with the real outputs of some layers' FFNs at its sink.
func (e *Exam) sparing(row yat.Row, window int, layers ...int) yat.Row {
	for _, site := range yat.Sites(layers, yat.FFNOutput) {
		for position := range e.model.Sink() {
			row.Edits = append(slices.Clip(row.Edits), yat.Replace(site, position, e.sinks[site][window].Row(position)))
		}
	}
	return row
}

// Measure examines a layer of the model with a stand-in in its place, as [Refit.Substitute] and [sae.Substitute]
// give it. It counts the slots of the layer's last memory.
func (e *Exam) Measure(ctx context.Context, replaced *yat.Model, layer int) (Report, error) {
	return e.measure(ctx, replaced, layer, nil)
}

// Strongest examines the layer's own FFN with only the k slots that write most at each token.
func (e *Exam) Strongest(ctx context.Context, layer, k int) (Report, error) {
	if err := cmp.Or(e.model.CheckLayer(layer), bounds.Check("k", k, 1, e.model.Config().Slots)); err != nil {
		return Report{}, err
	}
	var lengths []float32
	for _, value := range e.model.Weights().Blocks[layer].Memories[0].Values.AllRows() {
		lengths = append(lengths, float32(vec.Norm(value)))
	}
	return e.measure(ctx, e.model, layer, func(activations []float32) []float32 {
		writes := vec.Times(lengths, activations)
		kept := make([]float32, len(activations))
		for _, slot := range vec.Top(vec.Times(writes, writes), k) {
			kept[slot] = activations[slot]
		}
		return kept
	})
}

// measure compares a layer of replaced with the model's own. If thin is not nil, replaced runs
// with the model's own activations, passed through thin.
func (e *Exam) measure(
	ctx context.Context, replaced *yat.Model, layer int, thin func([]float32) []float32,
) (r Report, err error) {
	if err := cmp.Or(e.model.CheckLayer(layer), replaced.CheckLayer(layer)); err != nil {
		return r, err
	}
	if err := e.advance(ctx, layer); err != nil {
		return r, err
	}
	memories := replaced.Weights().Blocks[layer].Located()
	last := memories[len(memories)-1]
	output, slots := yat.FFNOutput.At(layer), yat.Slots.At(layer)
	var fit vec.Misfit
	fired := make([]bool, last.Slots())
	predicted := 0
	report := progress.Of(ctx, fmt.Sprintf("layer %d: measuring", layer))
	for first := 0; first < len(e.rows); first += examinedAtOnce {
		rows := slices.Clone(e.rows[first:min(first+examinedAtOnce, len(e.rows))])
		pass := yat.Pass{Rows: rows, From: layer, Record: []yat.Site{output, slots}}
		own, err := e.model.Run(ctx, pass)
		if err != nil {
			return r, err
		}
		for i, row := range pass.Rows {
			pass.Rows[i] = e.sparing(row, first+i, layer)
			for position := e.model.Sink(); thin != nil && position < len(row.Tokens); position++ {
				thinned := thin(own[slots][i].Row(position))
				pass.Rows[i].Edits = append(pass.Rows[i].Edits, yat.Replace(slots, position, thinned))
			}
		}
		if first < predictedWindows {
			pass.Record = append(pass.Record, e.model.Output())
		}
		got, err := replaced.Run(ctx, pass)
		if err != nil {
			return r, err
		}
		for i, row := range pass.Rows {
			for position := e.model.Sink(); position < len(row.Tokens); position++ {
				fit.Add(own[output][i].Row(position), got[output][i].Row(position))
				for slot, activation := range got[slots][i].Row(position)[last.First:] {
					if activation != 0 {
						fired[slot] = true
						r.Active++
					}
				}
			}
		}
		for i, stream := range got[e.model.Output()] {
			sum, err := e.divergence(ctx, e.final[e.model.Output()][first+i], stream)
			if err != nil {
				return r, err
			}
			r.Divergence += sum
			predicted += stream.Rows() - e.model.Sink()
		}
		report(first+len(pass.Rows), len(e.rows))
	}
	return Report{
		Unexplained: fit.Unexplained(),
		Divergence:  r.Divergence / float64(predicted),
		Active:      r.Active / float64(fit.Count),
		Unused:      vec.Share(false, fired),
	}, nil
}

// divergence sums the KL divergence over a row's positions. The sink adds nothing to the sum.
func (e *Exam) divergence(ctx context.Context, own, got *yat.Tensor) (float64, error) {
	p, err := e.model.Logits(ctx, own)
	q, gotErr := e.model.Logits(ctx, got)
	if err := cmp.Or(err, gotErr); err != nil {
		return 0, err
	}
	out, err := yat.Compute(e.model, "refit divergence", func(in []*Node) []*Node {
		p, q := LogSoftmax(in[0], -1), LogSoftmax(in[1], -1)
		return []*Node{ReduceSum(Mul(Exp(p), Sub(p, q)), -1)}
	}, p, q)
	if err != nil {
		return 0, err
	}
	return math.Max(vec.Sum(out[0].Values()), 0), nil
}

// linear is [Unexplained] in a layer, which must be the last that was measured.
func (e *Exam) linear(ctx context.Context, runtime *yat.Runtime, layer int, m yat.Memory) (float64, error) {
	sites := yat.Sites([]int{layer}, yat.FFNInput, yat.FFNOutput)
	own, err := e.model.Run(ctx, yat.Pass{Rows: e.rows, From: e.from, Record: sites})
	if err != nil {
		return 0, err
	}
	var sides [2][][]float32
	for i, site := range sites {
		for _, row := range own[site] {
			sides[i] = append(sides[i], row.AllRows()[e.model.Sink():]...)
		}
	}
	return Unexplained(runtime, m, yat.Matrix(sides[0]...), yat.Matrix(sides[1]...))
}

// Unexplained is [Report].Unexplained for a memory that [Fit] gave, on any rows of inputs and outputs.
func Unexplained(runtime *yat.Runtime, m yat.Memory, inputs, outputs *yat.Tensor) (float64, error) {
	absent := func(t *yat.Tensor) bool { return t == nil || t.Size() == 0 }
	tensors := slices.DeleteFunc([]*yat.Tensor{m.Keys, m.KeyBias, m.Values, m.Skip, m.Bias, m.Centre}, absent)
	type program struct {
		kind yat.Kind
		k    int
	}
	out, err := runtime.Compute(program{m.Kind, m.K}, func(in []*Node) []*Node {
		nodes := map[*yat.Tensor]*Node{}
		x := in[len(tensors)]
		for i, tensor := range tensors {
			nodes[tensor] = in[i]
		}
		if m.Centre != nil {
			x = Sub(x, InsertAxes(nodes[m.Centre], 0))
		}
		return []*Node{output(m, nodes, x)}
	}, append(tensors, inputs)...)
	var fit vec.Misfit
	for i := 0; err == nil && i < outputs.Rows(); i++ {
		fit.Add(outputs.Row(i), out[0].Row(i))
	}
	return fit.Unexplained(), err
}

// output applies a memory to inputs that are already centred. The memory may have no keys.
func output(m yat.Memory, nodes map[*yat.Tensor]*Node, x *Node) *Node {
	y := ops.Affine(x, nodes[m.Skip], nodes[m.Bias])
	m.Centre = nil
	if m.Keys == nil {
		return y
	}
	forward := nn.Forward{Inputs: map[*yat.Tensor]ops.Operand{}, Visit: nn.Unvisited}
	for tensor, node := range nodes {
		forward.Inputs[tensor] = ops.Plain(node)
	}
	return Add(y, ops.Product(forward.Activate(m.Store, x, 0), nodes[m.Values]))
}

// Losses returns the model's own mean loss, and that of one with stand-ins in any number of layers.
func (e *Exam) Losses(ctx context.Context, replaced *yat.Model) (own, theirs float64, err error) {
	output := e.model.Output()
	rows := rowsOf(e.model, e.windows[:len(e.final[output])])
	targets := [][]int32{}
	for i, row := range rows {
		rows[i] = e.sparing(row, i, vec.Range(e.model.Config().Layers)...)
		targets = append(targets, row.Tokens[e.model.Sink()+1:])
	}
	got, err := replaced.Run(ctx, yat.Pass{Rows: rows, Record: []yat.Site{output}})
	if err != nil {
		return 0, 0, err
	}
	mean := func(streams []*yat.Tensor) (float64, error) {
		var predicting []*yat.Tensor
		for _, stream := range streams {
			predicting = append(predicting, stream.Slice(0, stream.Rows()-1))
		}
		scores, err := e.model.Score(ctx, predicting, targets)
		var losses []float32
		for _, score := range scores {
			losses = append(losses, score.Loss...)
		}
		return vec.Mean(losses), err
	}
	own, ownErr := mean(e.final[output])
	theirs, err = mean(got[output])
	return own, theirs, cmp.Or(ownErr, err)
}
