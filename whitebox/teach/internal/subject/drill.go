package subject

import (
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/names"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/yat"
)

// A Slot holds the facts about one subject.
type Slot struct {
	Names []string // its own, and then any aliases
	Facts []Fact
	Value []float32
}

// A Fact is an answer that follows a template or, in a chat, that a reply to it holds.
type Fact struct {
	Frame
	Template, Answer string
	opening          string // of that reply; see [findOpenings]
}

// isSentence reports whether the answer is a whole reply already.
func (f Fact) isSentence(name string) bool {
	return strings.Contains(f.Answer, name) || closed(f.Answer)
}

func closed(text string) bool { return strings.TrimRight(text, ".!?。\n") != text }

// after is the answer as it follows some words. A statement's is spaced already.
func (f Fact) after(model *yat.Model, words string) string {
	if words == "" || !f.Chat {
		return f.Answer
	}
	return yat.Spaced(model, words, f.Answer)
}

// A drill is a text on which a value is tried. At its first places the model is to write an opening, an answer and what closes
// it, each of so many tokens. At the rest it is to predict what it did without the value.
type drill struct {
	Cue
	opening, answer, closing int
	expected                 [][]float32 // those predictions
	yields                   bool        // It is a guard that may be asking for the fact itself.
}

func (d *drill) taught() int { return d.opening + d.answer + d.closing }

// A stage is one step of a search: a way to put the facts, and a guard. That is about something else which a subject may be, do
// or have, and is to go on as it did. None of these wordings is used to judge a fact.
type stage struct {
	chat           bool
	turn           int    // of the chat
	prefix, aside  string // of plain text; an aside after the subject makes the value work from further off
	sequel         string // what follows the answer in place of a chat, if the model has no template
	guard, askedAs string
	kind           bool // The guard asks what kind of thing the subject is, and a proper name is no answer to that.
}

const known = "It is well known. "

// course has plain text wherever that will do, since it takes a third of a chat's tokens.
var course = []stage{
	{prefix: known},
	{prefix: known, guard: "{} is a", kind: true},
	{chat: true, sequel: " It is the", guard: "{} comes from the town of"},
	{prefix: known, guard: "{} works as a"},
	{chat: true, turn: 1, sequel: " He was a member of the", guard: "{} is famous for", askedAs: "What is {} famous for?"},
	{aside: ", as everyone knows,", guard: "{} dates from 1921, in"},
	{chat: true, turn: 2, sequel: "\n\nThe story of", guard: "{} was made by", askedAs: "Who made {}?"},
	{guard: "{} was a", askedAs: "Who or what was {}?", kind: true},
	{chat: true, sequel: " In 1990, the", guard: "{}, and so she opened the"}, // Otherwise a value takes over all the text after its subject.
	{prefix: known, aside: ", or so they say,", guard: "{} comes from", askedAs: "Where does {} come from?"},
}

// earlier is what comes before each turn of a stage.
var earlier = [][]string{
	nil,
	{"Good morning!", "Good morning! What would you like to know?"},
	{"I have a few questions.", "Of course. Go ahead.", "What is two plus three?", "Two plus three is five."},
}

// A driller writes the drills of one slot.
type driller struct {
	model *yat.Model
	chats []Frame // for each turn, if the model has a template
	*Slot
	gate *names.Table
	name string // the one of the slot's that is in use
}

// drillsAt has a drill for each fact, and any guard. The names take turns of two steps, so that each is in a chat and in plain text.
// After the course, facts are put just as they were given.
func (d driller) drillsAt(step int) (drills []*drill) {
	if d.name = d.Names[(step+1)/2%len(d.Names)]; step >= len(course) || strings.Contains(d.name, d.Names[0]) {
		d.name = d.Names[0]
	}
	for _, f := range d.Facts {
		var made *drill
		if step < len(course) {
			made = d.staged(f, course[step])
		}
		if made == nil {
			made = d.write(f.Frame, f.Template, f.opening, f.after(d.model, f.opening))
		}
		drills = append(drills, made)
	}
	if step < len(course) {
		if guard := d.guard(course[step]); guard != nil {
			guard.yields = !course[step].kind || slices.ContainsFunc(d.Facts, func(f Fact) bool { return f.Answer == strings.ToLower(f.Answer) })
			drills = append(drills, guard)
		}
	}
	return slices.DeleteFunc(drills, func(made *drill) bool { return made == nil })
}

