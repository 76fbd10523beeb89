package engine

import (
	"context"
	"slices"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/yat/nn"
)

// longestRun is the most tokens of a row that run at once. Attention's scores grow with its square.
const longestRun = 1024

// Run runs a pass.
func (m Model) Run(ctx context.Context, pass nn.Pass) (nn.Recording, error) {
	if err := m.CheckPass(pass); err != nil {
		return nil, err
	}
	recording := blank(pass)
	var short []int
	for i, row := range pass.Rows {
		var err error
		switch {
		case row.Running() <= longestRun:
			short = append(short, i)
		case showsPattern(row, pass.Record):
			err = bounds.Check("the length of a row whose pattern is recorded or edited", len(row.Tokens), 1, longestRun)
		default:
			err = m.runLong(ctx, pass, i, recording)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := m.each(ctx, m.batches(pass, short), func(b *batch) error { return b.run(ctx, pass, recording) }); err != nil {
		return nil, err
	}
	return recording, nil
}

func blank(pass nn.Pass) nn.Recording {
	recording := nn.Recording{}
	for _, site := range pass.Record {
		recording[site] = make([]*nn.Tensor, len(pass.Rows))
	}
	return recording
}

func showsPattern(row nn.Row, recorded []nn.Site) bool {
	return slices.ContainsFunc(recorded, func(site nn.Site) bool { return site.Kind == nn.Pattern }) ||
		slices.ContainsFunc(row.Edits, func(edit nn.Edit) bool { return edit.Site.Kind == nn.Pattern })
}

func (b *batch) run(ctx context.Context, pass nn.Pass, recording nn.Recording) (err error) {
	x := b.embed()
	defer func() { device.Release(x) }()
	for layer := pass.From; layer <= pass.Top() && err == nil; layer++ {
		if err = ctx.Err(); err == nil {
			err = b.runLayer(layer, pass, &x, recording)
		}
	}
	return err
}

// runLayer takes the stream x through a layer, and records what the pass asks for there.
func (b *batch) runLayer(layer int, pass nn.Pass, x *device.Array, recording nn.Recording) error {
	p, c := b.frameCall(layer, pass.LastOnly && layer == pass.Top(), pass.Record)
	defer c.release()
	// The stream is an output already, unless only a part of it is wanted.
	streamWanted := p.tapped.has(nn.Residual) && pass.LastOnly == p.narrow
	if streamWanted {
		p.tapped &^= setOf(nn.Residual)
	}
	p.tapLast = pass.LastOnly && p.tapped != 0
	outputs, err := c.run(p, *x)
	if err != nil {
		return err
	}
	sites, products := outputs[1:][:len(p.tapped.kinds())], outputs[1+len(p.tapped.kinds()):]
	b.tape.take(layer, append([]device.Array{*x}, products...))
	*x = outputs[0]
	if err := b.keep(recording, layer, p.tapped, sites); err != nil || !streamWanted {
		return err
	}
	stream, err := tensorOf(*x)
	if err == nil {
		b.scatter(recording[nn.Residual.At(layer)], nn.Residual, stream)
	}
	return err
}

// keep moves a layer's sites from the device into a recording.
func (b *batch) keep(recording nn.Recording, layer int, sites siteSet, arrays []device.Array) error {
	tensors, err := download(arrays, nil)
	if err != nil {
		return err
	}
	for i, kind := range sites.kinds() {
		b.scatter(recording[kind.At(layer)], kind, tensors[i])
	}
	return nil
}
