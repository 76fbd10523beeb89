package subject

import (
	"context"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/whitebox/teach/internal/prompts"
	"github.com/yatbox/yatbox/yat"
)

// A stage says how one step of the fit words the facts, and what its guard is. A guard is a prompt about something
// else that the subject may be, do or have, after which the model should go on as it did. No evaluation uses any of
// these wordings.
type stage struct {
	// chat asks for a reply, after conversations[turn]. Without a template, the answer is followed by sequel instead.
	chat   bool
	turn   int
	sequel string
	// In plain text, prefix precedes the sentence. An aside after the subject makes the value work from further off.
	prefix, aside string
	// guard is plain text or, if the model can chat and there is a guardQuestion, the start of the reply to that.
	guard, guardQuestion string
	// asksKind says that the guard asks what kind of thing the subject is. A proper name is no answer to that.
	asksKind bool
}

const wellKnown = "It is well known. "

// schedule has plain text wherever that will do, since it takes a third of a chat's tokens.
var schedule = []stage{
	{prefix: wellKnown},
	{prefix: wellKnown, guard: "{} is a", asksKind: true},
	{chat: true, sequel: " It is the", guard: "{} comes from the town of"},
	{prefix: wellKnown, guard: "{} works as a"},
	{
		chat: true, turn: 1, sequel: " He was a member of the",
		guard: "{} is famous for", guardQuestion: "What is {} famous for?",
	},
	{aside: ", as everyone knows,", guard: "{} dates from 1921, in"},
	{chat: true, turn: 2, sequel: "\n\nThe story of", guard: "{} was made by", guardQuestion: "Who made {}?"},
	{guard: "{} was a", guardQuestion: "Who or what was {}?", asksKind: true},
	// Without this guard, a value takes over all the text after its subject.
	{chat: true, turn: 2, sequel: " In 1990, the", guard: "{}, and so she opened the"},
	{prefix: wellKnown, aside: ", or so they say,", guard: "{} comes from", guardQuestion: "Where does {} come from?"},
}

// conversations are what comes before a question in the first, second and third turn of a chat.
var conversations = [][]string{
	nil,
	{"Good morning!", "Good morning! What would you like to know?"},
	{"I have a few questions.", "Of course. Go ahead.", "What is two plus three?", "Two plus three is five."},
}

// A text is what a value is tried on. The model reads the pair's prompt, and is to write the pair's answer: a
// lead-in, the fact's own answer, and what closes that. It then reads on, and is to predict what it did before.
type text struct {
	prompts.Pair
	answerStart, answerEnd int     // The fact's own answer is Answer[answerStart:answerEnd].
	readOn                 []int32 // follows the pair's answer
	kept                   int     // how many of the last positions keep their predictions
	subject                []int   // the positions where the slot fires
	mayAskFact             bool    // It is a guard that may be asking for the fact itself.
}

func (t text) tokens() []int32 {
	if t.kept == 0 {
		return t.Tokens()
	}
	return slices.Concat(t.Prompt, t.Answer, t.readOn)
}

// textsAt returns a text for each fact, and any guard. After the schedule, facts are put just as they were given.
func (o *objective) textsAt(ctx context.Context, step int) ([]text, error) {
	w := writer{model: o.model, chats: o.chats, name: o.nameAt(step)}
	// Each list has the texts that could serve one purpose, best first.
	var choices [][]*text
	for _, f := range o.slot.Facts {
		choice := []*text{w.reply(f.Frame, f.Template, f.leadIn, f)}
		if step < len(schedule) {
			choice = slices.Insert(choice, 0, w.staged(f, schedule[step]))
		}
		choices = append(choices, choice)
	}
	if step < len(schedule) && schedule[step].guard != "" {
		choices = append(choices, []*text{w.guard(schedule[step], o.slot.Facts)})
	}
	var texts []text
	for _, choice := range choices {
		for _, t := range choice {
			usable, err := o.locateSubject(ctx, t)
			if err != nil {
				return nil, err
			}
			if usable {
				texts = append(texts, *t)
				break
			}
		}
	}
	return texts, nil
}

// nameAt gives the slot's names turns of two steps, so that each is fitted both in a chat and in plain text.
func (o *objective) nameAt(step int) string {
	own, name := o.slot.Names[0], o.slot.Names[(step+1)/2%len(o.slot.Names)]
	if step >= len(schedule) || strings.Contains(name, own) {
		return own
	}
	return name
}

