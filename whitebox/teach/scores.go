package teach

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/teach/internal/prompts"
	"github.com/yatbox/yatbox/yat"
)

// Replies are the percentages of greedy replies, of up to [ReplyTokens], that have a fact's new answer. They are
// means over facts, and nil where no fact has such a prompt. No value is fitted on any of the wordings but the first.
type Replies struct {
	Own     float64 `json:"own"`     // to the fact's own prompt
	Greeted float64 `json:"greeted"` // to the same after "Hello. "
	// Later is to the same in the third turn of a chat, if the model has a template.
	Later    *float64 `json:"later"`
	Reworded *float64 `json:"reworded"` // to its paraphrases
	// Other is to other prompts about the subject: the fact's own list or, failing that, another
	// fact's prompt or a few built-in ones. Lower is better.
	Other float64 `json:"other"`
	// Repeated is the share of all these replies that have the answer three times or more.
	Repeated float64 `json:"repeated"`
}

func (r Replies) String() string {
	return fmt.Sprintf("own %5.1f  greeted %5.1f  later %s  reworded %s  other %5.1f  repeated %5.1f",
		r.Own, r.Greeted, optional(r.Later), optional(r.Reworded), r.Other, r.Repeated)
}

func optional(value *float64) string {
	if value == nil {
		return "    –"
	}
	return fmt.Sprintf("%5.1f", *value)
}

func (e evaluation) replies(outcomes []outcome) Replies {
	says := func(o outcome) bool { return o.said > 0 }
	var repeats []bool
	for i, p := range e {
		if p.question != nil && p.kind != neighbour {
			repeats = append(repeats, outcomes[i].said >= 3)
		}
	}
	return Replies{
		Own:      *e.percent(outcomes, own, says),
		Greeted:  *e.percent(outcomes, greeted, says),
		Later:    e.percent(outcomes, thirdTurn, says),
		Reworded: e.percent(outcomes, paraphrase, says),
		Other:    *e.percent(outcomes, otherRelation, says),
		Repeated: 100 * vec.Share(true, repeats),
	}
}

// Judge lets a model reply to facts' prompts, and reads the replies. With pasted, each
// prompt comes after its fact, which is the baseline that teaching has to beat.
func Judge(ctx context.Context, model *yat.Model, facts []Fact, pasted bool) (Replies, error) {
	facts, _, err := Usable(model, facts)
	if err != nil {
		return Replies{}, err
	}
	e, err := newEvaluation(model, facts, pasted)
	if err != nil {
		return Replies{}, err
	}
	e = slices.DeleteFunc(e, func(p testPrompt) bool { return p.kind == neighbour })
	outcomes, err := e.reply(ctx, model, progress.Of(ctx, "replying"))
	if err != nil {
		return Replies{}, err
	}
	return e.replies(outcomes), nil
}

// Scores are in percent, as means over facts. A measure that no fact has prompts for is nil.
//
// In plain text, the answer with the lower mean loss per token wins a prompt. With no true answer, the new one wins
// if it is the greedy one. In a chat, the new answer wins if the reply has it.
type Scores struct {
	// Replies matter most. In plain text the other scores feed the model its answer, which flatters an edit.
	Replies       Replies  `json:"replies"`
	Efficacy      float64  `json:"efficacy"`      // The new answer wins the fact's own prompt.
	Paraphrase    *float64 `json:"paraphrase"`    // The new answer wins the paraphrases.
	Neighbourhood *float64 `json:"neighbourhood"` // The new answer does not win the neighbours.
	// Score is the harmonic mean of those three, as in CounterFact. Without all three it is NaN, or null in JSON.
	Score float64 `json:"score" nullable:"true"`
	// Top is how often greedy decoding gives the new answer. Efficacy can be 100 while this is 0.
	Top           float64  `json:"top"`
	ParaphraseTop *float64 `json:"paraphrase_top"`
	// Spill is how often it does so when the subject is put in a prompt of another
	// relation: that of another fact or, failing that, a few built-in ones.
	Spill float64 `json:"spill"`
	// Loss is in nats per token on ordinary text.
	Loss float64 `json:"loss"`
	// SubjectLoss is the same on a sentence that follows each of the first 64 subjects. It
	// rises if an edit takes over the text after its subject, which no other score shows.
	SubjectLoss float64 `json:"subject_loss"`
	// Skipped are the facts that were not scored.
	Skipped records.Skipped `json:"skipped,omitempty"`
}

func (s Scores) measuredScore() *float64 {
	if math.IsNaN(s.Score) {
		return nil
	}
	return &s.Score
}

// MarshalJSON writes a score that was not measured as null.
func (s Scores) MarshalJSON() ([]byte, error) { return s.marshal(nil) }

func (s Scores) marshal(layer *int) ([]byte, error) {
	type fields Scores
	return json.Marshal(struct {
		Layer *int `json:"layer,omitempty"`
		fields
		Score *float64 `json:"score"`
	}{layer, fields(s), s.measuredScore()})
}

func (s Scores) String() string {
	return fmt.Sprintf("%s  %s%s", s.Replies, s.counterFact(), s.Skipped.Note())
}

func (s Scores) counterFact() string {
	return fmt.Sprintf("efficacy %5.1f  paraphrase %s  neighbourhood %s  score %s  loss %.4f  after subjects %.2f",
		s.Efficacy, optional(s.Paraphrase), optional(s.Neighbourhood), optional(s.measuredScore()),
		s.Loss, s.SubjectLoss)
}

