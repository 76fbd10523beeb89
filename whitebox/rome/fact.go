// Package rome changes the facts that a model holds, with ROME and MEMIT (Meng et
// al., 2022 and 2023) or with a slot for each subject, and scores the edits.
package rome

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/internal/factfile"
	"github.com/yatbox/yatbox/internal/subject"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

// A Fact is a statement to change, with prompts that test the change.
type Fact struct {
	// Prompt has {} wherever the Subject goes, as in "{} is located in", or spells it out once.
	Prompt  string `json:"prompt"`
	Subject string `json:"subject"`
	// True and New are the answers before and after, of any number of tokens, and
	// get a space as [whitebox.Spaced] says. True may be empty.
	True string `json:"ground_truth,omitempty"`
	New  string `json:"target_new"`
	// Paraphrases should get the new answer. Neighbours are about other subjects,
	// and should keep the true one.
	Paraphrases []string `json:"paraphrase_prompts,omitempty"`
	Neighbours  []string `json:"neighborhood_prompts,omitempty"`
	// NeighbourAnswers gives each neighbour a true answer of its own, unless it is empty.
	NeighbourAnswers []string `json:"neighborhood_answers,omitempty"`
	// Name is what the [Slots] method calls the fact's memory. Empty means a name made from the subject.
	Name string `json:"name,omitempty"`
}

// Text is the prompt with its subject.
func (f Fact) Text() string { return subject.Fill(f.Prompt, f.Subject) }

// MaxFacts is the most facts that one call takes.
const MaxFacts = 10_000

func (f Fact) normalised() (_ Fact, err error) {
	if f.Prompt, err = whitebox.Template(f.Prompt, f.Subject); err != nil {
		return f, err
	}
	switch fresh := strings.TrimSpace(f.New); fresh {
	case "":
		return f, fmt.Errorf("%q has no new answer", f.Text())
	case strings.TrimSpace(f.True):
		return f, fmt.Errorf("the new answer to %q is its true one, %q; change it, or leave the true one out", f.Text(), fresh)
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

// LoadFacts reads a JSON list, one object or JSON Lines, in the fields of
// CounterFact, zsRE or KnowEdit.
func LoadFacts(path string) ([]Fact, error) {
	records, err := factfile.Read(path)
	if err != nil {
		return nil, err
	}
	facts := make([]Fact, len(records))
	for i, r := range records {
		fact := Fact{r.Prompt, r.Subject, r.True, r.New, r.Paraphrases, r.Neighbours, r.NeighbourAnswers, r.Name}
		if facts[i], err = fact.normalised(); err != nil {
			return nil, fmt.Errorf("%s: fact %d, at line %d: %w", path, i, r.Line, err)
		}
	}
	return facts, nil
}

// cue poses the fact's new answer after a prefix.
func (f Fact) cue(model *yat.Model, prefix string) (subject.Cue, error) {
	return subject.Pose(model, prefix+f.Prompt, f.Subject, whitebox.Spaced(model, f.Text(), f.New))
}

// editable returns the facts normalised, or the reason why the model can't be given them.
func editable(model *yat.Model, facts []Fact) ([]Fact, error) {
	if len(facts) > MaxFacts {
		return nil, fmt.Errorf("there are %d facts; the limit is %d", len(facts), MaxFacts)
	}
	facts, err := normalised(facts)
	if err != nil {
		return nil, err
	}
	for i, fact := range facts {
		if _, err := fact.cue(model, ""); err != nil {
			return nil, fmt.Errorf("fact %d, %.60q: %w", i, fact.Text(), err)
		}
	}
	_, err = examOf(model, facts)
	return facts, err
}

func checkConflicts(facts []Fact) error {
	first := map[string]int{}
	for i, fact := range facts {
		if j, seen := first[fact.Text()]; !seen {
			first[fact.Text()] = i
		} else if strings.TrimSpace(facts[j].New) != strings.TrimSpace(fact.New) {
			return fmt.Errorf("facts %d and %d answer %q differently, with %q and %q; keep one", j, i, fact.Text(), facts[j].New, fact.New)
		}
	}
	return nil
}
