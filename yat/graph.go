package yat

import (
	"context"
	"fmt"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat/nn"
)

// MeanJacobians visits each layer's [nn.Forward.MeanJacobian] and mean output, on rows of one length.
// It leaves added memories out.
func MeanJacobians(
	ctx context.Context, m *Model, rows []Row, from SiteKind, skipped int, visit func(jacobian, mean *Tensor),
) error {
	e, err := Bare(m).engine()
	if err != nil {
		return err
	}
	return e.MeanJacobians(ctx, rows, from, skipped, visit)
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
	return m.graphOf(ops.InputsOf(parameters...), nn.View{}, tokens, visit)
}

// HalvedGraph is [Model.Graph] in mixed precision: its matrix products take bfloat16, and all else is float32.
// Fused asks for cuDNN's attention, which only a GPU has.
func HalvedGraph(
	m *Model, fused bool, parameters []*graph.Node, tokens *graph.Node, visit func(Site, *graph.Node) *graph.Node,
) *graph.Node {
	var operands ops.Inputs
	for _, parameter := range parameters {
		operands = append(operands, ops.Halved(parameter))
	}
	return m.graphOf(&operands, nn.View{Halved: true, Rough: fused}, tokens, visit)
}

func (m *Model) graphOf(
	parameters *ops.Inputs, view nn.View, tokens *graph.Node, visit func(Site, *graph.Node) *graph.Node,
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
	f := nn.Forward{Config: m.config, Inputs: nn.Bind(weights.Fields(m.Vocabulary()), parameters), View: view}
	return f.Model(weights.Clone(), tokens, visit) // The second clone ties the new embedding.
}
