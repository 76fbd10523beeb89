package circuit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// MaxTaskTokens is the length of the longest prompt in a task, and MaxPairs the most pairs in one run.
const (
	MaxTaskTokens = 128
	MaxPairs      = 10_000
)

// These are the default numbers of pairs. Methods that run each pair many times use fewPairs.
const fewPairs, manyPairs = 20, 100

// Scored are the tokens that the first pair's answers stand for, to show how answers were read.
type Scored struct {
	Answer []Token `json:"answer"`
	Wrong  []Token `json:"wrong"`
}

func (s Scored) String() string {
	some := func(tokens []Token) string {
		if len(tokens) > 1 {
			return fmt.Sprintf("%q and %d more", tokens[0].Token, len(tokens)-1)
		}
		return strconv.Quote(tokens[0].Token)
	}
	if len(s.Answer) == 0 || len(s.Wrong) == 0 {
		return ""
	}
	return fmt.Sprintf("the first pair scores %s against %s\n", some(s.Answer), some(s.Wrong))
}

func (s *suite) scored() Scored {
	return Scored{yat.Spell(s.model, s.examples[0].answer...), yat.Spell(s.model, s.examples[0].wrong...)}
}

// An example is a pair as tokens.
type example struct {
	clean, corrupt, answer, wrong []int32
}

// A suite is the examples of a task that are run. Those of different lengths are
// lined up at their ends, where the answer is read.
type suite struct {
	model    *yat.Model
	examples []example
	skipped  records.Skipped
}

// encode returns every pair that fits the model. A published task has some that don't fit any given tokenizer.
func encode(model *yat.Model, task Task) (s *suite, err error) {
	name := cmp.Or(task.Name, "the task")
	if len(task.Pairs) == 0 {
		return nil, fmt.Errorf("%s has no pairs; give at least one", name)
	}
	s = &suite{model: model}
	known := map[string]int32{}
	_, s.skipped, err = records.Sift(task.Pairs, func(pair *Pair) error {
		pair.File = cmp.Or(pair.File, name)
		pair.Line = cmp.Or(pair.Line, pair.Record)
		e, err := encodePair(model, *pair, known)
		if err == nil {
			s.examples = append(s.examples, e)
		} else if pair.builtIn {
			return builtInFault{err}
		}
		return err
	})
	return s, err
}

// A builtInFault is an error in a generated pair. The user has no file in which to fix it.
type builtInFault struct{ error }

// skipNote names the user's pairs that were left out, and only counts the built-in ones.
func skipNote(skipped records.Skipped) string {
	isBuiltIn := func(skip records.Skip) bool { return errors.As(skip.Fault, &builtInFault{}) }
	own := slices.DeleteFunc(slices.Clone(skipped), isBuiltIn)
	if len(own) == len(skipped) {
		return own.Note()
	}
	return fmt.Sprintf("\nleft out %d of the built-in pairs, which the model's tokens don't fit%s",
		len(skipped)-len(own), own.Note())
}

func encodePair(model *yat.Model, pair Pair, known map[string]int32) (e example, err error) {
	e.clean, err = model.Encode(pair.Clean)
	if err != nil {
		return e, err
	}
	e.corrupt, err = model.Encode(pair.Corrupt)
	if err != nil {
		return e, err
	}
	start := len(model.Start())
	switch most := min(MaxTaskTokens, model.Config().Context); {
	case len(e.clean) != len(e.corrupt):
		return e, fmt.Errorf("the clean prompt is %d tokens and the corrupt one %d; reword one to match",
			len(e.clean)-start, len(e.corrupt)-start)
	case len(e.clean) > most:
		return e, fmt.Errorf("the prompts are %d tokens; shorten them to %d", len(e.clean)-start, most-start)
	case slices.Equal(e.clean, e.corrupt):
		return e, errors.New("the clean and corrupt prompts are the same; change the part that decides the answer")
	}
	e.answer, err = pair.encodeSet(model, pair.Answer, known)
	if err != nil {
		return e, fmt.Errorf("the answer: %w", err)
	}
	e.wrong, err = pair.encodeSet(model, pair.Wrong, known)
	if err != nil {
		return e, fmt.Errorf("the wrong answer: %w", err)
	}
	for _, token := range e.answer {
		if slices.Contains(e.wrong, token) {
			return e, fmt.Errorf("%q is both an answer and a wrong one; remove one of the two",
				model.Tokenizer().Decode(token))
		}
	}
	return e, nil
}

