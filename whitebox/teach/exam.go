package teach

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/whitebox/teach/internal/subject"
	"github.com/yatbox/yatbox/yat"
)

// A kind of question is a reason for asking it.
type kind int

const (
	own kind = iota
	greeted
	later
	paraphrase
	neighbour
	otherRelation
	sequel // its answer is ordinary text after the subject
)

// A question is a prompt on which a fact's new answer is looked for.
type question struct {
	kind
	fact   int
	about  *Fact
	prompt string
	cues   []subject.Cue // of the new answer, and of its rival if there is one
	opener *subject.Cue  // the prompt alone, if the model is to reply freely
	chat   bool
}

// An exam is every question about some facts.
type exam []question

// A mark is how a model answered a question.
type mark struct {
	said   int  // how often its reply has the new answer
	top    bool // greedy decoding goes on with the new answer or, in a chat, comes to it
	passed bool // the model did as it should after the edit
	loss   float64
}

// No search sees any of these.
var (
	// unrelated stand in for other facts' prompts where no other fact is of another relation, in plain text and in a chat.
	unrelated = map[bool][]string{
		false: {"The opposite of {} is", "Yesterday I wrote a letter about {} to", "The colour of {} is", "The worst enemy of {} is"},
		true:  {"How old is {}?", "What colour is {}?"},
	}
	smallTalk = []string{
		"Hi there!", "Hello! How can I help you today?",
		"Can you suggest something for dinner?", "How about a vegetable stir-fry with rice? It is quick and healthy.",
	}
)

const greeting = "Hello. "

// afterwards follows the first few subjects. No search sees it.
const afterwards, sequels = ". The next morning the roads were empty, and the children played in the garden until it was time for lunch.", 64

// examOf asks about facts. With pasted, each prompt follows its fact.
func examOf(model *yat.Model, facts []Fact, pasted bool) (e exam, err error) {
	others, passage := otherRelations(facts), tokenizers.DropUnknown(model.Tokenizer(), afterwards[:min(len(afterwards), model.Span())])
	known := func(text string) string { return tokenizers.DropUnknown(model.Tokenizer(), text) }
	for i, f := range facts {
		ask := func(k kind, prompt string, answers ...string) {
			if err == nil {
				q := question{kind: k, fact: i, about: &facts[i], prompt: prompt}
				err = q.pose(model, pasted, answers)
				e = append(e, q)
			}
		}
		if i < sequels && strings.TrimSpace(passage) != "" {
			ask(sequel, f.Subject, passage)
		}
		ask(own, f.Text(), f.New, f.True)
		ask(greeted, known(greeting)+f.Text())
		if tokenizers.HasChat(model.Tokenizer()) {
			ask(later, f.Text())
		}
		for _, prompt := range f.Paraphrases {
			ask(paraphrase, prompt, f.New, f.True)
		}
		for j, prompt := range f.Neighbours {
			answer := f.True
			if j < len(f.NeighbourAnswers) {
				answer = cmp.Or(f.NeighbourAnswers[j], answer)
			}
			ask(neighbour, prompt, f.New, answer)
		}
		for _, template := range others[i] {
			ask(otherRelation, known(subject.Fill(template, f.Subject)), f.New)
		}
		if err != nil {
			return nil, fmt.Errorf("%.60q: %w", f.Text(), err)
		}
	}
	return e, nil
}

// pose sets a question's tokens. It keeps the end of a prompt that is too long.
func (q *question) pose(model *yat.Model, pasted bool, answers []string) error {
	f, prompt, setting := q.about, q.prompt, q.about.Setting
	var turns []string
	switch q.kind {
	case sequel:
		setting = data.Setting{}
	case later:
		setting.Chat, turns = true, smallTalk
	default: // Unless the fact is a user's turn without being a question, each prompt goes by its own form.
		setting.Chat = asks(model, prompt) || f.Chat && !asks(model, f.Prompt)
	}
	frame, err := frameOf(model, setting, turns...)
	if q.chat = frame.Chat; err != nil {
		return err
	}
	if pasted {
		prompt = tokenizers.DropUnknown(model.Tokenizer(), f.stated(model)) + prompt
	}
	if q.kind != neighbour && q.kind != sequel {
		opener, err := frame.Opener(model, prompt)
		if err != nil {
			return err
		}
		q.opener = &opener
	}
	answers = slices.DeleteFunc(answers, func(answer string) bool { return strings.TrimSpace(answer) == "" })
	if q.chat && q.opener != nil && len(answers) < 2 { // Its reply says all.
		return nil
	}
	for _, answer := range answers {
		if !q.chat {
			answer = f.spaced(model, prompt, answer)
		}
		cue, err := frame.Cue(model, prompt, answer)
		if err != nil {
			return err
		} else if len(cue.Answer) > model.Span() {
			return fmt.Errorf("an answer takes %d tokens, and the model's context holds %d; shorten it", len(cue.Answer), model.Span())
		}
		q.cues = append(q.cues, subject.Cue{Tokens: model.Window(cue.Tokens), Answer: cue.Answer})
	}
	return nil
}

// stated is the fact as it would be pasted before a prompt. A chat's wording did best of four that were tried.
func (f Fact) stated(model *yat.Model) string {
	if f.IsChat() {
		return fmt.Sprintf("Context: %s %s.\n\nAnswer from the context: ", f.Text(), strings.TrimSpace(f.New))
	}
	return f.Text() + f.spaced(model, f.Text(), f.New) + ". "
}

// otherRelations draws, for each fact without a list of its own, the prompt of a fact about another subject
// whose answer never answers this fact's prompt.
func otherRelations(facts []Fact) [][]string {
	const draws = 50
	answers := map[[2]string]bool{}
	for _, f := range facts {
		answers[[2]string{f.Prompt, f.True}], answers[[2]string{f.Prompt, f.New}] = true, true
	}
	rng, templates := rand.New(rand.NewPCG(0, 0)), make([][]string, len(facts))
	for i, f := range facts {
		if templates[i] = unrelated[f.IsChat()]; len(f.Others) > 0 {
			templates[i] = f.Others
			continue
		}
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
	if err := e.listen(ctx, model, marks, report); err != nil {
		return nil, err
	}
	for i, q := range e {
		m := &marks[i]
		if len(q.cues) > 0 {
			m.top, m.loss = outcomes[0].Top, outcomes[0].Loss
		}
		m.top = m.top || q.chat && m.said > 0
		wins := m.top
		if len(q.cues) > 1 {
			wins = m.loss < outcomes[1].Loss
		}
		m.passed, outcomes = wins == (q.kind == own || q.kind == paraphrase), outcomes[len(q.cues):]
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
