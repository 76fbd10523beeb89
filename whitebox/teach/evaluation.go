package teach

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/whitebox/teach/internal/prompts"
	"github.com/yatbox/yatbox/yat"
)

// An evaluation is all the prompts on which some facts are tested.
type evaluation []testPrompt

// A promptKind is what a prompt tests.
type promptKind int

const (
	own           promptKind = iota // the fact's own prompt
	greeted                         // the same after a greeting
	thirdTurn                       // the same late in a chat
	paraphrase                      // the same in other words
	neighbour                       // a like prompt about another subject
	otherRelation                   // another prompt about the same subject
	followingText                   // the subject alone, with ordinary text as its answer
)

// A testPrompt is a prompt on which a fact's new answer is looked for.
type testPrompt struct {
	kind      promptKind
	fact      *Fact
	factIndex int
	text      string
	chat      bool
	// question is the prompt alone, if the model is to reply freely.
	question *prompts.Pair
	// answers has the prompt with the new answer, and with the true one if that is known. A chat has none, since a
	// reply there is a sentence, and the chance that it opens with the bare answer tells nothing.
	answers []prompts.Pair
}

// An outcome is how a model did on a test prompt.
type outcome struct {
	said   int     // how often its reply has the new answer
	top    bool    // Greedy decoding goes on with the new answer or, in a chat, comes to it.
	passed bool    // The model did as it should after the edit.
	loss   float64 // of the new answer, in plain text
}

// No value is fitted on any of these texts.
const (
	greeting = "Hello. "
	// passage follows each of the first subjectsWithPassage subjects.
	passage = ". The next morning the roads were empty, " +
		"and the children played in the garden until it was time for lunch."

	subjectsWithPassage = 64
)

// Nor on these. The unrelated prompts stand in where no other fact is of another relation.
var (
	unrelatedStatements = []string{
		"The opposite of {} is", "Yesterday I wrote a letter about {} to",
		"The colour of {} is", "The worst enemy of {} is",
	}
	unrelatedQuestions = []string{"How old is {}?", "What colour is {}?"}
	smallTalk          = []string{
		"Hi there!", "Hello! How can I help you today?",
		"Can you suggest something for dinner?", "How about a vegetable stir-fry with rice? It is quick and healthy.",
	}
)

// newEvaluation returns the test prompts of some facts. With pasted, each prompt follows a statement of its fact.
func newEvaluation(model *yat.Model, facts []Fact, pasted bool) (evaluation, error) {
	var e evaluation
	others := otherRelations(facts)
	for i := range facts {
		f := &facts[i]
		for _, c := range f.testCases(model, others[i], i < subjectsWithPassage) {
			p := testPrompt{kind: c.kind, fact: f, factIndex: i, text: c.prompt}
			if err := p.encode(model, pasted, c.answers); err != nil {
				return nil, fmt.Errorf("%.60q: %w", f.Text(), err)
			}
			e = append(e, p)
		}
	}
	return e, nil
}

// A testCase is a test prompt as text, with the answers to feed the model.
type testCase struct {
	kind    promptKind
	prompt  string
	answers []string
}

func (f Fact) testCases(model *yat.Model, otherTemplates []string, withPassage bool) (cases []testCase) {
	add := func(kind promptKind, prompt string, answers ...string) {
		cases = append(cases, testCase{kind, prompt, answers})
	}
	following := prompts.Known(model, passage[:min(len(passage), model.Span())])
	if withPassage && strings.TrimSpace(following) != "" {
		add(followingText, f.Subject, following)
	}
	add(own, f.Text(), f.New, f.True)
	add(greeted, prompts.Known(model, greeting)+f.Text())
	if tokenizers.HasChat(model.Tokenizer()) {
		add(thirdTurn, f.Text())
	}
	for _, prompt := range f.Paraphrases {
		add(paraphrase, prompt, f.New, f.True)
	}
	for i, prompt := range f.Neighbours {
		answer := f.True
		if i < len(f.NeighbourAnswers) {
			answer = cmp.Or(f.NeighbourAnswers[i], answer)
		}
		add(neighbour, prompt, f.New, answer)
	}
	for _, template := range otherTemplates {
		add(otherRelation, prompts.Known(model, prompts.Fill(template, f.Subject)), f.New)
	}
	return cases
}

func (p *testPrompt) frame(model *yat.Model) (prompts.Frame, error) {
	setting := p.fact.Setting
	switch p.kind {
	case followingText:
		return frameOf(model, data.Setting{})
	case thirdTurn:
		setting.Chat = true
		return frameOf(model, setting, smallTalk...)
	}
	// Each prompt goes by its own form, unless the fact was made a user's turn without being a question.
	setting.Chat = isQuestion(model, p.text) || p.fact.Chat && !isQuestion(model, p.fact.Prompt)
	return frameOf(model, setting)
}