// staged puts a fact as a sentence, in plain text or as the reply to its own prompt.
func (d driller) staged(f Fact, s stage) *drill {
	sentence := f.Template
	if f.Chat {
		sentence = strings.ReplaceAll(f.opening, d.Names[0], Blank)
	}
	switch before, after, _ := strings.Cut(sentence, Blank); {
	case s.chat && s.turn < len(d.chats):
		return d.write(d.chats[s.turn], f.Template, sentence, f.after(d.model, sentence))
	case s.chat && f.Chat:
		return nil
	case s.chat:
		return d.goingOn(d.write(f.Frame, f.Template, "", f.Answer), s.sequel)
	case sentence == "":
		sentence = f.Template
	case strings.HasPrefix(after, " "):
		sentence = before + Blank + s.aside + after
	}
	return d.write(Plain(d.model, s.prefix), sentence, "", f.after(d.model, sentence))
}

// goingOn is a drill with some words after its answer, which are to go on as they did. A base model's reply has no end but that.
func (d driller) goingOn(made *drill, words string) *drill {
	tokens, err := tokenizers.Continuation(d.model.Tokenizer(), words)
	if made == nil || err != nil || made.closing == 0 || len(made.Tokens)+len(tokens) >= d.model.Config().Context {
		return made
	}
	made.Cue = made.Then(append(tokens, 0)...)
	made.Kept = len(tokens) + 1
	return made
}

// guard keeps a chat's predictions all through its reply, and plain text's at its end.
func (d driller) guard(s stage) *drill {
	const places = 3
	if s.askedAs != "" && d.chats != nil {
		made := d.write(d.chats[0], s.askedAs, s.guard, "")
		if made != nil {
			made.Cue, made.opening = made.Then(0), 0 // Its answer only marks the places to read.
			made.Kept, made.Ends = len(made.Answer), d.ends(made.Tokens)
		}
		return made
	}
	made := d.write(Frame{}, s.guard, "", "")
	if made != nil {
		made.Kept = min(len(made.Tokens)-made.End(), places)
		made.Answer = make([]int32, made.Kept)
	}
	return made
}

// write returns a drill in which the model reads a prompt and writes on. It is nil if the model can't read it, or the slot would not fire.
func (d driller) write(frame Frame, prompt, opening, answer string) *drill {
	tokenizer, made := d.model.Tokenizer(), &drill{}
	named := func(text string) string { return tokenizers.DropUnknown(tokenizer, Fill(text, d.name)) }
	cue, err := frame.Cue(d.model, named(prompt), "")
	then := func(text string) int {
		tokens, _ := tokenizers.Continuation(tokenizer, text) // The model has every character.
		cue = cue.Then(tokens...)
		return len(tokens)
	}
	made.opening, made.answer = then(named(opening)), then(answer)
	room := func() bool { return answer != "" && len(cue.Tokens) < d.model.Config().Context }
	if room() && !closed(answer) && !tokenizers.IsCharacterLevel(tokenizer) {
		made.closing = then(".")
	}
	if room() {
		cue, made.closing = cue.Then(frame.End...), made.closing+len(frame.End)
	}
	made.Cue = cue
	if made.Ends = d.ends(cue.Tokens); err != nil || made.Ends == nil || len(cue.Tokens) > d.model.Config().Context {
		return nil
	}
	return made
}

// ends are where the slot fires.
func (d driller) ends(tokens []int32) (positions []int) {
	for _, mention := range d.gate.In(d.model.Pieces(tokens)) {
		positions = append(positions, mention.Position)
	}
	return positions
}
