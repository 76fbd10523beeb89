package data

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/chat"
	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/data/tokenizers"
)

// A Setting makes the prompt of a fact or a lesson a user's turn in a chat.
type Setting struct {
	Chat     bool      `json:"chat,omitempty" doc:"Give the prompt as a user's turn. A fact's question is one anyway."`
	System   string    `json:"system,omitempty" placeholder:"S" doc:"The system message of that chat."`
	Messages []Message `json:"messages,omitempty" placeholder:"F" doc:"The chat's earlier turns."`
}

// Within returns a record's own setting, with what it leaves unsaid taken from one that is given for all records.
func (s Setting) Within(outer Setting) Setting {
	s.Chat = s.Chat || outer.Chat
	if s.System == "" && s.Messages == nil {
		s.Messages = outer.Messages
	}
	if len(s.Messages) == 0 || s.Messages[0].Role != chat.System {
		s.System = cmp.Or(s.System, outer.System)
	}
	return s
}

// IsChat reports whether any of it is set.
func (s Setting) IsChat() bool { return s.Chat || s.System != "" || len(s.Messages) > 0 }

// A Fact is a statement to change, or a question and its answer, with prompts that test the change.
type Fact struct {
	// Prompt has {} wherever the Subject goes, as in "{} is located in", or spells it out once.
	Prompt  string `json:"prompt"`
	Subject string `json:"subject"`
	// Aliases are other names that the subject goes by. Only a slot knows them.
	Aliases []string `json:"aliases,omitempty"`
	Setting
	// True and New are the answers before and after, of any number of tokens. True may be empty.
	True string `json:"ground_truth,omitempty"`
	New  string `json:"target_new"`
	// Verbatim keeps [Spaced] from putting a space before an answer.
	Verbatim bool `json:"verbatim,omitempty"`
	// Paraphrases should get the new answer. Neighbours are about other subjects,
	// and should keep the true one.
	Paraphrases []string `json:"paraphrase_prompts,omitempty"`
	Neighbours  []string `json:"neighborhood_prompts,omitempty"`
	// NeighbourAnswers gives each neighbour a true answer of its own, unless it is empty.
	NeighbourAnswers []string `json:"neighborhood_answers,omitempty"`
	// Others ask something else about the subject, and should not get the new answer.
	Others []string `json:"other_prompts,omitempty"`
	// Name is what the fact's memory is called. Empty means a name made from the subject.
	Name           string `json:"name,omitempty"`
	records.Origin `json:"-"`
}

// factSchema has the names of CounterFact, MQuAKE, zsRE, KnowEdit, WikiBigEdit, WikiBio and yatbox's lessons.
var factSchema = records.Schema{
	"prompt":               {"src", "context", "update", "text"},
	"subject":              {"concept"},
	"target_new":           {"alt", "continuation", "completion", "ans", "labels"},
	"ground_truth":         {"target_true", "answers", "pred"},
	"paraphrase_prompts":   {"rephrase_prompt", "rephrase"},
	"neighborhood_prompts": {"locality_prompt", "loc"},
	"neighborhood_answers": {"locality_ground_truth", "loc_ans"},
	"other_prompts":        nil,
	"aliases":              nil,
	"chat":                 nil,
	"name":                 nil,
	"verbatim":             nil,
}

// ReadFacts reads facts or lessons, as [records.Read] does. Each needs a prompt and a new answer, and a fact also
// needs its subject. A prompt that is a list of messages makes a chat.
func ReadFacts(path string, needSubject bool, fields ...records.Fields) ([]Fact, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return records.Read(path, file, factSchema, func(r records.Record) (facts []Fact) {
		rewrites := r.Each("requested_rewrite")
		if rewrites == nil {
			rewrites = []records.Record{r}
		}
		for _, rewrite := range rewrites {
			facts = append(facts, factOf(rewrite, needSubject))
		}
		return facts
	}, fields...)
}

func factOf(r records.Record, needSubject bool) Fact {
	f := Fact{
		Origin:      r.Origin,
		Subject:     strings.TrimSpace(r.Text("subject")),
		Aliases:     r.Texts("aliases"),
		Setting:     Setting{Chat: r.Flag("chat")},
		True:        r.Text("ground_truth"),
		Verbatim:    r.Flag("verbatim"),
		Paraphrases: slices.DeleteFunc(r.Texts("paraphrase_prompts"), blank),
		Others:      slices.DeleteFunc(r.Texts("other_prompts"), blank),
		Name:        r.Text("name"),
	}
	f.Fail(f.readExchange(r))
	needed := []string{"prompt", "target_new"}
	if needSubject {
		needed = append(needed, "subject")
	}
	lacking := slices.DeleteFunc(needed, func(field string) bool { return r.Text(field) != "" })
	if len(lacking) > 0 {
		f.Fail(r.Lacks(lacking...))
	}
	if f.True == tokenizers.EndOfText { // This is KnowEdit's way of saying that there is none.
		f.True = ""
	}
	f.addNeighbours(r.Texts("neighborhood_prompts"), r.Texts("neighborhood_answers"))
	for _, neighbour := range r.Each("locality.*") {
		f.addNeighbours(neighbour.At("prompt"), neighbour.At("ground_truth"))
	}
	if needSubject && !f.Verbatim {
		f.New = withoutTrailingSpace(f.New)
		f.True = withoutTrailingSpace(f.True)
	}
	return f
}

// readExchange reads the prompt and the new answer. If either is a list of messages, the last reply is the answer,
// the user's turn before it is the prompt, and the earlier turns are the setting.
func (f *Fact) readExchange(r records.Record) (err error) {
	if !r.HoldsMessages("prompt") && !r.HoldsMessages("target_new") {
		f.New = r.Text("target_new")
		f.Prompt, err = r.OneText("prompt")
		return err
	}
	turns, err := chat.TurnsIn(r, "prompt", chat.User)
	if err != nil {
		return err
	}
	turns, f.New, err = exchangeIn(r, turns, "target_new")
	if err != nil {
		return err
	}
	last := len(turns) - 1
	if turns[last].Role != chat.User {
		return errors.New("its prompt does not end with the user's message; end it with the question")
	}
	f.Chat = true
	f.Prompt = turns[last].Content
	if last > 0 {
		f.Messages = turns[:last]
	}
	return nil
}

// withoutTrailingSpace mends a slip that no spreadsheet shows, and that would be taught as a part of the answer.
func withoutTrailingSpace(answer string) string {
	return cmp.Or(strings.TrimRight(answer, " "), answer)
}

// addNeighbours gives each prompt its own answer if there are as many of both, and otherwise the first answer.
func (f *Fact) addNeighbours(prompts, answers []string) {
	for i, prompt := range prompts {
		answer := cmp.Or(answers...)
		if len(answers) == len(prompts) {
			answer = answers[i]
		}
		if answer == f.True || answer == tokenizers.EndOfText {
			answer = ""
		}
		if !blank(prompt) {
			f.Neighbours = append(f.Neighbours, prompt)
			f.NeighbourAnswers = append(f.NeighbourAnswers, answer)
		}
	}
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }
