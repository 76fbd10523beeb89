package circuit

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/yatbox/yatbox/data"
)

// MaxTaskBytes is the size of the largest task file.
const MaxTaskBytes = 64 << 20

// A Pair is a prompt after which the model should prefer Answer to Wrong, and a
// prompt of as many tokens after which it should not.
type Pair struct {
	Clean   string `json:"clean"`
	Corrupt string `json:"corrupt"`
	Answer  Tokens `json:"answer"`
	Wrong   Tokens `json:"wrong"`
	// Line is where a file had the pair. Without it, pairs are counted from 1.
	Line int `json:"-"`
}

func (p Pair) String() string {
	return fmt.Sprintf("clean   %q\ncorrupt %q\nanswer  %q, not %q", p.Clean, p.Corrupt, p.Answer, p.Wrong)
}

// Tokens are the texts of one token each. In JSON, a single one needs no list.
type Tokens []string

// UnmarshalJSON reads a string or a list of strings.
func (t *Tokens) UnmarshalJSON(encoded []byte) error {
	var one string
	if json.Unmarshal(encoded, &one) == nil {
		*t = Tokens{one}
	} else if json.Unmarshal(encoded, (*[]string)(t)) != nil {
		return errors.New("an answer must be a string or a list of strings")
	}
	return nil
}

// A Task is a behaviour, given by examples. Its measure is the logit difference:
// the log of the answers' probability over that of the wrong ones.
type Task struct {
	Name  string `json:"name"`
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
func OpenTask(name string) (Task, error) {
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
	return ReadTask(name, file)
}

// ReadTask reads JSON Lines with clean, corrupt, answer and wrong, or with the
// names of Marks et al. (2024): clean_prefix, patch_prefix, clean_answer and patch_answer.
func ReadTask(name string, r io.Reader) (Task, error) {
	raw, err := io.ReadAll(io.LimitReader(r, MaxTaskBytes+1))
	if err != nil {
		return Task{}, err
	}
	if len(raw) > MaxTaskBytes {
		return Task{}, fmt.Errorf("%s is over %d MiB; a few hundred pairs are enough", name, MaxTaskBytes>>20)
	}
	text, err := data.ReadText(bytes.NewReader(raw))
	if err != nil {
		return Task{}, fmt.Errorf("%s: %w", name, err)
	}
	task, lines := Task{Name: name}, bufio.NewScanner(strings.NewReader(text))
	lines.Buffer(nil, len(text)+1)
	for line := 1; lines.Scan(); line++ {
		if strings.TrimSpace(lines.Text()) == "" {
			continue
		}
		pair, err := parsePair(lines.Bytes())
		if err != nil {
			return Task{}, fmt.Errorf("%s, line %d: %w", name, line, err)
		}
		pair.Line = line
		task.Pairs = append(task.Pairs, pair)
	}
	if len(task.Pairs) == 0 {
		return Task{}, fmt.Errorf("%s has no pairs; %s", name, pairFormat)
	}
	return task, nil
}

const pairFormat = `write one object on each line, with "clean", "corrupt", "answer" and "wrong"`

func parsePair(line []byte) (Pair, error) {
	var given struct {
		Pair
		CleanPrefix string `json:"clean_prefix"`
		PatchPrefix string `json:"patch_prefix"`
		CleanAnswer Tokens `json:"clean_answer"`
		PatchAnswer Tokens `json:"patch_answer"`
	}
	if err := json.Unmarshal(line, &given); err != nil {
		if wrongType := new(json.UnmarshalTypeError); errors.As(err, &wrongType) {
			err = fmt.Errorf("%s can't be a JSON %s", cmp.Or(strings.TrimPrefix(wrongType.Field, "Pair."), "a pair"), wrongType.Value)
		}
		return Pair{}, fmt.Errorf("%w; %s", err, pairFormat)
	}
	pair := Pair{
		Clean: cmp.Or(given.Clean, given.CleanPrefix), Corrupt: cmp.Or(given.Corrupt, given.PatchPrefix),
		Answer: append(given.Answer, given.CleanAnswer...), Wrong: append(given.Wrong, given.PatchAnswer...),
	}
	return pair, pair.check()
}

func (p Pair) check() error {
	missing := ""
	switch {
	case p.Clean == "":
		missing = "clean"
	case p.Corrupt == "":
		missing = "corrupt"
	case strings.Join(p.Answer, "") == "":
		missing = "answer"
	case strings.Join(p.Wrong, "") == "":
		missing = "wrong"
	default:
		return nil
	}
	return fmt.Errorf("%q is missing or empty; %s", missing, pairFormat)
}