func (p Pair) encodeSet(model *yat.Model, texts Tokens, known map[string]int32) (ids []int32, err error) {
	if len(texts) == 0 {
		return nil, errors.New("it is missing; give one token or more")
	}
	for _, text := range texts {
		if !p.Verbatim && !strings.HasPrefix(text, "id:") {
			text = yat.Spaced(model, p.Clean, text)
		}
		id, ok := known[text]
		if !ok {
			id, err = model.Token(text)
			if err != nil {
				return nil, err
			}
			known[text] = id
		}
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// commonestLength is the length of the most examples; the shorter one, in a tie.
func (s *suite) commonestLength() int {
	counts := make([]float32, MaxTaskTokens+1)
	for _, e := range s.examples {
		counts[len(e.clean)]++
	}
	return vec.ArgMax(counts)
}

// split takes n examples, and leaves the rest. Those of the given length come
// first, since a position then means the same word of a template in all.
func (s *suite) split(n, length int) (taken, rest *suite) {
	var alike, others []example
	for _, e := range s.examples {
		if len(e.clean) == length {
			alike = append(alike, e)
		} else {
			others = append(others, e)
		}
	}
	all := slices.Concat(alike, others)
	n = min(n, len(all))
	return &suite{s.model, all[:n], s.skipped}, &suite{s.model, all[n:], nil}
}

// sample encodes a task, and takes up to so many pairs.
func sample(model *yat.Model, task Task, pairs int) (*suite, error) {
	if err := bounds.Check("the number of pairs", pairs, 1, MaxPairs); err != nil {
		return nil, err
	}
	all, err := encode(model, task)
	if err != nil {
		return nil, err
	}
	taken, _ := all.split(pairs, all.commonestLength())
	return taken, nil
}

// longest is the example whose positions name those of the suite.
func (s *suite) longest() example {
	return slices.MaxFunc(s.examples, func(a, b example) int { return len(a.clean) - len(b.clean) })
}

// A frame numbers the positions of prompts that are lined up at their ends.
type frame struct {
	start  int // how many tokens go before every text
	length int // of the longest prompt
}

func (s *suite) frame() frame { return frame{len(s.model.Start()), len(s.longest().clean)} }

// in returns where a position of the frame is in a prompt of the given length, or −1.
func (f frame) in(length, position int) int {
	if position < f.start {
		return position
	}
	position += length - f.length
	if position < f.start {
		return -1
	}
	return position
}

// of is the inverse of [frame.in], for text. What lies before the frame gets its first position.
func (f frame) of(length, position int) int { return max(position+f.length-length, f.start) }

// chunks cuts the examples into groups whose recordings stay small.
func (s *suite) chunks(tokens int) [][]example {
	count := (len(s.examples)*s.frame().length + tokens - 1) / tokens
	return slices.Collect(slices.Chunk(s.examples, (len(s.examples)+count-1)/count))
}

func cleanRows(examples []example, past *yat.Past) []yat.Row {
	rows := make([]yat.Row, len(examples))
	for i, e := range examples {
		rows[i] = yat.Row{Tokens: e.clean, Past: past}
	}
	return rows
}

func corruptRows(examples []example, past *yat.Past) []yat.Row {
	rows := cleanRows(examples, past)
	for i, e := range examples {
		rows[i].Tokens = e.corrupt
	}
	return rows
}

// sharedLength is the length of two prompts' common prefix. It never includes the last token of either.
func sharedLength(a, b []int32) (n int) {
	for n < min(len(a), len(b))-1 && a[n] == b[n] {
		n++
	}
	return n
}

// everyLayer lists the sites of the given kinds in the first so many layers.
func everyLayer(layers int, kinds ...yat.SiteKind) []yat.Site {
	return yat.Sites(vec.Range(layers), kinds...)
}

// A counter reports steps of work.
type counter struct {
	report      func(done, total int)
	done, total int
}

func (c *counter) add(steps int) {
	c.done += steps
	c.report(c.done, c.total)
}
