package yat

import (
	"context"
	"fmt"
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

// prepared gives a pass the edits that the model's triggers call for, and returns the engine to run it on.
func (m *Model) prepared(ctx context.Context, pass *Pass, alsoRead ...Site) (engine.Model, error) {
	d := m.dispatcher(pass.Rows, slices.Concat(pass.Record, alsoRead))
	rows, _, err := d.start(ctx, pass.Rows, pass.From)
	if err != nil {
		return engine.Model{}, err
	}
	pass.Rows = rows
	return d.runs.engine()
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
func Slopes(
	ctx context.Context, m *Model, rows []Row, from SiteKind, skipped int, visit func(slope, mean *Tensor),
) error {
	e, err := Bare(m).engine()
	if err != nil {
		return err
	}
	return e.Slopes(ctx, rows, from, skipped, visit)
}

// Graph builds the whole model into a GoMLX graph, as training does, and returns
// the logits [B, T, V] of int32 tokens [B, T]. The parameters stand in for
// [Model.Parameters], in order. Each site but the pattern passes through visit, which
// may be nil.
//
// As a graph-building function it panics on shapes that don't fit. It also panics, and names the cause, if the model
// has facts' slots or a gated direction: those depend on the text, which is not known when a graph is built.
func (m *Model) Graph(
	parameters []*graph.Node, tokens *graph.Node, visit func(Site, *graph.Node) *graph.Node,
) *graph.Node {
	const remedy = "use Model.Run or yat.Gradients, or leave it out with yat.Bare"
	for _, memory := range m.triggers().memories {
		if memory.Names != nil {
			panic(fmt.Errorf("a graph can't find names in its tokens, as the fact about %q needs; %s",
				memory.Names.Of[0], remedy))
		}
		if memory.Gated() {
			panic(fmt.Errorf("a graph can't read the gate of the direction %q; %s", memory.Steering.Name, remedy))
		}
	}
	if visit == nil {
		visit = func(_ Site, h *graph.Node) *graph.Node { return h }
	}
	weights := m.weights.Clone()
	f := nn.Forward{Config: m.config, Nodes: nn.Bind(weights.Fields(m.Vocabulary()), parameters)}
	return f.Model(weights.Clone(), tokens, visit) // The second clone ties the new embedding.
}
