package circuit

import (
	"fmt"
	"math"
	"strings"
	"text/tabwriter"
)

// Label names a node for a reader.
func (n GraphNode) Label() string {
	switch n.Kind {
	case EmbeddingNode:
		return fmt.Sprintf("token %d %q", n.Position, n.Token.Token)
	case SkipNode, ErrorNode:
		return fmt.Sprintf("%s of layer %d %q", n.Kind, n.Layer, n.Token.Token)
	case GroupNode:
		return n.Text
	case LogitNode:
		return fmt.Sprintf("logit %q", n.Token.Token)
	}
	return fmt.Sprintf("%s %q", n.Name(), n.Token.Token)
}

// Via names the heads that each carry a fifth of the edge, or else the largest, unless it is mostly direct.
func (e Edge) Via() string {
	var names []string
	for i, c := range e.Heads {
		if math.Abs(c.Weight) >= math.Abs(e.Weight)/5 || i == 0 && math.Abs(e.Direct) < math.Abs(e.Weight)/2 {
			names = append(names, fmt.Sprintf("%d.%d", c.Layer, c.Head))
		}
	}
	return strings.Join(names, ", ")
}

// Subject names what the graph explains.
func (g *AttributionGraph) Subject() string {
	switch {
	case g.Answer == nil:
		return "slot " + g.Nodes[0].Name()
	case g.VersusID != nil:
		return fmt.Sprintf("logit of %q − logit of %q", g.Token.Token, g.Versus)
	}
	return fmt.Sprintf("logit of %q over the mean token's", g.Token.Token)
}

// Summary says what is explained, how well, and what the real runs gave.
func (g *AttributionGraph) Summary() string {
	c, measure := g.Check, "the slot fires"
	if g.Answer != nil {
		measure = fmt.Sprintf("%q has probability", g.Token.Token)
	}
	return fmt.Sprintf(`after %q, %s = %.3f
%d slots and %d edges trace %.0f%% of it to the input; edges and remainders sum with error %.0e
%s %.3g, and with slots really held at their means
  %-9.3g without the top %d
  %-9.3g without as many others
  %-9.3g with only the graph's`,
		g.Prompt, g.Subject(), g.Nodes[0].Activation, len(g.Slots()), len(g.Edges), 100*g.Explained, g.Error,
		measure, c.Before, c.After, c.Removed, c.Random, c.Kept)
}

// Describe shows a node, what it writes, and so many of the largest edges into it.
func (g *AttributionGraph) Describe(n GraphNode, edges int) string {
	text := fmt.Sprintf("%s = %.2f", n.Label(), n.Activation)
	if n.Kind == SlotNode {
		text += fmt.Sprintf(", score %+.2f: %s", n.Score, n.Text)
	}
	into := g.Into(n.ID)
	for _, edge := range into[:min(max(edges, 0), len(into))] {
		text += fmt.Sprintf("\n  %+7.2f from %s", edge.Weight, g.Node(edge.Source).Label())
		if via := edge.Via(); via != "" {
			text += " by head " + via
		}
	}
	return text
}

// Story lists the shown groups from the input up, with any real results of holding them.
func (g *AttributionGraph) Story() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	held := ""
	if len(g.Groups) > 0 && g.Groups[0].Held != nil {
		held = "held\trandom\t"
	}
	fmt.Fprintf(table, "layers\tat\tslots\tscore\t%sfires on → writes", held)
	for _, group := range g.Shown() {
		if group.Held != nil {
			held = fmt.Sprintf("%.3g\t%.3g\t", group.Held.After, group.Held.Random)
		}
		fmt.Fprintf(table, "\n%s\t%q\t%d\t%+.2f\t%s%s", group.Layers(), g.Tokens[group.Position].Token, len(group.Nodes), group.Score, held, group.Text)
	}
	_ = table.Flush() // A builder takes everything.
	return text.String()
}

func (g *AttributionGraph) String() string { return g.Summary() + "\n\n" + g.Story() + g.leftovers() }
