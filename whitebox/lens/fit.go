package lens

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/stream"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// The lens is fitted on fitRows sequences of fitLength tokens. Their first positions are attention sinks, and are
// left out.
const fitRows, fitLength, sinkLength = 48, 48, 4

// To save time and memory, the lens of a model over this width uses half the rows, and a sample of the slots.
const wide = 1024

func nameOf(site yat.Site) string { return fmt.Sprint(site.Kind, "-", site.Layer) }

// jacobian returns J [D, D] for the [yat.Residual] or the [yat.Middle] of a layer. Adding v there adds about J·v to the
// final stream.
func (f *Fit) jacobian(ctx context.Context, site yat.Site) (*yat.Tensor, error) {
	return f.part(ctx, nameOf(site), func() error { return f.solve(ctx, site.Kind) })
}

// means returns the mean stream after each layer, [layers, D].
func (f *Fit) means(ctx context.Context) (*yat.Tensor, error) {
	return f.part(ctx, "means", func() error { return f.solve(ctx, yat.Residual) })
}

// rows returns the sequences that the lens is fitted on.
func (f *Fit) rows(ctx context.Context) (rows []yat.Row, err error) {
	tokens, err := f.part(ctx, "tokens", func() error { return f.drawTokens(ctx) })
	if err != nil {
		return nil, err
	}
	for _, ids := range tokens.AllRows() {
		row := yat.Row{Tokens: make([]int32, len(ids))}
		for i, id := range ids {
			row.Tokens[i] = int32(id)
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// drawTokens keeps those sequences as a matrix.
func (f *Fit) drawTokens(ctx context.Context) error {
	count := fitRows
	if f.model.Config().Width > wide {
		count /= 2
	}
	rows, err := rowsOf(ctx, f.model, f.text, count, 0)
	if err != nil {
		return err
	}
	var tokens [][]float32
	for _, row := range rows {
		tokens = append(tokens, nn.IDs(row.Tokens).Values())
	}
	f.keep("tokens", yat.Matrix(tokens...))
	return nil
}

// solve computes and keeps the mean streams, and each layer's Jacobian from its residual. If kind is [yat.Middle], it
// also keeps those from the middles. A product of the layers' mean Jacobians stands in for the mean of the product.
func (f *Fit) solve(ctx context.Context, kind yat.SiteKind) error {
	if f.kept("tokens") == nil {
		if err := f.drawTokens(ctx); err != nil {
			return err
		}
	}
	rows, err := f.rows(ctx)
	if err != nil {
		return err
	}
	ofLayers, means, err := f.layerJacobians(ctx, rows, yat.Input)
	if err != nil {
		return err
	}
	made := map[string]*yat.Tensor{"means": nn.NewTensor(nn.Stacked(means...).Values(), len(means), means[0].Size())}
	// The layers' Jacobians are multiplied together from the last down.
	later := make([]*yat.Tensor, len(ofLayers))
	product, err := yat.ApplyOne(f.model, identityProgram{}, ofLayers[0])
	for layer := len(later) - 1; layer >= 0 && err == nil; layer-- {
		later[layer] = product
		made[nameOf(yat.Residual.At(layer))] = product
		product, err = yat.ApplyOne(f.model, chainProgram{}, product, ofLayers[layer])
		ofLayers[layer] = nil
	}
	if err == nil && kind == yat.Middle {
		err = f.addMiddles(ctx, rows, later, made)
	}
	if err != nil {
		return err
	}
	if !product.Finite() {
		return errors.New("the lens is not finite on this model; use --lens exact")
	}
	for name, t := range made {
		f.keep(name, t)
	}
	return nil
}

// addMiddles adds the Jacobian from the middle of each layer, given that of the layers after it.
func (f *Fit) addMiddles(ctx context.Context, rows []yat.Row, later []*yat.Tensor, made map[string]*yat.Tensor) error {
	ofFFNs, _, err := f.layerJacobians(ctx, rows, yat.Middle)
	for layer := 0; layer < len(later) && err == nil; layer++ {
		made[nameOf(yat.Middle.At(layer))], err = yat.ApplyOne(f.model, chainProgram{}, later[layer], ofFFNs[layer])
	}
	return err
}

// layerJacobians returns each layer's own mean Jacobian from a site, and its mean output. They are on the device.
func (f *Fit) layerJacobians(
	ctx context.Context, rows []yat.Row, from yat.SiteKind,
) (jacobians, means []*yat.Tensor, err error) {
	report := progress.Of(ctx, "fitting the lens")
	err = yat.MeanJacobians(ctx, f.model, rows, from, skipped(rows), func(jacobian, mean *yat.Tensor) {
		jacobians = append(jacobians, jacobian)
		means = append(means, mean)
		report(len(means), f.model.Config().Layers)
	})
	return jacobians, means, err
}

// An identityProgram gives the identity matrix of its input's size.
type identityProgram struct{}

func (identityProgram) Build(in *ops.Inputs) []*graph.Node {
	like := in.Next()
	return []*graph.Node{graph.DiagonalWithValue(graph.ConstAs(like, 1), like.Shape().Dim(0))}
}

// A chainProgram takes the Jacobian of the later layers, and the transpose of a layer's own. It gives their product.
type chainProgram struct{}

func (chainProgram) Build(in *ops.Inputs) []*graph.Node {
	return []*graph.Node{ops.Dots(in.Next(), in.Next())}
}

func skipped(rows []yat.Row) int { return min(sinkLength, len(rows[0].Tokens)/2) }

// rowsOf draws rows of one length evenly from a text. If the text is too short, the model generates the rest.
func rowsOf(ctx context.Context, model *yat.Model, text string, count int, seed uint64) (rows []yat.Row, err error) {
	tokens, err := model.Tokenizer().Encode(text)
	if err != nil {
		return nil, err
	}
	length := min(fitLength, model.Config().Context) - len(model.Start())
	available := len(tokens) / length
	var windows [][]int32
	for i := range min(available, count) {
		windows = append(windows, tokens[max(i, i*available/count)*length:][:length])
	}
	if len(windows) < count {
		report := progress.Of(ctx, "sampling text")
		sampled, err := stream.Sample(ctx, yat.Bare(model), count-len(windows), length, seed, report)
		if err != nil {
			return nil, err
		}
		windows = append(windows, sampled...)
	}
	for _, window := range windows {
		rows = append(rows, yat.Row{Tokens: slices.Concat(model.Start(), window)})
	}
	return rows, nil
}
