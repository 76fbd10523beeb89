package whitebox_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

// Patch skips layers, rows and whole patches. Running each from the tokens must give the same.
func TestPatchMatchesPlainRuns(t *testing.T) {
	model := Tiny(yat.GELU, 4)
	p := whitebox.Patching{Source: yat.Row{Tokens: Must(model.Encode("To bean"))}, Answer: Must(model.Encode("nd"))}
	noise := yat.Edit{Site: yat.Input.At(0), Position: 3, Shift: yat.Filled(1, 16).Edited(func(v []float32) { v[0] = -4 }).Values()}
	p.Targets = []yat.Row{{Tokens: Must(model.Encode("To dian"))}, {Tokens: p.Source.Tokens, Edits: []yat.Edit{noise, Must(model.Gain(1, 2, 9))}}}
	for _, kind := range []yat.SiteKind{yat.Input, yat.AttentionOutput, yat.Slots, yat.Residual} {
		for position := range 7 {
			p.Patches = append(p.Patches, []whitebox.Spot{{kind.At(0), position}}, []whitebox.Spot{{kind.At(1), position}},
				[]whitebox.Spot{{kind.At(0), position}, {kind.At(1), 6}})
		}
	}
	got := Must(whitebox.Patch(t.Context(), model, p))
	for i, spots := range p.Patches {
		want := 0.0
		for _, target := range p.Targets {
			target.Edits = slices.Clone(target.Edits)
			for _, spot := range spots {
				clean := Must(model.Run(t.Context(), yat.Pass{Rows: []yat.Row{p.Source}, Record: []yat.Site{spot.Site}}))[spot.Site][0]
				target.Edits = append(target.Edits, yat.Replace(spot.Site, spot.Position, clean.Row(spot.Position)))
			}
			output := Must(model.Run(t.Context(), yat.Pass{Rows: []yat.Row{target}, Record: []yat.Site{model.Output()}}))[model.Output()][0]
			logits := Must(model.Logits(t.Context(), output))
			want += vec.Softmax(logits.Row(5), 1)[p.Answer[0]] * vec.Softmax(logits.Row(6), 1)[p.Answer[1]] / 2
		}
		Near(t, fmt.Sprint(spots), got.Patches[i]/want, 1, 1e-4)
	}
}

func TestTraceCorners(t *testing.T) {
	trace := Must(whitebox.Trace(t.Context(), TinyGPT2(), "The town council met", "town", whitebox.TraceOptions{Runs: 3}))
	if subject := strings.Join(trace.Tokens[trace.SubjectStart:trace.SubjectEnd], ""); subject != " town" || trace.Corrupted == trace.Clean {
		t.Errorf("the subject is %q, and noise takes %g to %g", subject, trace.Clean, trace.Corrupted)
	}
	Near(t, "restoring the final state", trace.Residual[len(trace.Tokens)-1][1], trace.Clean, 1e-5)
	Near(t, "restoring before the subject", trace.MLP[0][0], trace.Corrupted, 1e-6)
}
