package yat

import (
	"context"
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/engine"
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

// Run runs a pass. It works through any number of rows in batches, but holds all
// that it records.
func (m *Model) Run(ctx context.Context, pass Pass) (Recording, error) {
	e, err := m.prepared(ctx, &pass)
	if err != nil {
		return nil, err
	}
	return e.Run(ctx, pass)
}

// prepared gives a pass the edits that directions' gates and facts' names call for, and returns the engine to run it on.
func (m *Model) prepared(ctx context.Context, pass *Pass, alsoRead ...Site) (_ engine.Model, err error) {
	if _, pass.Rows, err = m.gated(ctx, pass.Rows); err != nil {
		return engine.Model{}, err
	}
	names, behind := m.naming(pass.Rows, slices.Concat(pass.Record, alsoRead))
	pass.Rows = names.fired(pass.Rows, pass.From)
	return behind.engine()
}

// Gradients runs a pass, and differentiates a metric with respect to each site that it records.
func Gradients(ctx context.Context, m *Model, back nn.Backward) (*nn.Derivatives, error) {
	e, err := m.prepared(ctx, &back.Pass, back.At)
	if err != nil {
		return nil, err
	}
	return e.Gradients(ctx, back)
}

// Slopes visits each layer's [nn.Forward.Slope] and mean output on rows of one length, leaving added memories out.
func Slopes(ctx context.Context, m *Model, rows []Row, from SiteKind, skipped int, visit func(slope, mean *Tensor)) error {
	e, err := Bare(m).engine()
	if err != nil {
		return err
	}
	return e.Slopes(ctx, rows, from, skipped, visit)
}

// Graph builds the whole model into a GoMLX graph, as training does, and returns
// the logits [B, T, V] of int32 tokens [B, T]. The parameters stand in for
// [Model.Parameters], in order. Each site but the pattern passes through visit, which
// may be nil. As a graph-building function it panics on shapes that don't fit.
func (m *Model) Graph(parameters []*graph.Node, tokens *graph.Node, visit func(Site, *graph.Node) *graph.Node) *graph.Node {
	if visit == nil {
		visit = func(_ Site, h *graph.Node) *graph.Node { return h }
	}
	weights := m.weights.Clone()
	f := nn.Forward{Config: m.config, Nodes: nn.Bind(weights.Fields(m.Vocabulary()), parameters)}
	return f.Model(weights.Clone(), tokens, visit) // The second clone ties the new embedding.
}
