package teach_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/direction"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

// randomDirection steers layer 0 of the built-in model, whose facts go in layer 1.
func randomDirection(model *yat.Model) *direction.Direction {
	rng, width := rand.New(rand.NewPCG(1, 2)), model.Config().Width
	probe := direction.Probe{Layer: 2, Key: vec.Normal(rng, width, 1)}
	return &direction.Direction{Name: "d", Value: vec.Normal(rng, width, 1), Probe: probe}
}

// savedValues has the value of each slot of a model's texts and facts.
func savedValues(model *yat.Model) (values []float32) {
	for _, placed := range model.Written().Memories {
		if placed.Steering == nil {
			values = append(values, placed.Values.Values()...)
		}
	}
	return values
}

func TestApplyingFitsNothingAndChangesNoValue(t *testing.T) {
	ctx, base := t.Context(), Must(yat.Shakespeare())
	lessons := []teach.Lesson{fact("Romeo", "{} s", "w"), {Context: "A:", Continuation: "one"}}
	taught := Must(teach.Teach(ctx, base, teach.Teaching{Lessons: lessons})).Model
	d := randomDirection(base)
	gain := teach.Gain{Layer: 1, Index: 0, Head: true, Factor: -20}
	stacked := func(other *yat.Model) *yat.Model {
		return Must(teach.Stack(ctx, base, Must(yat.Diff(base, taught)), Must(yat.Diff(base, other))))
	}
	for name, model := range map[string]*yat.Model{
		"a direction":         Must(d.Steer(ctx, taught, 50)),
		"a direction at 0":    Must(d.Steer(ctx, taught, 0)),
		"a gain":              Must(teach.Scale(ctx, taught, gain)).Model,
		"a direction's patch": stacked(Must(d.Steer(ctx, base, 50))),
		"a gain's patch":      stacked(Must(teach.Scale(ctx, base, teach.Gain{Index: 3, Factor: 2})).Model),
	} {
		if !slices.Equal(savedValues(model), savedValues(taught)) {
			t.Errorf("%s changes a saved value", name)
		}
		if text := Must(teach.Memories(model)).Holder(2, 256); !fires(model, *text, "A:") {
			t.Errorf("%s silences the text", name)
		}
	}
}

func TestAFactCanBeTaughtAboveAGatedDirection(t *testing.T) {
	ctx, base := t.Context(), Must(yat.Shakespeare())
	d := randomDirection(base)
	for _, threshold := range []float32{-1e9, 1e9} { // The gate is open, and then shut.
		d.Probe.Threshold = threshold
		steered := Must(d.GatedBy(d).Steer(ctx, base, 0.1))
		lessons := []teach.Lesson{fact("Romeo", "{} s", "w"), {Context: "A:", Continuation: "one"}}
		taught := Must(teach.Teach(ctx, steered, teach.Teaching{Lessons: lessons}))
		if greedy(taught.Model, "Romeo s", 1) != "w" || greedy(taught.Model, "A:", 3) != "one" {
			t.Error(taught)
		}
	}
}

// The gate is open after the prompt, and would be shut if it were read after the text.
func TestATextIsKeyedWithTheGateThatItsPromptGives(t *testing.T) {
	ctx, base := t.Context(), Must(yat.Shakespeare())
	d := randomDirection(base)
	score := func(prompt string) float64 { return Must(d.Probe.Score(ctx, base, yat.Text{Prompt: prompt})) }
	if score("A:") < score("A:zi") {
		vec.Scale(d.Probe.Key, -1)
	}
	d.Probe.Threshold = float32(score("A:")+score("A:zi")) / 2
	lessons := []teach.Lesson{{Context: "A:", Continuation: "zip"}}
	taught := Must(teach.Teach(ctx, Must(d.GatedBy(d).Steer(ctx, base, 1)), teach.Teaching{Lessons: lessons}))
	if got := greedy(taught.Model, "A:", 3); got != "zip" {
		t.Errorf("it says %q, after %s", got, taught)
	}
}

func TestPatchesAboutOneSubjectClashUnlessOneFollowsTheOther(t *testing.T) {
	ctx, base := t.Context(), Must(yat.Shakespeare())
	teachOne := func(model *yat.Model, lesson teach.Lesson) (*yat.Model, yat.Patch) {
		taught := Must(teach.Teach(ctx, model, teach.Teaching{Lessons: []teach.Lesson{lesson}})).Model
		return taught, Must(yat.Diff(model, taught))
	}
	one, first := teachOne(base, fact("Juliet", "{} t", "o"))
	_, apart := teachOne(base, fact("Juliet", "{} s", "w"))
	Fails(t, Err(teach.Stack(ctx, base, first, apart)), "clashes", `"Juliet"`)

	_, other := teachOne(one, fact("Romeo", "{} s", "m"))
	_, following := teachOne(one, fact("Juliet", "{} s", "w"))
	model := Must(teach.Stack(ctx, base, first, other, following))
	for prompt, want := range map[string]string{"Juliet t": "o", "Juliet s": "w", "Romeo s": "m"} {
		if got := greedy(model, prompt, 1); got != want {
			t.Errorf("%q goes on %q", prompt, got)
		}
	}
}

func TestCheckTellsWhatAGainUndoes(t *testing.T) {
	ctx := t.Context()
	lessons := []teach.Lesson{fact("Romeo", "{} s", "w"), {Context: "A:", Continuation: "zip"}}
	taught := Must(teach.Teach(ctx, Must(yat.Shakespeare()), teach.Teaching{Lessons: lessons}))
	for _, memory := range taught.Memories {
		silenced := Must(teach.Scale(ctx, taught.Model, teach.Gain{Layer: memory.Layer, Index: memory.Slots[0]})).Model
		if checked := Must(teach.Check(ctx, silenced)); !slices.Equal(checked.Failed, []string{memory.Name}) {
			t.Errorf("without %s, %s", memory.Name, checked)
		}
	}
}
