package circuit

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
)

// Limits on a graph. Its work grows with the nodes, and with the square of the tokens.
const (
	MaxGraphTokens = 256 // that are traced, the start token included
	MaxGraphNodes  = 500
)

// A GraphRequest says what to explain. By default it is the logit of the prediction,
// over the mean token's.
type GraphRequest struct {
	whitebox.Query
	whitebox.Target
	Slot      *Unit     `json:"slot,omitempty" placeholder:"L:U" doc:"Explain this slot's activation at the last token, or L:U@P at another, and no logit."`
	Nodes     int       `json:"nodes,omitempty" default:"150" minimum:"1" doc:"How many slots to keep; at most 500."`
	Method    Method    `json:"method,omitempty" doc:"Choose slots by relevance, the default, or by the plain gradient. Edges are always those of the linear copy."`
	Lens      lens.Lens `json:"lens,omitempty" doc:"What the slots are read through: jacobian, the default on pretrained models, exact or raw."`
	Groups    int       `json:"groups,omitempty" default:"12" minimum:"1" doc:"How many groups to show. Those with clear words come first."`
	Hold      bool      `json:"hold,omitempty" doc:"Really hold each shown group at its mean, and as many random nodes."`
	HoldGroup string    `json:"hold_group,omitempty" placeholder:"ID" doc:"Do so for the group with this id in the JSON, shown or not."`
	// The baseline is Means or, if they are nil, [OrdinaryMeans].
	Means Means `json:"-" kong:"-"`
}

// A Kind says what a [GraphNode] is.
type Kind string

// The kinds of node.
const (
	EmbeddingNode Kind = "embedding"
	SlotNode      Kind = "slot"
	LogitNode     Kind = "logit"
	// A transcoder's linear skip at a position, and what it leaves unexplained there. No edge enters them.
	SkipNode  Kind = "skip"
	ErrorNode Kind = "error"
	GroupNode Kind = "group" // only in [AttributionGraph.Grouped]
)

// A GraphNode is an input token, a slot at a position, or the logit. An embedding's
// layer is −1, and the logit's follows the last.
type GraphNode struct {
	ID   string `json:"id"`
	Kind Kind   `json:"kind"`
	Node
	// Expert is the one that has the slot, in a mixture of experts.
	Expert *int `json:"expert,omitempty"`
	// Token is the one at the position, or the logit's own.
	Token
	// Activation is the sum of the edges into the node and of Remainder. An embedding has none.
	Activation float64 `json:"activation"`
	Mean       float64 `json:"mean"`
	// Remainder is what comes from all else: other slots, small edges, an
	// autoencoder's error, and Constant, which is the biases, the sink and the past.
	Remainder float64 `json:"remainder"`
	Constant  float64 `json:"constant"`
	// Writes is the tokens that the slot promotes with the sign that it has here.
	Writes lens.Ranking `json:"writes,omitempty"`
	Reading
}

// An Edge is a source's direct effect on a target in the linear copy: through the
// stream and attention, and through no other slot.
type Edge struct {
	Source string  `json:"source"`
	Target string  `json:"target"`
	Weight float64 `json:"weight"`
	// Effect is what the source's departure from its mean does through this edge to the graph's target, by every
	// onward path. Unlike weights, effects can be compared across the graph.
	Effect float64 `json:"effect"`
	// Direct is the part that passes through no head.
	Direct float64 `json:"direct"`
	// Heads are the three that carry most of the rest. A path counts for its last head.
	Heads []Carrier `json:"heads,omitempty"`
}

// A Carrier is a head, and the part of an edge that it delivers.
type Carrier struct {
	Layer  int     `json:"layer"`
	Head   int     `json:"head"`
	Weight float64 `json:"weight"`
}

// An AttributionGraph explains a logit or a slot for one prompt.
type AttributionGraph struct {
	Prompt string  `json:"prompt"`
	Tokens []Token `json:"tokens"`
	// Past is how many of the tokens are a fixed past, which has no nodes and counts among the constants.
	Past int `json:"past,omitempty"`
	*Answer
	// Cap, if set, is the model's soft cap on its logits. The graph explains the logit before that.
	Cap    float64 `json:"cap,omitempty"`
	Method Method  `json:"method"`
	// Nodes has the target, then slots by the size of their scores, then any skips and errors, then the embeddings.
	Nodes []GraphNode `json:"nodes"`
	Edges []Edge      `json:"edges"`
	// Groups hold every slot but the target. Those with clear words come first, and the first ShownGroups are drawn.
	Groups      []Group `json:"groups"`
	ShownGroups int     `json:"shown_groups"`
	// Unclear is the share of the slots' scores, by size, that is in groups with no clear words.
	Unclear float64   `json:"unclear"`
	Lens    lens.Lens `json:"lens"`
	// Error is the most by which a node's edges and remainder miss its real activation,
	// as a share of that activation, or of 1 if that is more.
	Error float64 `json:"error"`
	// Explained is the share of the target that the edges trace back to input tokens,
	// when each node splits its own share by the sizes of its inputs. The rest ends
	// in remainders; their constant parts don't count.
	Explained float64 `json:"explained"`
	Check     Check   `json:"check"`
	// Expert is set in a mixture of experts, unless none helps the target.
	Expert *LeadingExpert `json:"expert,omitempty"`
}

