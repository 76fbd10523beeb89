package whitebox_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

// Intervene skips layers, rows and whole sets. Running each from the tokens must give the same.
func TestInterveneMatchesPlainRuns(t *testing.T) {
	scale := yat.Filled(1, 16).Edited(func(v []float32) { v[0] = -4 }).Values()
	between := yat.Edit{Site: yat.Input.At(1), Position: yat.Everywhere, Scale: scale}
	t.Run("plain", func(t *testing.T) { checkIntervention(t, nil, nil) })
	t.Run("the source is edited between layers", func(t *testing.T) { checkIntervention(t, []yat.Edit{between}, nil) })
	t.Run("a target is edited between layers", func(t *testing.T) { checkIntervention(t, nil, []yat.Edit{between}) })
}

func checkIntervention(t *testing.T, source, target []yat.Edit) {
	model := Tiny(yat.GELU, 4)
	p := whitebox.Intervention{
		Source: yat.Row{Tokens: Must(model.Encode("To bean")), Edits: source},
		Answer: Must(model.Encode("nd")),
	}
	shift := yat.Filled(1, 16).Edited(func(v []float32) { v[0] = -4 }).Values()
	noise := yat.Edit{Site: yat.Input.At(0), Position: 3, Shift: shift}
	p.Targets = []yat.Row{
		{Tokens: Must(model.Encode("To dian")), Edits: target},
		{Tokens: p.Source.Tokens, Edits: []yat.Edit{noise, Must(model.Gain(1, 2, 9))}},
	}
	for _, kind := range []yat.SiteKind{yat.Input, yat.Values, yat.AttentionOutput, yat.Slots, yat.Residual} {
		for position := range 7 {
			p.Restore = append(p.Restore,
				[]whitebox.Spot{{Site: kind.At(0), Position: position}},
				[]whitebox.Spot{{Site: kind.At(1), Position: position}},
				[]whitebox.Spot{{Site: kind.At(0), Position: position}, {Site: kind.At(1), Position: 6}})
		}
	}
	got := Must(whitebox.Intervene(t.Context(), model, p))
	record := func(row yat.Row, site yat.Site) *yat.Tensor {
		return Must(model.Run(t.Context(), yat.Pass{Rows: []yat.Row{row}, Record: []yat.Site{site}}))[site][0]
	}
	for i, spots := range p.Restore {
		want := 0.0
		for _, target := range p.Targets {
			target.Edits = slices.Clone(target.Edits)
			for _, spot := range spots {
				clean := record(p.Source, spot.Site)
				target.Edits = append(target.Edits, yat.Replace(spot.Site, spot.Position, clean.Row(spot.Position)))
			}
			output := record(target, model.Output())
			logits := Must(model.Logits(t.Context(), output))
			want += vec.Softmax(logits.Row(5), 1)[p.Answer[0]] * vec.Softmax(logits.Row(6), 1)[p.Answer[1]] / 2
		}
		Near(t, fmt.Sprint(spots), got.Restored[i]/want, 1, 1e-4)
	}
}

func TestTraceCorners(t *testing.T) {
	options := whitebox.TraceOptions{Runs: 3}
	trace := Must(whitebox.Trace(t.Context(), TinyGPT2(), "The town council met", "town", options))
	subject := strings.Join(trace.Tokens[trace.SubjectStart:trace.SubjectEnd], "")
	if subject != " town" || trace.Corrupted == trace.Clean {
		t.Errorf("the subject is %q, and noise takes %g to %g", subject, trace.Clean, trace.Corrupted)
	}
	Near(t, "restoring the final state", trace.Residual[len(trace.Tokens)-1][1], trace.Clean, 1e-5)
	Near(t, "restoring before the subject", trace.MLP[0][0], trace.Corrupted, 1e-6)
}

func TestTraceTakesWholeWords(t *testing.T) {
	model, done, total := Tiny(yat.Yat, 1), 0, 0
	trace := func(prompt string, o whitebox.TraceOptions) (*whitebox.CausalTrace, error) {
		o.Runs = 1
		ctx := yat.WithProgress(t.Context(), func(_ string, d, t int) { done, total = d, t })
		return whitebox.Trace(ctx, model, prompt, "be", o)
	}
	got := Must(trace("bear be", whitebox.TraceOptions{}))
	if got.SubjectStart != 5 || got.SubjectEnd != 7 || done != total || total == 0 {
		t.Errorf("the subject is %d to %d; progress ends at %d of %d", got.SubjectStart, got.SubjectEnd, done, total)
	}
	Fails(t, Err(trace("bear", whitebox.TraceOptions{})), "whole word")
	Fails(t, Err(trace("be be", whitebox.TraceOptions{})), "occurrence")
	Fails(t, Err(trace("be"+strings.Repeat(" ", 31), whitebox.TraceOptions{})), "33 tokens", "holds 32")
	second := Must(trace("be be", whitebox.TraceOptions{Occurrence: 2, Window: math.MaxInt}))
	query := whitebox.Query{Prompt: "be bear", Position: new(4)}
	request := whitebox.TraceRequest{Query: query, SubjectStart: 3, SubjectEnd: 5}
	request.Runs, request.Window = 1, 4
	byRange := Must(whitebox.TraceAt(t.Context(), model, request))
	AllNear(t, "every layer at once", slices.Concat(second.MLP...), slices.Concat(byRange.MLP...), 1e-6)
}
