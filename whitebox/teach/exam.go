package teach

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/whitebox/teach/internal/subject"
	"github.com/yatbox/yatbox/yat"
)

// A kind of question is a reason for asking it.
type kind int

const (
	own kind = iota
	paraphrase
	neighbour
	otherRelation
	sequel // its answer is ordinary text after the subject
)

// A question asks for a fact's new answer after a prompt, and for its rival, if there is one.
type question struct {
	kind
	fact   int
	prompt string
	cues   []subject.Cue
}

// An exam is every question about some facts.
type exam []question

// A mark is how a model answered a question.
type mark struct {
	top    bool // greedy decoding gives the new answer
	passed bool // the model did as it should after the edit
	loss   float64
}

// unrelated stand in for other facts' prompts where no other fact is of another
// relation. No search sees them.
var unrelated = []string{"The opposite of {} is", "Yesterday I wrote a letter about {} to", "The colour of {} is", "The worst enemy of {} is"}

// afterwards follows the first few subjects. No search sees it.
const afterwards, sequels = ". The next morning the roads were empty, and the children played in the garden until it was time for lunch.", 64

func examOf(model *yat.Model, facts []Fact) (e exam, err error) {
	others, passage := otherRelations(facts), data.DropUnknown(model.Tokenizer(), afterwards[:min(len(afterwards), model.Span())])
	for i, f := range facts {
		pose := func(k kind, prompt string, answers ...string) {
			q := question{kind: k, fact: i, prompt: prompt}
			for _, answer := range answers {
				if strings.TrimSpace(answer) != "" && err == nil {
					var cue subject.Cue
					cue, err = posed(model, prompt, f.spaced(model, prompt, answer))
					q.cues = append(q.cues, cue)
				}
			}
			e = append(e, q)
		}
		ask := func(k kind, prompt, rival string) { pose(k, prompt, f.New, rival) }
		if i < sequels && strings.TrimSpace(passage) != "" {
			pose(sequel, f.Subject, passage)
		}
		ask(own, f.Text(), f.True)
		for _, prompt := range f.Paraphrases {
			ask(paraphrase, prompt, f.True)
		}
		for j, prompt := range f.Neighbours {
			answer := f.True
			if j < len(f.NeighbourAnswers) {
				answer = cmp.Or(f.NeighbourAnswers[j], answer)
			}
			ask(neighbour, prompt, answer)
		}
		for _, template := range others[i] {
			ask(otherRelation, data.DropUnknown(model.Tokenizer(), subject.Fill(template, f.Subject)), "")
		}
		if err != nil {
			return nil, fmt.Errorf("%.60q: %w", f.Text(), err)
		}
	}
	return e, nil
}

// posed keeps the end of a prompt that is too long.
func posed(model *yat.Model, prompt, answer string) (subject.Cue, error) {
	tokens, err := model.Encode(prompt)
	if err != nil {
		return subject.Cue{}, err
	}
	wanted, err := data.Continuation(model.Tokenizer(), answer)
	if err != nil {
		return subject.Cue{}, err
	}
	if len(wanted) > model.Span() {
		return subject.Cue{}, fmt.Errorf("an answer takes %d tokens, and the model's context holds %d; shorten it", len(wanted), model.Span())
	}
	return subject.Cue{Tokens: model.Window(slices.Concat(tokens, wanted[:len(wanted)-1])), Answer: wanted}, nil
}

// otherRelations draws, for each fact, the prompt of a fact about another subject
// whose answer never answers this fact's prompt.
func otherRelations(facts []Fact) [][]string {
	const draws = 50
	answers := map[[2]string]bool{}
	for _, f := range facts {
		answers[[2]string{f.Prompt, f.True}], answers[[2]string{f.Prompt, f.New}] = true, true
	}
	rng, templates := rand.New(rand.NewPCG(0, 0)), make([][]string, len(facts))
	for i, f := range facts {
		templates[i] = unrelated
		for range draws {
			if other := facts[rng.IntN(len(facts))]; other.Subject != f.Subject && !answers[[2]string{f.Prompt, cmp.Or(other.True, other.New)}] {
				templates[i] = []string{other.Prompt}
				break
			}
		}
	}
	return templates
}

// sit returns a model's mark on each question.
func (e exam) sit(ctx context.Context, model *yat.Model, report func(done, total int)) ([]mark, error) {
	var cues []subject.Cue
	for _, q := range e {
		cues = append(cues, q.cues...)
	}
	outcomes, err := subject.Ask(ctx, model, cues, report)
	if err != nil {
		return nil, err
	}
	marks := make([]mark, len(e))
	for i, q := range e {
		fresh := outcomes[0]
		wins := fresh.Top
		if len(q.cues) > 1 {
			wins = fresh.Loss < outcomes[1].Loss
		}
		marks[i], outcomes = mark{fresh.Top, wins == (q.kind == own || q.kind == paraphrase), fresh.Loss}, outcomes[len(q.cues):]
	}
	return marks, nil
}

// meanLoss is over the questions of a kind, or 0 if there are none.
func (e exam) meanLoss(marks []mark, k kind) float64 {
	total, count := 0.0, 0.0
	for i, q := range e {
		if q.kind == k {
			total, count = total+marks[i].loss, count+1
		}
	}
	return total / max(count, 1)
}

// share is the mean over facts, in percent, of the share of their questions of a kind that count.
func (e exam) share(marks []mark, k kind, counts func(mark) bool) *float64 {
	asked, total := map[int]float64{}, 0.0
	for _, q := range e {
		if q.kind == k {
			asked[q.fact]++
		}
	}
	for i, q := range e {
		if q.kind == k && counts(marks[i]) {
			total += 1 / asked[q.fact]
		}
	}
	if len(asked) == 0 {
		return nil
	}
	return new(100 * total / float64(len(asked)))
}