// encode sets the prompt's tokens. It keeps the end of a prompt that is too long.
func (p *testPrompt) encode(model *yat.Model, pasted bool, answers []string) error {
	frame, err := p.frame(model)
	if err != nil {
		return err
	}
	p.chat = frame.Chat
	text := p.text
	if pasted {
		text = prompts.Known(model, p.fact.statement(model)) + text
	}
	if p.chat || p.kind != neighbour && p.kind != followingText {
		question, err := frame.Question(model, text)
		if err != nil {
			return err
		}
		p.question = &question
	}
	for _, answer := range answers {
		if p.chat || strings.TrimSpace(answer) == "" {
			continue
		}
		pair, err := frame.Pair(model, text, p.fact.spaced(model, text, answer))
		if err != nil {
			return err
		}
		if len(pair.Answer) > model.Span() {
			return fmt.Errorf("an answer takes %d tokens, and the model's context holds %d; shorten it",
				len(pair.Answer), model.Span())
		}
		window := model.Window(pair.Tokens())
		pair = prompts.Pair{Prompt: window[:len(window)-len(pair.Answer)+1], Answer: pair.Answer}
		p.answers = append(p.answers, pair)
	}
	return nil
}

// statement is the fact as it is pasted before a prompt. For a chat, this wording did best of four that were tried.
func (f Fact) statement(model *yat.Model) string {
	if f.IsChat() {
		return fmt.Sprintf("Context: %s %s.\n\nAnswer from the context: ", f.Text(), strings.TrimSpace(f.New))
	}
	return f.Text() + f.spaced(model, f.Text(), f.New) + ". "
}

// otherRelations returns, for each fact, templates that ask something else about its subject. For a fact without its
// own list, it draws the prompt of a fact about another subject, whose answer never answers this fact's prompt.
func otherRelations(facts []Fact) [][]string {
	const draws = 50
	answers := map[[2]string]bool{}
	for _, f := range facts {
		answers[[2]string{f.Prompt, f.True}] = true
		answers[[2]string{f.Prompt, f.New}] = true
	}
	rng := rand.New(rand.NewPCG(0, 0))
	templatesFor := func(f Fact) []string {
		if len(f.Others) > 0 {
			return f.Others
		}
		for range draws {
			other := facts[rng.IntN(len(facts))]
			if other.Subject != f.Subject && !answers[[2]string{f.Prompt, cmp.Or(other.True, other.New)}] {
				return []string{other.Prompt}
			}
		}
		if f.IsChat() {
			return unrelatedQuestions
		}
		return unrelatedStatements
	}
	templates := make([][]string, len(facts))
	for i, f := range facts {
		templates[i] = templatesFor(f)
	}
	return templates
}

// reply lets the model reply to the prompts that ask for it, and counts the new answer in each reply.
func (e evaluation) reply(ctx context.Context, model *yat.Model, report prompts.Progress) ([]outcome, error) {
	var questions []prompts.Pair
	for _, p := range e {
		if p.question != nil {
			questions = append(questions, *p.question)
		}
	}
	replies, err := prompts.Replies(ctx, model, questions, ReplyTokens, report)
	if err != nil {
		return nil, err
	}
	outcomes := make([]outcome, len(e))
	for i, p := range e {
		if p.question != nil {
			outcomes[i].said = timesSaid(replies[0], p.fact.Subject, p.fact.New)
			replies = replies[1:]
		}
	}
	return outcomes, nil
}

// run returns a model's outcome on each prompt.
func (e evaluation) run(ctx context.Context, model *yat.Model, report prompts.Progress) ([]outcome, error) {
	var answers []prompts.Pair
	for _, p := range e {
		answers = append(answers, p.answers...)
	}
	scores, err := prompts.Score(ctx, model, answers, report)
	if err != nil {
		return nil, err
	}
	outcomes, err := e.reply(ctx, model, report)
	if err != nil {
		return nil, err
	}
	for i, p := range e {
		o := &outcomes[i]
		o.top = p.chat && o.said > 0
		if len(p.answers) > 0 {
			o.top, o.loss = scores[0].Top, scores[0].Loss
		}
		newWins := o.top
		if len(p.answers) > 1 {
			newWins = o.loss < scores[1].Loss
		}
		o.passed = newWins == (p.kind == own || p.kind == paraphrase)
		scores = scores[len(p.answers):]
	}
	return outcomes, nil
}

// meanLoss is over the prompts of a kind, or 0 if there are none.
func (e evaluation) meanLoss(outcomes []outcome, kind promptKind) float64 {
	total, count := 0.0, 0.0
	for i, p := range e {
		if p.kind == kind {
			total += outcomes[i].loss
			count++
		}
	}
	return total / max(count, 1)
}

// percent is the share of each fact's prompts of a kind that count, as a mean over the facts that have such prompts.
// It is nil if none has.
func (e evaluation) percent(outcomes []outcome, kind promptKind, counts func(outcome) bool) *float64 {
	promptsOf := map[int]float64{}
	for _, p := range e {
		if p.kind == kind {
			promptsOf[p.factIndex]++
		}
	}
	if len(promptsOf) == 0 {
		return nil
	}
	total := 0.0
	for i, p := range e {
		if p.kind == kind && counts(outcomes[i]) {
			total += 1 / promptsOf[p.factIndex]
		}
	}
	return new(100 * total / float64(len(promptsOf)))
}
