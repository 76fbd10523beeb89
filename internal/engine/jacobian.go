package engine

import (
	"context"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat/nn"
)

// A jacobianProgram is [nn.Forward.MeanJacobian]. Its inputs are a layer's weights and the stream.
type jacobianProgram struct {
	nn.Layout
	from    nn.SiteKind
	skipped int
}

func (p jacobianProgram) Build(in *ops.Inputs) []*graph.Node {
	block, f := p.Bind(in)
	output, jacobian, mean := f.MeanJacobian(block, in.Next(), p.from, p.skipped)
	return []*graph.Node{output, jacobian, mean}
}

// MeanJacobians runs rows of one length as one batch, and visits each layer's mean Jacobian and mean output.
// Those stay on the device until they are read.
func (m Model) MeanJacobians(
	ctx context.Context, rows []nn.Row, from nn.SiteKind, skipped int, visit func(jacobian, mean *nn.Tensor),
) error {
	if err := m.CheckExperiment(nn.Experiment{Rows: rows, Readouts: []nn.Readout{{Site: from.At(0)}}}); err != nil {
		return err
	}
	b := &batch{Model: m, height: len(rows), length: len(rows[0].Tokens)}
	for _, row := range rows {
		b.rows = append(b.rows, segment{Row: row})
	}
	b.open()
	defer b.close()
	stream := b.input()
	for _, block := range m.Blocks {
		c := m.newCall()
		c.tensors(nn.Tensors(block.Fields(m.Config))...)
		c.own(stream)
		outputs, err := c.run(jacobianProgram{block.Layout(m.Config), from, skipped})
		c.release()
		if err != nil {
			return err
		}
		stream = outputs[0]
		visit(m.newResult(outputs[1]).published().whole(), m.newResult(outputs[2]).published().whole())
		if ctx.Err() != nil {
			break
		}
	}
	device.Release(stream)
	return ctx.Err()
}