// An Answer is the logit that a graph explains. A slot's graph has none.
type Answer struct {
	Token
	Versus      string  `json:"versus,omitempty"`
	VersusID    *int32  `json:"versus_id,omitempty"`
	Probability float64 `json:"probability"`
}

// Graph finds the slots with the most effect on a target, by every path, and the edges between them. Then it really
// runs the model without the best.
func Graph(ctx context.Context, model *yat.Model, r GraphRequest) (*AttributionGraph, error) {
	r, err := r.withDefaults(model)
	if err != nil {
		return nil, err
	}
	run, err := r.newRun(model)
	if err != nil {
		return nil, err
	}
	// A short prompt's runs keep one core busy, so other work goes on beside them.
	var beside errgroup.Group
	if r.Means == nil {
		beside.Go(func() (err error) {
			run.means, err = OrdinaryMeans(ctx, model)
			return err
		})
	}
	if err := cmp.Or(run.record(ctx, r.Method), beside.Wait()); err != nil {
		return nil, err
	}
	g := &AttributionGraph{
		Prompt: run.prompt,
		Tokens: whitebox.Legible(model, run.tokens),
		Past:   run.first,
		Answer: run.answer,
		Cap:    model.Config().LogitCap,
		Method: r.Method,
		Lens:   r.Lens,
	}
	if err := g.addNodes(run, r.Nodes); err != nil {
		return nil, err
	}

	slots, nodesAsAdded := g.Slots(), slices.Clone(g.Nodes)
	var written []lens.Written
	beside.Go(func() (err error) {
		g.Check, err = run.check(ctx, slots)
		return err
	})
	beside.Go(func() (err error) {
		g.Expert, err = run.leadingExpert(ctx, slots)
		return err
	})
	beside.Go(func() (err error) {
		written, err = run.readSlots(ctx, r.Lens, nodesAsAdded)
		return err
	})
	if err := cmp.Or(g.addEdges(ctx, run), beside.Wait()); err != nil {
		return nil, err
	}
	_, g.Explained = g.flow()
	g.addGroups(model.Config().Layers, g.addReadings(run, written))
	g.ShownGroups = min(r.Groups, len(g.Groups))
	if err := g.holdGroups(ctx, run, r); err != nil {
		return nil, err
	}
	return g, nil
}

// withDefaults checks the request's options, and fills in those that were left out.
func (r GraphRequest) withDefaults(model *yat.Model) (GraphRequest, error) {
	var methodErr, lensErr error
	r.Method, methodErr = r.Method.checked()
	r.Lens, lensErr = r.Lens.For(model)
	r.Nodes = cmp.Or(r.Nodes, 150)
	r.Groups = cmp.Or(r.Groups, ShownGroups)
	return r, cmp.Or(methodErr, lensErr,
		bounds.Check("the number of nodes", r.Nodes, 1, MaxGraphNodes),
		bounds.Check("the number of groups", r.Groups, 1, MaxGraphNodes),
		r.Means.check(model))
}

// Slots returns the graph's slots but for its target, by the size of their scores.
func (g *AttributionGraph) Slots() (nodes []Node) {
	for _, n := range g.Nodes[1:] {
		if n.Kind == SlotNode {
			nodes = append(nodes, n.Node)
		}
	}
	return nodes
}

// Into returns the edges that end at a node, the largest first.
func (g *AttributionGraph) Into(id string) []Edge {
	return slices.DeleteFunc(slices.Clone(g.Edges), func(e Edge) bool { return e.Target != id })
}

// Node returns the node with an id, or nil.
func (g *AttributionGraph) Node(id string) *GraphNode {
	if i := slices.IndexFunc(g.Nodes, func(n GraphNode) bool { return n.ID == id }); i >= 0 {
		return &g.Nodes[i]
	}
	return nil
}