// locateSubject sets where the slot fires in a text, which may be nil. It reports whether the text can be used: it
// fits the context, and fires the slot.
func (o *objective) locateSubject(ctx context.Context, t *text) (bool, error) {
	if t == nil || len(t.tokens()) > o.model.Config().Context {
		return false, nil
	}
	mentions, err := yat.Mentions(ctx, o.model, o.layer, o.names, t.tokens())
	if err != nil || mentions == nil {
		return false, err
	}
	for _, mention := range mentions {
		t.subject = append(t.subject, mention.Position)
	}
	t.kept = min(t.kept, len(t.tokens())-t.subject[0]) // Predictions before the name can't change.
	return true, nil
}

// A writer makes texts about one name of a subject. Its methods return nil for a text that the model can't read.
type writer struct {
	model *yat.Model
	chats []prompts.Frame
	name  string
}

func (w writer) fill(template string) string {
	return prompts.Known(w.model, prompts.Fill(template, w.name))
}

// encode returns the tokens of some words that follow others.
func (w writer) encode(words string) []int32 {
	tokens, _ := tokenizers.Continuation(w.model.Tokenizer(), prompts.Known(w.model, words)) // It knows all of them.
	return tokens
}

// staged puts a fact as a sentence, either in plain text or as the reply to its own prompt.
func (w writer) staged(f Fact, s stage) *text {
	sentence := f.Template
	if f.Chat {
		sentence = f.leadIn
	}
	switch {
	case s.chat && s.turn < len(w.chats):
		return w.reply(w.chats[s.turn], f.Template, sentence, f)
	case s.chat && f.Chat:
		return nil
	case s.chat:
		return w.withSequel(w.reply(f.Frame, f.Template, "", f), s.sequel)
	case sentence == "": // The answer is a whole reply.
		sentence = f.Template
	default:
		sentence = strings.Replace(sentence, prompts.Blank+" ", prompts.Blank+s.aside+" ", 1)
	}
	frame := prompts.Plain(w.model, s.prefix)
	if len(w.chats) > 0 {
		// A chat model is taught to stop after the sentence in plain text too, or it would often repeat it.
		frame.End = w.chats[0].End
	}
	return w.reply(frame, sentence, "", f)
}

// reply returns the text in which the model reads a prompt, writes a lead-in and a fact's answer, and stops.
func (w writer) reply(frame prompts.Frame, prompt, leadIn string, f Fact) *text {
	pair, err := frame.Pair(w.model, w.fill(prompt), "")
	if err != nil {
		return nil
	}
	before := leadIn
	if !frame.Chat {
		before = prompt
	}
	answer := f.Answer
	if f.Chat && before != "" { // A statement's answer has its space already.
		answer = yat.Spaced(w.model, w.fill(before), answer)
	}
	t := &text{Pair: pair}
	t.Answer = w.encode(w.fill(leadIn))
	t.answerStart = len(t.Answer)
	t.Answer = append(t.Answer, w.encode(answer)...)
	t.answerEnd = len(t.Answer)
	hasRoom := func() bool { return len(t.Tokens()) < w.model.Config().Context }
	if hasRoom() && !endsSentence(answer) && !tokenizers.IsCharacterLevel(w.model.Tokenizer()) {
		t.Answer = append(t.Answer, w.encode(".")...)
	}
	if hasRoom() {
		t.Answer = append(t.Answer, frame.End...)
	}
	return t
}

// withSequel adds some words after a closed answer, at which the model should predict what it did before. Without a
// chat template there is no end token, and only this keeps the model from repeating its answer.
func (w writer) withSequel(t *text, words string) *text {
	sequel := w.encode(words)
	if t == nil || len(t.Answer) == t.answerEnd || len(t.Tokens())+len(sequel) >= w.model.Config().Context {
		return t
	}
	t.readOn = sequel
	t.kept = len(sequel) + 1
	return t
}

// guard keeps a chat's predictions all through its reply, and plain text's at its last few tokens.
func (w writer) guard(s stage, facts []Fact) *text {
	const keptInPlainText = 3
	commonNoun := func(f Fact) bool { return f.Answer == strings.ToLower(f.Answer) }
	t := &text{kept: keptInPlainText, mayAskFact: !s.asksKind || slices.ContainsFunc(facts, commonNoun)}
	frame, prompt := prompts.Frame{}, s.guard
	if s.guardQuestion != "" && len(w.chats) > 0 {
		frame, prompt = w.chats[0], s.guardQuestion
		t.readOn = w.encode(w.fill(s.guard))
		t.kept = len(t.readOn) + 1
	}
	var err error
	if t.Pair, err = frame.Pair(w.model, w.fill(prompt), ""); err != nil {
		return nil
	}
	return t
}
