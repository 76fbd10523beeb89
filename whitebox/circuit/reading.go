package circuit

import (
	"context"
	"math"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/lens"
)

// A Reading puts a node into words. It depends on the slot and the prompt, and never on the graph's target.
type Reading struct {
	// Fires is the token that the slot fires on here.
	Fires lens.Words `json:"fires,omitempty"`
	// Words are those that it clearly writes with the sign that it has here. Its card has the same.
	Words lens.Words `json:"words,omitempty"`
	// Less says that it writes less of the words here than it does on ordinary text.
	Less bool `json:"less,omitempty"`
	// Text has both halves, as [lens.Label] joins them.
	Text string `json:"label"`
}

func (r Reading) reads() bool { return r.Words != nil }

// Written is the label's second half, with at most so many words.
func (r Reading) Written(words int) string {
	switch {
	case !r.reads():
		return "?"
	case r.Less:
		return "less " + r.Words.First(words).String()
	}
	return r.Words.First(words).String()
}

// signOf is the sign with which a slot's card is read at a node. An ungated slot's dip below zero is no firing.
func (r *promptRun) signOf(n GraphNode) float64 {
	if memory, _ := r.Blocks[n.Layer].Locate(n.Slot); memory.Signed() && n.Activation < 0 {
		return -1
	}
	return 1
}

// readSlots scores the tokens as each slot writes them, by node. Other kinds of node have no scores.
func (r *promptRun) readSlots(ctx context.Context, through lens.Lens, nodes []GraphNode) ([][]float32, error) {
	var values []lens.Vector
	var indices []int
	for i, n := range nodes {
		if n.Kind == SlotNode {
			value := lens.ValueOf(r.Blocks, n.Layer, n.Slot)
			vec.Scale(value.Values, r.signOf(n))
			values = append(values, value)
			indices = append(indices, i)
		}
	}
	read, err := through.Tokens(ctx, r.model, values...)
	if err != nil {
		return nil, err
	}
	scores := make([][]float32, len(nodes))
	for n, i := range indices {
		scores[i] = read[n]
	}
	return scores, nil
}

// addReadings labels the nodes, given what [promptRun.readSlots] returned. It returns more of each node's clear words
// than its label has room for.
func (g *AttributionGraph) addReadings(run *promptRun, scores [][]float32) []lens.Words {
	const inLabel, mostWords = 3, 12
	wording := g.Lens.Wording(run.model)
	words := make([]lens.Words, len(g.Nodes))
	for i := range g.Nodes {
		n := &g.Nodes[i]
		if n.Kind != SlotNode {
			n.Text = lens.Words{}.With(n.Token.Token).String()
			continue
		}
		n.Writes = lens.Rank(run.model, scores[i], 5)
		words[i] = wording.Clear(scores[i], mostWords)
		n.Words = words[i].First(inLabel)
		quiet := run.signOf(*n)*(n.Activation-n.Mean) < 0
		if n.fired() && !quiet {
			n.Fires = lens.Words{}.With(n.Token.Token)
		}
		n.Less = quiet && n.reads()
		n.Text = lens.Label(n.Fires, n.Words)
		if n.Less {
			n.Text = "? → " + n.Written(inLabel)
		}
	}
	return words
}

// fired reports whether a slot is further from 0 than usual. Any other counts by being quiet, or as a bias.
func (n GraphNode) fired() bool { return math.Abs(n.Activation) > 2*math.Abs(n.Mean) }
