package engine

import (
	"context"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/yat/nn"
)

// A slopeProgram is [nn.Forward.Slope]. Its inputs are a layer's weights and the stream.
type slopeProgram struct {
	nn.Layout
	from    nn.SiteKind
	skipped int
}

func (p slopeProgram) Build(inputs []*graph.Node) []*graph.Node {
	block, f, rest := p.Bind(inputs)
	output, slope, mean := f.Slope(block, rest[0], p.from, p.skipped)
	return []*graph.Node{output, slope, mean}
}

// Slopes runs rows of one length as one batch, and visits each layer's mean slope and mean output.
func (m Model) Slopes(ctx context.Context, rows []nn.Row, from nn.SiteKind, skipped int, visit func(slope, mean *nn.Tensor)) error {
	if err := m.CheckPass(nn.Pass{Rows: rows, Record: []nn.Site{from.At(0)}}); err != nil {
		return err
	}
	x := (&batch{Model: m, rows: rows, height: len(rows), length: len(rows[0].Tokens)}).embed()
	defer func() { device.Release(x) }()
	for _, block := range m.Blocks {
		if err := ctx.Err(); err != nil {
			return err
		}
		c := &call{runtime: m.Runtime}
		c.weights(nn.Tensors(block.Fields(m.Config))...)
		outputs, err := c.run(slopeProgram{block.Layout(m.Config), from, skipped}, x)
		if err != nil {
			return err
		}
		device.Release(x)
		x = outputs[0]
		results, err := download(outputs[1:], nil)
		if err != nil {
			return err
		}
		visit(results[0], results[1])
	}
	return nil
}
