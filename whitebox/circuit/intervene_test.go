package circuit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
)

// headEdit replaces one head's part of a row with that of values.
func headEdit(model *yat.Model, layer, head, position int, values []float32) yat.Edit {
	width := model.Config().HeadWidth()
	edit := yat.Edit{
		Site:     yat.Heads.At(layer),
		Position: position,
		Scale:    slices.Repeat([]float32{1}, len(values)),
		Shift:    make([]float32, len(values)),
	}
	clear(edit.Scale[head*width:][:width])
	copy(edit.Shift[head*width:][:width], values[head*width:])
	return edit
}

func TestInterveningMatchesWholeRuns(t *testing.T) {
	for _, model := range []*yat.Model{TinyGPT2(), crowded()} {
		task := solvedTask(model, 3, 4, true)
		requests := []InterveneRequest{{Over: Heads}, {Over: Heads, Position: new(6)}, {Over: FFNs}, {Over: Residual}}
		for _, r := range requests {
			r.Task = task
			p := Must(Intervene(t.Context(), model, r))
			for _, e := range p.Effects {
				gained, gap := 0.0, 0.0
				for _, pair := range task.Pairs {
					site := siteOver[r.Over].At(e.Layer)
					clean := recorded(t, model, pair.Clean, site)
					corrupt := plainDifference(t, model, pair.Corrupt, pair)
					var edits []yat.Edit
					for position := range clean.Rows() {
						switch at := position + len(p.Tokens) - clean.Rows(); {
						case r.Over == Heads && (r.Position == nil || *r.Position == at):
							edits = append(edits, headEdit(model, e.Layer, e.Index, position, clean.Row(position)))
						case r.Over != Heads && e.Index == at:
							edits = append(edits, yat.Replace(site, position, clean.Row(position)))
						}
					}
					gained += plainDifference(t, model, pair.Corrupt, pair, edits...) - corrupt
					gap += plainDifference(t, model, pair.Clean, pair) - corrupt
				}
				Near(t, p.Name(e), e.Effect, gained/gap, 2e-4)
			}
			if top := p.Top(1)[0]; top.Effect == 0 || top.Error == 0 {
				t.Errorf("the largest effect over %s is %v", r.Over, top)
			}
		}
	}
}

func TestAblatingMatchesWholeRuns(t *testing.T) {
	model := TinyGPT2()
	task, heads, slots := solvedTask(model, 3, 4, true), yat.Heads.At(0), yat.Slots.At(1)
	last := Must(sample(model, task, 4)).frame().length - 1
	for _, to := range []To{Zero, Mean, Corrupt} {
		want := 0.0
		for _, pair := range task.Pairs {
			values := func(site yat.Site, back int) []float32 {
				corrupt := fromEnd(model, recorded(t, model, pair.Corrupt, site), back)
				return map[To][]float32{
					Zero:    make([]float32, len(corrupt)),
					Mean:    plainMeans(t, model, task, site)[back],
					Corrupt: corrupt,
				}[to]
			}
			end := len(Must(model.Encode(pair.Clean))) - 1
			edits := []yat.Edit{
				{Site: slots, Position: end, Only: []int{3, 7}, Scale: []float32{0}, Shift: values(slots, 0)},
			}
			for back := range end {
				edits = append(edits, headEdit(model, 0, 1, end-back, values(heads, back)))
			}
			want += plainDifference(t, model, pair.Clean, pair, edits...) / 4
		}
		a := Must(Ablate(t.Context(), model, AblateRequest{
			Task:  task,
			To:    to,
			Heads: []Head{{0, 1, nil}, {0, 1, &last}},
			Slots: []Unit{{1, 3, &last}, {1, 7, &last}},
		}))
		Near(t, fmt.Sprint("ablated to ", to), a.Ablated, want, 2e-4)
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	model, ctx := Tiny(yat.GELU, 1), t.Context()
	task := solvedTask(model, 1, 2, false)
	Fails(t, Err(Intervene(ctx, model, InterveneRequest{Task: task, Over: "mlps"})), "heads, ffns or residual")
	Fails(t, Err(Intervene(ctx, model, InterveneRequest{Task: task, Over: Heads, Position: new(7)})), "0 to 6")
	Fails(t, Err(Intervene(ctx, model, InterveneRequest{Task: task, Over: Heads, Pairs: -1})), "pairs")
	Fails(t, Err(Ablate(ctx, model, AblateRequest{Task: task})), "nothing to ablate")
	Fails(t, Err(Ablate(ctx, model, AblateRequest{Task: task, Heads: []Head{{1, 2, nil}}})), "head", "0 to 1")
	Fails(t, Err(Ablate(ctx, model, AblateRequest{Task: task, Slots: []Unit{{1, 24, nil}}})), "slot", "0 to 23")
	Fails(t, Err(Ablate(ctx, model, AblateRequest{Task: task, To: "noise"})), "zero, mean or corrupt")
	Fails(t, Err(Find(ctx, model, FindRequest{Task: task, Nodes: 337})), "1 to 336")
	Fails(t, Err(Find(ctx, model, FindRequest{Task: task, Test: &task})), "no pair is left")
	Fails(t, Err(Find(ctx, model, FindRequest{Task: task, Method: "magic"})), "relevance or gradient")
	stopped, stop := context.WithCancel(ctx)
	interrupted := InterveneRequest{Task: task, Over: Heads, Progress: func(int, int) { stop() }}
	if _, err := Intervene(stopped, model, interrupted); !errors.Is(err, context.Canceled) {
		t.Errorf("an interruption gives %v", err)
	}
}

func TestAttributionAveragesTheTask(t *testing.T) {
	model, want := TinyGPT2(), 0.0
	task := solvedTask(model, 1, 3, true)
	for _, pair := range task.Pairs {
		for i := range pair.Answer {
			single := Pair{Answer: pair.Answer[i:][:1], Wrong: pair.Wrong[i:][:1]}
			want += plainDifference(t, model, pair.Clean, single) / float64(3*len(pair.Answer))
		}
	}
	a, sum := Must(Attribute(t.Context(), model, AttributeRequest{Task: task})), 0.0
	for _, part := range a.Parts {
		sum += part.Value
	}
	Near(t, "the parts' sum", sum, want, 1e-4)
}
