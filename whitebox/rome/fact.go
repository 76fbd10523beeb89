// Package rome edits facts in a model's FFNs with ROME and MEMIT (Meng et al.,
// 2022 and 2023), on a CPU or a GPU, and scores the edits as CounterFact does.
package rome

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/yat"
)

// A Fact is a statement to change, with prompts that test the change.
type Fact struct {
	// Prompt has {} where the Subject goes, as in "{} is located in".
	Prompt  string
	Subject string
	// True and New are the answers before and after, of any number of tokens.
	// For GPT-2 a space is put before each, unless it has one.
	True, New string
	// Paraphrases should get the new answer. Neighbours are about other subjects,
	// and should keep the true one.
	Paraphrases, Neighbours []string
}

// Text is the prompt with its subject.
func (f Fact) Text() string { return strings.Replace(f.Prompt, "{}", f.Subject, 1) }

// normalised accepts a prompt that spells its subject out.
func (f Fact) normalised() (Fact, error) {
	if !strings.Contains(f.Prompt, "{}") && f.Subject != "" {
		f.Prompt = strings.Replace(f.Prompt, f.Subject, "{}", 1)
	}
	switch {
	case strings.TrimSpace(f.Subject) == "" || !strings.Contains(f.Prompt, "{}"):
		return f, fmt.Errorf("the subject %q is not in the prompt %q; write {} where it goes", f.Subject, f.Prompt)
	case strings.TrimSpace(f.New) == "":
		return f, fmt.Errorf("%q has no new answer", f.Text())
	}
	return f, nil
}

func normalised(facts []Fact) ([]Fact, error) {
	if len(facts) == 0 {
		return nil, errors.New("there are no facts; give one or more")
	}
	facts = slices.Clone(facts)
	for i := range facts {
		var err error
		if facts[i], err = facts[i].normalised(); err != nil {
			return nil, fmt.Errorf("fact %d: %w", i, err)
		}
	}
	return facts, nil
}

// Spaced returns an answer as it follows a prompt for this model.
func Spaced(model *yat.Model, answer string) string {
	if !data.IsCharacterLevel(model.Tokenizer()) && !strings.HasPrefix(answer, " ") {
		return " " + answer
	}
	return answer
}

// LoadFacts reads a JSON list of records in CounterFact's format.
func LoadFacts(path string) ([]Fact, error) {
	type answer struct{ Str string }
	var records []struct {
		Rewrite struct {
			Prompt, Subject string
			True            answer `json:"target_true"`
			New             answer `json:"target_new"`
		} `json:"requested_rewrite"`
		Paraphrases []string `json:"paraphrase_prompts"`
		Neighbours  []string `json:"neighborhood_prompts"`
	}
	if err := data.ReadJSON(path, &records); err != nil {
		if _, wrongShape := errors.AsType[*json.UnmarshalTypeError](err); wrongShape {
			return nil, fmt.Errorf("%s is not a JSON list of CounterFact records; see docs/formats.md", path)
		}
		return nil, err
	}
	facts := make([]Fact, len(records))
	for i, r := range records {
		facts[i] = Fact{r.Rewrite.Prompt, r.Rewrite.Subject, r.Rewrite.True.Str, r.Rewrite.New.Str, r.Paraphrases, r.Neighbours}
	}
	facts, err := normalised(facts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return facts, nil
}

// posed returns the row that asks a prompt and is fed all of the answer but its end.
func posed(model *yat.Model, prompt, answer string) (yat.Row, []int32) {
	tokens := device.Must(model.Encode(prompt))
	wanted := device.Must(model.Tokenizer().Encode(Spaced(model, answer)))
	return yat.Row{Tokens: slices.Concat(tokens, wanted[:len(wanted)-1])}, wanted
}
