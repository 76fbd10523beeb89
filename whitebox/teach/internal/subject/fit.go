// Package subject fits the value of a subject's slot: the vector that, added to the stream at the subject's name,
// makes a model give the answers of all its facts. docs/editing.md explains the method.
package subject

import (
	"context"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/names"
	"github.com/yatbox/yatbox/whitebox/teach/internal/prompts"
	"github.com/yatbox/yatbox/whitebox/teach/internal/search"
	"github.com/yatbox/yatbox/yat"
)

// Recipe names this way of fitting, so that a stopped run of another is not taken up. Change it when the fit changes.
const Recipe = "slots 3"

// The settings of the fit.
const (
	stride   = 0.28 // of the first step, relative to the stream's length; longer steps blot out who the subject is
	halfLife = 4    // steps, after which the stride is half that
	momentum = 0.5
	noise    = 0.6 // relative to the value's length, so that the value leans on nothing fragile
	// sideWeight is that of a lead-in's token and of a kept prediction, beside 1 for a token of the answer.
	sideWeight = 0.5
	// extraSteps is how many steps may follow the schedule, for as long as a fact does not hold.
	extraSteps = 8
	// A guard asks for the fact itself if the answer is at least this likely there, relative to the fact's own prompt.
	sameRelation = 0.3
)

// A Slot holds the facts about one subject.
type Slot struct {
	Names []string // its own, and then any aliases
	Facts []Fact
	Value []float32
}

// A Fact is an answer that follows a template or, in a chat, that the reply to the template has.
type Fact struct {
	prompts.Frame
	Template, Answer string
	// leadIn is the start of that reply, up to the answer, with a blank for the subject.
	leadIn string
}

// A Fitter fits values for the slots of one layer.
type Fitter struct {
	model  *yat.Model
	layer  int
	search *search.Search
	// chats has the frame of each of the conversations. It is empty if the model has no chat template.
	chats []prompts.Frame
}

// NewFitter returns the fitter for a layer.
func NewFitter(model *yat.Model, layer int) *Fitter {
	model = yat.Rough(model)
	f := &Fitter{model: model, layer: layer, search: search.New(model, yat.FFNOutput.At(layer))}
	for _, turns := range conversations {
		if frame, err := prompts.Chat(model, prompts.Turns(turns...)...); err == nil {
			f.chats = append(f.chats, frame)
		}
	}
	return f
}

// ReportSteps has each step of a fit reported to a function.
func (f *Fitter) ReportSteps(report func(done, total int)) { f.search.Progress = report }

// Fit returns a row with each slot's value. The slots don't affect each other.
func (f *Fitter) Fit(ctx context.Context, slots []*Slot) (*yat.Tensor, error) {
	return f.from(ctx, slots, 0)
}

// Repair returns a row with what to add to each slot's value, which the model has already. It skips the schedule,
// and so takes short steps without guards, and no more of them than the answers need.
func (f *Fitter) Repair(ctx context.Context, slots []*Slot) (*yat.Tensor, error) {
	return f.from(ctx, slots, len(schedule))
}

func (f *Fitter) from(ctx context.Context, slots []*Slot, step int) (*yat.Tensor, error) {
	if err := writeLeadIns(ctx, f.model, slots); err != nil {
		return nil, err
	}
	problems := make([]search.Problem, len(slots))
	for i, slot := range slots {
		problems[i] = search.Problem{
			Objective: &objective{Fitter: f, slot: slot, names: &names.Table{Of: [][]string{slot.Names}}},
			Optimizer: &search.Normalised{Stride: stride, HalfLife: halfLife, Momentum: momentum},
		}
	}
	return f.search.Solve(ctx, problems, step, len(schedule)+extraSteps)
}

// An objective is the [search.Objective] of one slot.
type objective struct {
	*Fitter
	slot  *Slot
	names *names.Table
	// texts are those of the latest batch.
	texts []text
	// answers has the first token of each answer, with the probability that it had before the first step.
	answers []answerStart
	// answerFailed says that some answer, or its lead-in, did not come in the latest batch.
	answerFailed bool
}

type answerStart struct {
	token       int32
	probability float32
}

// Batch has each fact, and a guard if the step has one.
func (o *objective) Batch(ctx context.Context, step int) (batch search.Batch, err error) {
	if o.texts, err = o.textsAt(ctx, step); err != nil {
		return batch, err
	}
	if step < len(schedule) {
		batch.Noise = noise
	}
	// An answer that still fails half way through the extra steps gets the whole of those that are left.
	answerOnly := o.answerFailed && step >= len(schedule)+extraSteps/2
	for _, t := range o.texts {
		example := search.Example{Tokens: t.tokens(), Shared: t.Shared, Subject: t.subject, Recurs: t.kept == 0}
		for i, token := range t.Answer {
			target := search.Target{Token: token, Weight: 1}
			if answerOnly && i >= t.answerEnd {
				target.Weight = 0
			}
			if i < t.answerStart && step < len(schedule) {
				target.Weight = sideWeight
			}
			example.Targets = append(example.Targets, target)
		}
		for range t.kept {
			example.Targets = append(example.Targets, search.Target{Keep: true, Weight: sideWeight})
		}
		for _, answer := range o.answers {
			suppressed := search.Suppressed{Token: answer.token}
			if t.mayAskFact {
				suppressed.Waiver = sameRelation * answer.probability
			}
			example.Suppress = append(example.Suppress, suppressed)
		}
		batch.Examples = append(batch.Examples, example)
	}
	return batch, nil
}

// Met reports whether the schedule is over and every fact holds: greedy decoding writes its lead-in and its answer,
// and does not start the answer again.
func (o *objective) Met(step int, predictions [][]search.Prediction) bool {
	const surelyTop = 0.5 // The fit runs in low precision, so an answer must win by a margin.
	o.answerFailed = false
	repeats := false
	for i, t := range o.texts {
		for position, token := range t.Answer {
			p := predictions[i][position]
			switch {
			case position < t.answerStart:
				o.answerFailed = o.answerFailed || p.Top != token
			case position < t.answerEnd:
				o.answerFailed = o.answerFailed || p.Probability < surelyTop
			default:
				repeats = repeats || p.Top == t.Answer[t.answerStart]
			}
			if step == 0 && position == t.answerStart {
				o.noteAnswer(token, p.Probability)
			}
		}
	}
	return step >= len(schedule) && !o.answerFailed && !repeats
}

func (o *objective) noteAnswer(token int32, probability float32) {
	known := slices.ContainsFunc(o.answers, func(a answerStart) bool { return a.token == token })
	if !known && strings.TrimSpace(o.model.Tokenizer().Decode(token)) != "" {
		o.answers = append(o.answers, answerStart{token, probability})
	}
}
