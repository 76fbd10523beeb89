package circuit

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/yatbox/yatbox/internal/show"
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
	return fmt.Sprintf("%s%s %q", n.Name(), show.Expert(n.Expert), n.Token.Token)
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
	if g.Answer != nil && g.Cap != 0 {
		return fmt.Sprintf("%s, before the soft cap of %g", g.subject(), g.Cap)
	}
	return g.subject()
}

func (g *AttributionGraph) subject() string {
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
	prompt := fmt.Sprintf("%q", g.Prompt)
	if g.Past > 0 {
		var traced strings.Builder
		for _, token := range g.Tokens[g.Past:] {
			traced.WriteString(token.Token)
		}
		prompt = fmt.Sprintf("a fixed past of %d tokens and %q", g.Past, traced.String())
	}
	return fmt.Sprintf(`after %s, %s = %.3f
%d slots and %d edges trace %.0f%% of it to the input; edges and remainders sum with error %.0e
%s %.3g, and with slots really held at their means
  %-9.3g without the top %d
  %-9.3g without as many others
  %-9.3g with only the graph's`,
		prompt, g.Subject(), g.Nodes[0].Activation, len(g.Slots()), len(g.Edges), 100*g.Explained, g.Error,
		measure, c.Before, c.After, c.Removed, c.Random, c.Kept) + g.expertSummary()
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

// Story lists the shown groups from the input up, with any real results of holding them. It ends by saying how much
// of the graph has no words.
func (g *AttributionGraph) Story() string {
	listed := g.Shown()
	for _, group := range g.Groups[len(listed):] {
		if group.Held != nil {
			listed = append(listed, group)
		}
	}
	anyHeld := slices.ContainsFunc(listed, func(group Group) bool { return group.Held != nil })
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "layers\tat\tslots\tscore\t")
	if anyHeld && g.Answer != nil {
		fmt.Fprint(table, "real\trandom\tprobability\trival that moves most\t")
	} else if anyHeld {
		fmt.Fprint(table, "real\trandom\tactivation\t\t")
	}
	fmt.Fprintln(table, "fires on → writes")
	for _, group := range listed {
		token := g.Tokens[group.Position].Token
		fmt.Fprintf(table, "%s\t%q\t%d\t%+.2f\t", group.Layers(), token, len(group.Nodes), group.Score)
		if anyHeld {
			fmt.Fprint(table, group.Held.cells())
		}
		fmt.Fprintln(table, group.Text)
	}
	_ = table.Flush() // A builder takes everything.
	fmt.Fprintf(&text, "these are %d of %d groups; slots with no clear words have %.0f%% of all the scores, by size",
		len(listed), len(g.Groups), 100*g.Unclear)
	return text.String()
}

// cells are four cells of a table, which are empty for a group that was not held.
func (h *Held) cells() string {
	if h == nil {
		return "\t\t\t\t"
	}
	rival := ""
	if len(h.Rivals) > 0 {
		moved := slices.MaxFunc(h.Rivals, func(a, b Rival) int {
			return cmp.Compare(math.Abs(a.After-a.Before), math.Abs(b.After-b.Before))
		})
		rival = fmt.Sprintf("%q %.2f to %.2f", moved.Token.Token, moved.Before, moved.After)
	}
	return fmt.Sprintf("%+.2f\t%+.2f\t%.3g\t%s\t", h.Loss, h.RandomLoss, h.After, rival)
}

func (g *AttributionGraph) String() string { return g.Summary() + "\n\n" + g.Story() + g.leftovers() }
