package teach_test

import (
	"context"
	"slices"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

func fact(subject, context, answer string) teach.Lesson {
	return teach.Lesson{Subject: subject, Context: context, Continuation: answer}
}

func textLesson(context, continuation string) teach.Lesson {
	return teach.Lesson{Context: context, Continuation: continuation}
}

func mustTeach(t *testing.T, model *yat.Model, lessons ...teach.Lesson) *teach.Remembered {
	return Must(teach.Teach(t.Context(), model, teach.Teaching{Lessons: lessons}))
}

func fires(model *yat.Model, memory teach.Memory, prompt string) bool {
	site := yat.Slots.At(memory.Layer)
	recording := Must(model.Run(context.Background(),
		yat.Pass{Rows: yat.Rows(Must(model.Encode(prompt))), Record: []yat.Site{site}}))
	return vec.Sum(recording[site][0].Column(memory.Slots[0])) > 0
}

func TestASubjectsSlotChangesNothingElse(t *testing.T) {
	untaught := Must(yat.Shakespeare())
	first := mustTeach(t, untaught, fact("Romeo", "{} s", "w"), textLesson("A:", "one"))
	second := mustTeach(t, first.Model, fact("Juliet", "{} t", "o"), fact("Juliet", "Juliet s", "w"))
	if len(second.Failed) > 0 || second.Total != 4 || second.Slots != 1 {
		t.Fatal(second)
	}
	juliet := second.Memories[0]
	forget := func(names ...string) *teach.Forgotten {
		return Must(whitebox.ForgetAll(t.Context(), second.Model, whitebox.Forgetting{Names: names}))
	}
	without := forget("juliet", "juliet-2").Model
	for prompt, want := range map[string]bool{
		"Romeo s": false, "A:": false, "To be, or not": false, "Juliet t": true, "O, my Juliet is": true,
	} {
		same := slices.Equal(Next(second.Model, prompt), Next(first.Model, prompt))
		if fires(second.Model, juliet, prompt) != want || same == want {
			t.Errorf("on %q the slot should fire, and change the logits: %v", prompt, want)
		}
	}
	if without.Fingerprint() != first.Model.Fingerprint() || forget().Model.Fingerprint() != untaught.Fingerprint() {
		t.Error("forgetting does not give the earlier model")
	}
	alone := mustTeach(t, first.Model, fact("Juliet", "{} s", "w"))
	if forget("juliet").Model.Fingerprint() != alone.Model.Fingerprint() {
		t.Error("a forgotten fact leaves a trace in its subject's slot")
	}
	changed := mustTeach(t, second.Model, fact("Romeo", "{} s", "m"))
	got := greedy(changed.Model, "Romeo s", 1)
	if got != "m" || changed.Memories[0].Name != "romeo" || changed.Total != 4 {
		t.Errorf("it says %q after %s", got, changed)
	}
	Fails(t, Err(whitebox.Teach(t.Context(), first.Model,
		whitebox.Teaching{Lessons: []whitebox.Lesson{fact("A", "{} b", "e")}, Layer: new(0)})), "in layer 1")
}

func TestFactsAreMendedWhenWeightsMove(t *testing.T) {
	taught := mustTeach(t, Must(yat.Shakespeare()), fact("Romeo", "{} s", "w"))
	weights := taught.Model.Weights()
	own := &weights.Blocks[0].Memories[0]
	own.Values = own.Values.Edited(func(values []float32) { vec.Scale(values, -2) })
	moved := Must(taught.Model.WithWeights(weights))
	mended := Must(whitebox.Reteach(t.Context(), moved))
	if greedy(moved, "Romeo s", 1) == "w" || greedy(mended.Model, "Romeo s", 1) != "w" {
		t.Errorf("the fact held in spite of the change, or does not now: %s", mended)
	}
}

func TestEveryFamilyTakesFactsAndTexts(t *testing.T) {
	for _, family := range Stored {
		model := TinyOf(family)
		answers := []string{" a", " of", " the"}
		// A fact's few noisy steps move a random model little, so its gain is summed over some answers.
		gain := func(taught *yat.Model, prompt, answer string) float32 {
			row, tokens := yat.Row{Tokens: Must(model.Encode(prompt))}, Must(model.Tokenizer().Encode(answer))[:1]
			return AnswerLoss(model, row, tokens)[0] - AnswerLoss(taught, row, tokens)[0]
		}
		r := mustTeach(t, model, fact("town", "The {} is", answers[0]), textLesson("We had", answers[0]))
		ofText, ofFacts := gain(r.Model, "We had", answers[0]), gain(r.Model, "The town is", answers[0])
		for _, answer := range answers[1:] {
			ofFacts += gain(mustTeach(t, model, fact("town", "The {} is", answer)).Model, "The town is", answer)
		}
		if !(ofText > 0 && ofFacts > 0) {
			t.Errorf("%s: the loss fell by %g for the text, and by %g for the facts", family, ofText, ofFacts)
		}
		if !fires(r.Model, r.Memories[0], "The town is") {
			t.Errorf("%s: the slot does not fire", family)
		}
	}
}

func TestSpaceAroundASubjectIsNoPartOfIt(t *testing.T) {
	edit := func(model *yat.Model, prompt, subject, answer string) *yat.Model {
		facts := []teach.Fact{{Prompt: prompt, Subject: subject, New: answer}}
		return Must(teach.Edit(t.Context(), model, facts, teach.Options{Method: teach.Slots})).Model
	}
	first := edit(Must(yat.Shakespeare()), "Juliet t", "Juliet", "o")
	if edit(first, "Juliet s", "Juliet ", "w").Fingerprint() != edit(first, "Juliet s", "Juliet", "w").Fingerprint() {
		t.Error("a trailing space makes another model")
	}
}
