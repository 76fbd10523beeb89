package circuit

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/records"
)

// A Pair is a prompt after which the model should prefer Answer to Wrong, and a
// prompt of as many tokens after which it should not.
type Pair struct {
	Clean   string `json:"clean"`
	Corrupt string `json:"corrupt"`
	Answer  Tokens `json:"answer"`
	Wrong   Tokens `json:"wrong"`
	// Verbatim keeps [yat.Spaced] from putting a space before an answer, for one that ends a word.
	Verbatim       bool `json:"verbatim,omitempty"`
	records.Origin `json:"-"`
	builtIn        bool
}

func (p Pair) String() string {
	return fmt.Sprintf("clean   %q\ncorrupt %q\nanswer  %q, not %q", p.Clean, p.Corrupt, p.Answer, p.Wrong)
}

// Tokens are each one token's text, or its number, as in id:198.
type Tokens []string

// A Task is a behaviour, given by examples. Its measure is the logit difference:
// the log of the answers' probability over that of the wrong ones.
type Task struct {
	Name  string `json:"name,omitempty"`
	Pairs []Pair `json:"pairs"`
}

// String is the task as [ReadTask] reads it.
func (t Task) String() string {
	lines := make([]string, len(t.Pairs))
	for i, pair := range t.Pairs {
		encoded, _ := json.Marshal(pair) // Strings always marshal.
		lines[i] = string(encoded)
	}
	return strings.Join(lines, "\n")
}

// OpenTask reads a task file. If there is no such file, name may be one of the
// generated tasks: ioi, greater-than or agreement.
func OpenTask(name string, fields ...records.Fields) (Task, error) {
	file, err := os.Open(name)
	if errors.Is(err, os.ErrNotExist) {
		if generate := generators[name]; generate != nil {
			return generate(), nil
		}
		return Task{}, fmt.Errorf("there is no task file %q; give one, or ioi, greater-than or agreement", name)
	}
	if err != nil {
		return Task{}, err
	}
	defer file.Close()
	return ReadTask(name, file, fields...)
}

// pairSchema has the names of Marks et al. (2024), and those of EAP-IG, whose answers are token ids.
var pairSchema = records.Schema{
	"clean": {"clean_prefix"}, "corrupt": {"patch_prefix", "corrupted"}, "verbatim": nil,
	"answer": {"clean_answer"}, "wrong": {"patch_answer"}, "correct_idx": nil, "incorrect_idx": nil,
}

// ReadTask reads JSON, JSON Lines or CSV with clean, corrupt, answer and wrong.
// A bad record stays in the task with its fault, for a verb's result to name.
func ReadTask(name string, r io.Reader, fields ...records.Fields) (Task, error) {
	pairs, err := records.Read(name, r, pairSchema, func(r records.Record) []Pair {
		needed := []string{"clean", "corrupt"}
		tokens := func(texts, ids string) Tokens {
			tokens := slices.DeleteFunc(r.Texts(texts), func(text string) bool { return text == "" })
			if numbers := r.Texts(ids); len(tokens) == 0 && r.Text(ids) != "" {
				for _, id := range numbers {
					// pandas writes integers with ".0" in a column that has a missing value.
					tokens = append(tokens, "id:"+strings.TrimSuffix(strings.TrimSpace(id), ".0"))
				}
			} else {
				needed = append(needed, texts)
			}
			return tokens
		}
		pair := Pair{
			Clean:   r.Text("clean"),
			Corrupt: r.Text("corrupt"),
			Answer:  tokens("answer", "correct_idx"),
			Wrong:   tokens("wrong", "incorrect_idx"),
		}
		pair.Verbatim = r.Flag("verbatim")
		pair.Origin = r.Needs(needed...)
		return []Pair{pair}
	}, fields...)
	return Task{name, pairs}, err
}
