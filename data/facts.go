package data

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/data/tokenizers"
)

// A Setting makes the prompt of a fact or a lesson a user's turn in a chat.
type Setting struct {
	Chat     bool      `json:"chat,omitempty" doc:"Give the prompt as a user's turn, in the model's own chat template. A fact's question is one anyway."`
	System   string    `json:"system,omitempty" placeholder:"S" doc:"The system message of that chat."`
	Messages []Message `json:"messages,omitempty" placeholder:"F" doc:"The chat's earlier turns, each a role and its content."`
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

// ReadFacts reads facts or lessons, as [records.Read] does. Each needs a prompt and a new answer, and a fact its subject.
func ReadFacts(path string, needSubject bool, fields ...records.Fields) ([]Fact, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	needed := []string{"prompt", "target_new"}
	if needSubject {
		needed = append(needed, "subject")
	}
	return records.Read(path, file, factSchema, func(r records.Record) (facts []Fact) {
		rewrites := r.Each("requested_rewrite")
		if rewrites == nil {
			rewrites = []records.Record{r}
		}
		for _, rewrite := range rewrites {
			f := factOf(rewrite, rewrite.Needs(needed...))
			if needSubject && !f.Verbatim { // A space after an answer is a slip that no spreadsheet shows, and would be taught.
				f.New, f.True = cmp.Or(strings.TrimRight(f.New, " "), f.New), cmp.Or(strings.TrimRight(f.True, " "), f.True)
			}
			facts = append(facts, f)
		}
		return facts
	}, fields...)
}

func factOf(r records.Record, origin records.Origin) Fact {
	f := Fact{
		Origin: origin, Prompt: r.Text("prompt"), Subject: strings.TrimSpace(r.Text("subject")), True: r.Text("ground_truth"), New: r.Text("target_new"),
		Verbatim: r.Flag("verbatim"), Paraphrases: slices.DeleteFunc(r.Texts("paraphrase_prompts"), blank), Name: r.Text("name"),
		Aliases: r.Texts("aliases"), Others: slices.DeleteFunc(r.Texts("other_prompts"), blank), Setting: Setting{Chat: r.Flag("chat")},
	}
	if f.True == tokenizers.EndOfText { // KnowEdit's way of saying that there is none.
		f.True = ""
	}
	f.addNeighbours(r.Texts("neighborhood_prompts"), r.Texts("neighborhood_answers"))
	for _, neighbour := range r.Each("locality.*") {
		f.addNeighbours(neighbour.At("prompt"), neighbour.At("ground_truth"))
	}
	return f
}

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
			f.Neighbours, f.NeighbourAnswers = append(f.Neighbours, prompt), append(f.NeighbourAnswers, answer)
		}
	}
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }
