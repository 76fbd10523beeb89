package teach

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/cache"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/yat"
)

// Scores are in percent, as means over facts. Of two answers, the one with the lower
// mean loss per token wins a prompt; with no true answer, the new one wins if it is
// the greedy one. A measure that no fact has prompts for is nil.
type Scores struct {
	// Replies matter most: the rest feed the model its answer, and flatter an edit.
	Replies       Replies  `json:"replies"`
	Efficacy      float64  `json:"efficacy"`              // the new answer wins the fact's own prompt
	Paraphrase    *float64 `json:"paraphrase"`            // the new answer wins the paraphrases
	Neighbourhood *float64 `json:"neighbourhood"`         // the true answer wins the neighbours
	Score         float64  `json:"score" nullable:"true"` // their harmonic mean, as in CounterFact; NaN, or null, without all three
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

func (s Scores) measured() *float64 {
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
	}{layer, fields(s), s.measured()})
}

func (s Scores) String() string {
	return fmt.Sprintf("%s  %s%s", s.Replies, s.forced(), s.Skipped.Note())
}

func (s Scores) forced() string {
	return fmt.Sprintf("efficacy %5.1f  paraphrase %s  neighbourhood %s  score %s  loss %.4f  after subjects %.2f",
		s.Efficacy, optional(s.Paraphrase), optional(s.Neighbourhood), optional(s.measured()), s.Loss, s.SubjectLoss)
}

func (e exam) scores(marks []mark, loss float64) Scores {
	passed, top := func(m mark) bool { return m.passed }, func(m mark) bool { return m.top }
	s := Scores{
		Efficacy: *e.share(marks, own, passed), Paraphrase: e.share(marks, paraphrase, passed), Neighbourhood: e.share(marks, neighbour, passed),
		Top: *e.share(marks, own, top), ParaphraseTop: e.share(marks, paraphrase, top), Spill: *e.share(marks, otherRelation, top),
		Replies: e.replies(marks), Score: math.NaN(), Loss: loss, SubjectLoss: e.meanLoss(marks, sequel),
	}
	if s.Paraphrase != nil && s.Neighbourhood != nil {
		s.Score = 3 / (1/s.Efficacy + 1 / *s.Paraphrase + 1 / *s.Neighbourhood)
	}
	return s
}

//go:embed ordinary.txt
var ordinary string

// Ordinary is the text behind [Scores].Loss: about 900 tokens of everyday prose,
// written for the purpose by a language model.
func Ordinary() string { return ordinary }

// ordinaryLoss takes longer than teaching a fact, so a pretrained model's is kept. Slots that the text does not fire make no difference to it.
func ordinaryLoss(ctx context.Context, model *yat.Model) (float64, error) {
	tokens, err := model.Tokenizer().Encode(tokenizers.DropUnknown(model.Tokenizer(), ordinary))
	if err != nil {
		return 0, err
	}
	windows, written, path := data.Windows(tokens, model.TextWindow()), model.Written(), ""
	written.Memories = slices.DeleteFunc(written.Memories, func(p yat.Placed) bool {
		return p.Names != nil && !slices.ContainsFunc(windows, func(window []int32) bool { return p.Names.In(model.Pieces(window)) != nil })
	})
	if model, err = model.WithWritten(written); err != nil {
		return 0, err
	} else if model.Pretrained() {
		path = cache.Path("losses", model.Fingerprint(), ordinary)
	}
	loss, err := cache.Tensor(path, func() (*yat.Tensor, error) {
		loss, err := model.Loss(ctx, windows)
		return yat.Filled(float32(loss), 1), err
	})
	if err != nil {
		return 0, err
	}
	return float64(loss.Values()[0]), nil
}

// Evaluate scores a model on facts, before or after an edit.
func Evaluate(ctx context.Context, model *yat.Model, facts []Fact) (Scores, error) {
	facts, skipped, err := Usable(model, facts)
	if err != nil {
		return Scores{}, err
	}
	e, err := examOf(model, facts, false)
	if err != nil {
		return Scores{}, err
	}
	scores, _, err := e.grade(ctx, model, func(int, int) {})
	scores.Skipped = skipped
	return scores, err
}

func (e exam) grade(ctx context.Context, model *yat.Model, report func(done, total int)) (Scores, []mark, error) {
	marks, err := e.sit(ctx, model, report)
	if err != nil {
		return Scores{}, nil, err
	}
	loss, err := ordinaryLoss(ctx, model)
	return e.scores(marks, loss), marks, err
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
	fmt.Fprintf(&text, "%% of replies with the answer\n  before  %s\n  pasted  %s\n  after   %s\nCounterFact's scores\n  before  %s\n  after   %s",
		c.Before.Replies, c.Pasted, c.After.Replies, c.Before.forced(), c.After.forced())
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
	e, err := examOf(before, facts, false)
	if err != nil {
		return nil, err
	}
	c := &Comparison{Failed: []Case{}, Damaged: []Case{}, Spilled: []Case{}, Skipped: skipped}
	var was, is []mark
	if c.Before, was, err = e.grade(ctx, before, progress.Of(ctx, "scoring before")); err != nil {
		return nil, err
	}
	if c.After, is, err = e.grade(ctx, after, progress.Of(ctx, "scoring after")); err != nil {
		return nil, err
	}
	if c.Pasted, err = Judge(ctx, before, facts, true); err != nil {
		return nil, err
	}
	for i, q := range e {
		one, worse := Case{facts[q.fact].Record - 1, q.prompt, facts[q.fact].New}, was[i].passed && !is[i].passed
		switch {
		case q.kind == own && is[i].said == 0:
			c.Failed = append(c.Failed, one)
		case q.kind == neighbour && worse:
			c.Damaged = append(c.Damaged, one)
		case q.kind == otherRelation && was[i].said == 0 && is[i].said > 0:
			c.Spilled = append(c.Spilled, one)
		}
	}
	return c, nil
}