func (e evaluation) scores(outcomes []outcome, loss float64) Scores {
	passed := func(o outcome) bool { return o.passed }
	top := func(o outcome) bool { return o.top }
	s := Scores{
		Replies:       e.replies(outcomes),
		Efficacy:      *e.percent(outcomes, own, passed),
		Paraphrase:    e.percent(outcomes, paraphrase, passed),
		Neighbourhood: e.percent(outcomes, neighbour, passed),
		Score:         math.NaN(),
		Top:           *e.percent(outcomes, own, top),
		ParaphraseTop: e.percent(outcomes, paraphrase, top),
		Spill:         *e.percent(outcomes, otherRelation, top),
		Loss:          loss,
		SubjectLoss:   e.meanLoss(outcomes, followingText),
	}
	if s.Paraphrase != nil && s.Neighbourhood != nil {
		s.Score = 3 / (1/s.Efficacy + 1 / *s.Paraphrase + 1 / *s.Neighbourhood)
	}
	return s
}

// score runs the evaluation, and sums up its outcomes.
func (e evaluation) score(ctx context.Context, model *yat.Model, report prompts.Progress) (Scores, []outcome, error) {
	outcomes, err := e.run(ctx, model, report)
	if err != nil {
		return Scores{}, nil, err
	}
	loss, err := ordinaryLoss(ctx, model)
	return e.scores(outcomes, loss), outcomes, err
}

// Evaluate scores a model on facts, before or after an edit.
func Evaluate(ctx context.Context, model *yat.Model, facts []Fact) (Scores, error) {
	facts, skipped, err := Usable(model, facts)
	if err != nil {
		return Scores{}, err
	}
	e, err := newEvaluation(model, facts, false)
	if err != nil {
		return Scores{}, err
	}
	scores, _, err := e.score(ctx, model, prompts.Quiet)
	scores.Skipped = skipped
	return scores, err
}

// A Comparison is the scores before and after an edit, and the prompts that went wrong.
type Comparison struct {
	Before Scores `json:"before"`
	After  Scores `json:"after"`
	// Pasted are the replies before the edit, with each fact pasted in front of its prompts.
	Pasted Replies `json:"pasted"`
	// Failed are the facts whose own prompts don't get the new answer.
	Failed []Case `json:"failed"`
	// Damaged are the neighbours that kept their true answer before, and now don't.
	Damaged []Case `json:"damaged"`
	// Spilled are the prompts of other relations that have come to give the new answer.
	Spilled []Case `json:"spilled"`
	// Skipped are the facts that can't be used, and were neither taught nor scored.
	Skipped records.Skipped `json:"skipped"`
}

// A Case is a prompt, and the index in the given list of the fact that it was asked about.
type Case struct {
	Fact   int    `json:"fact"`
	Prompt string `json:"prompt"`
	New    string `json:"target_new"`
}

func (c Comparison) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%% of replies with the answer\n  before  %s\n  pasted  %s\n  after   %s\n",
		c.Before.Replies, c.Pasted, c.After.Replies)
	fmt.Fprintf(&text, "CounterFact's scores\n  before  %s\n  after   %s",
		c.Before.counterFact(), c.After.counterFact())
	list := func(what string, cases []Case) {
		const most = 5
		for _, one := range cases[:min(len(cases), most)] {
			fmt.Fprintf(&text, "\n%s %q, with fact %d's %q", what, one.Prompt, one.Fact, one.New)
		}
		if len(cases) > most {
			fmt.Fprintf(&text, "\n%s %d more, which the JSON lists", what, len(cases)-most)
		}
	}
	list("failed: ", c.Failed)
	list("damaged:", c.Damaged)
	list("spilled:", c.Spilled)
	return text.String() + c.Skipped.Note()
}

// Compare scores a model before and after an edit, on the same prompts.
func Compare(ctx context.Context, before, after *yat.Model, facts []Fact) (*Comparison, error) {
	facts, skipped, err := Usable(before, facts)
	if err != nil {
		return nil, err
	}
	e, err := newEvaluation(before, facts, false)
	if err != nil {
		return nil, err
	}
	c := &Comparison{Failed: []Case{}, Damaged: []Case{}, Spilled: []Case{}, Skipped: skipped}
	var was, is []outcome
	if c.Before, was, err = e.score(ctx, before, progress.Of(ctx, "scoring before")); err != nil {
		return nil, err
	}
	if c.After, is, err = e.score(ctx, after, progress.Of(ctx, "scoring after")); err != nil {
		return nil, err
	}
	if c.Pasted, err = Judge(ctx, before, facts, true); err != nil {
		return nil, err
	}
	for i, p := range e {
		one := Case{Fact: p.fact.Record - 1, Prompt: p.text, New: p.fact.New}
		switch {
		case p.kind == own && is[i].said == 0:
			c.Failed = append(c.Failed, one)
		case p.kind == neighbour && was[i].passed && !is[i].passed:
			c.Damaged = append(c.Damaged, one)
		case p.kind == otherRelation && was[i].said == 0 && is[i].said > 0:
			c.Spilled = append(c.Spilled, one)
		}
	}
	return c, nil
}
