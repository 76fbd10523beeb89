package circuit

import (
	"context"
	"math"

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

// readSlots reads each slot through a lens, by node. Other kinds of node write nothing.
func (r *promptRun) readSlots(ctx context.Context, through lens.Lens, nodes []GraphNode) ([]lens.Written, error) {
	const tokens, words = 5, 12
	var values []lens.Vector
	for _, n := range nodes {
		if n.Kind != SlotNode {
			continue
		}
		value := lens.ValueOf(r.Blocks[n.Layer], n.Layer, n.Slot)
		if r.signOf(n) < 0 {
			value = value.Negative()
		}
		values = append(values, value)
	}
	read, err := through.Writes(ctx, r.model, values, tokens, words)
	if err != nil {
		return nil, err
	}
	written := make([]lens.Written, len(nodes))
	for i, n := range nodes {
		if n.Kind == SlotNode {
			written[i] = read[0]
			read = read[1:]
		}
	}
	return written, nil
}

// addReadings labels the nodes, given what [promptRun.readSlots] returned. It returns more of each node's clear words
// than its label has room for.
func (g *AttributionGraph) addReadings(run *promptRun, written []lens.Written) []lens.Words {
	const inLabel = 3
	words := make([]lens.Words, len(g.Nodes))
	for i := range g.Nodes {
		n := &g.Nodes[i]
		if n.Kind != SlotNode {
			n.Text = lens.Words{}.With(n.Token.Token).String()
			continue
		}
		n.Writes = written[i].Tokens
		words[i] = written[i].Words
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
