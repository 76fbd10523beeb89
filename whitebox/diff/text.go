package diff

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/internal/show"
)

// Adds reports whether the parts come within 2% of the gap. They may not where the behaviour jumps on the way from
// one model to the other, as when a router changes its choice.
func (d *Difference) Adds() bool { return math.Abs(d.Sum-d.Gap) <= 0.02*math.Abs(d.Gap) }

func (d *Difference) String() string {
	var text strings.Builder
	if len(d.Words) > 0 {
		fmt.Fprintf(&text, "throughout its replies, the tuned model favours %s\n\n", d.Words)
	}
	d.writeTokens(&text)
	d.writeParts(&text)
	d.writeReverted(&text)
	return strings.TrimSpace(text.String()) + d.Skipped.Note()
}

func (d *Difference) writeTokens(text *strings.Builder) {
	const shown = 6
	text.WriteString(" tuned    base  token\n")
	for _, t := range d.Tokens[:min(shown, len(d.Tokens))] {
		fmt.Fprintf(text, "%6.3f %7.2g  %q after %q\n", t.Tuned, t.Base, t.Token.Token, t.After)
	}
	fmt.Fprintf(text, "\nthe gap in log-odds is %+.3f, over %s of %s, and its parts sum to %+.3f\n",
		d.Gap, show.Count(len(d.Tokens), "token"), show.Count(d.Prompts, "prompt"), d.Sum)
	if !d.Adds() {
		text.WriteString("they miss it, because the behaviour jumps between the two models; go by the checks below\n")
	}
}

func (d *Difference) writeParts(text *strings.Builder) {
	const shownLayers = 3
	for _, p := range d.Parts {
		switch {
		case len(p.Words) > 0:
			fmt.Fprintf(text, "%-27s writes more of %s\n", p.Part, p.Words)
		case math.Abs(p.Value) > noGap*math.Abs(d.Gap):
			fmt.Fprintln(text, p.Part)
		}
	}
	size := func(l Layer) float64 { return math.Abs(l.Heads + l.Slots) }
	layers := slices.Clone(d.Layers)
	slices.SortStableFunc(layers, func(a, b Layer) int { return cmp.Compare(size(b), size(a)) })
	var leading []string
	for _, l := range layers[:min(shownLayers, len(layers))] {
		if size(l) > 0 {
			leading = append(leading, fmt.Sprintf("%+.3f from layer %d", l.Heads+l.Slots, l.Layer))
		}
	}
	if leading != nil {
		fmt.Fprintf(text, "by layer: %s\n", strings.Join(leading, ", "))
	}
}

func (d *Difference) writeReverted(text *strings.Builder) {
	if len(d.Reverted) == 0 {
		return
	}
	where := "the same prompt"
	if d.HeldOut > 0 {
		where = show.Count(d.HeldOut, "other prompt")
	}
	fmt.Fprintf(text, "\non %s, putting slots back undoes this share of the gap:\n", where)
	text.WriteString(" slots  leading  at random\n")
	for _, r := range d.Reverted {
		fmt.Fprintf(text, "%6d  %7.3f  %9.3f\n", r.Size, r.Share, r.Control)
	}
}
