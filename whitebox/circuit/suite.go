package circuit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// MaxTaskTokens is the length of the longest prompt in a task, and MaxPairs the most pairs in one run.
const (
	MaxTaskTokens = 128
	MaxPairs      = 10_000
)

// How many pairs are run unless a request says: few where each takes many runs.
const fewPairs, manyPairs = 20, 100

// A Skip is a pair that does not fit the model's tokenizer, and so was left out.
type Skip struct {
	Task   string `json:"task"`
	Line   int    `json:"line"`
	Reason string `json:"reason"`
}

func (s Skip) String() string { return fmt.Sprintf("%s, line %d: %s", s.Task, s.Line, s.Reason) }

func skipNote(skipped []Skip) string {
	if len(skipped) == 0 {
		return ""
	}
	return fmt.Sprintf("\nleft out %d that don't fit the model, such as %s", len(skipped), skipped[0])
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
	skipped  []Skip
}

// encode returns every pair that fits the model. A published task has some that
// don't fit any given tokenizer. In a short one they are more likely mistakes.
func encode(model *yat.Model, task Task) (*suite, error) {
	const fewestLeft = 10
	s, name := &suite{model: model}, cmp.Or(task.Name, "the task")
	if len(task.Pairs) == 0 {
		return nil, fmt.Errorf("%s has no pairs; give at least one", name)
	}
	known := map[string]int32{}
	for i, pair := range task.Pairs {
		if e, err := encodePair(model, pair, known); err != nil {
			s.skipped = append(s.skipped, Skip{name, cmp.Or(pair.Line, i+1), err.Error()})
		} else {
			s.examples = append(s.examples, e)
		}
	}
	if len(s.skipped) > 0 && len(s.examples) < fewestLeft {
		return nil, errors.New(s.skipped[0].String())
	}
	return s, nil
}

func encodePair(model *yat.Model, pair Pair, known map[string]int32) (e example, err error) {
	if err := pair.check(); err != nil {
		return e, err
	}
	if e.clean, err = model.Encode(pair.Clean); err != nil {
		return e, err
	}
	if e.corrupt, err = model.Encode(pair.Corrupt); err != nil {
		return e, err
	}
	start := len(model.Start())
	switch most := min(MaxTaskTokens, model.Config().Context); {
	case len(e.clean) != len(e.corrupt):
		return e, fmt.Errorf("the clean prompt is %d tokens and the corrupt one %d; reword one to match", len(e.clean)-start, len(e.corrupt)-start)
	case len(e.clean) > most:
		return e, fmt.Errorf("the prompts are %d tokens; shorten them to %d", len(e.clean)-start, most-start)
	case slices.Equal(e.clean, e.corrupt):
		return e, errors.New("the clean and corrupt prompts are the same; change the part that decides the answer")
	}
	if e.answer, err = encodeSet(model, pair.Answer, known); err != nil {
		return e, fmt.Errorf("the answer: %w", err)
	}
	if e.wrong, err = encodeSet(model, pair.Wrong, known); err != nil {
		return e, fmt.Errorf("the wrong answer: %w", err)
	}
	for _, token := range e.answer {
		if slices.Contains(e.wrong, token) {
			return e, fmt.Errorf("%q is both an answer and a wrong one; remove one of the two", model.Tokenizer().Decode(token))
		}
	}
	return e, nil
}

func encodeSet(model *yat.Model, texts Tokens, known map[string]int32) (ids []int32, err error) {
	for _, text := range texts {
		id, ok := known[text]
		if !ok {
			if id, err = model.Token(text); err != nil {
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
	if position += length - f.length; position < f.start {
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

// sharedLength is how many tokens two prompts begin with alike, short of the last.
func sharedLength(a, b []int32) (n int) {
	for n < min(len(a), len(b))-1 && a[n] == b[n] {
		n++
	}
	return n
}

// everyLayer lists the sites of the given kinds in the first so many layers.
func everyLayer(layers int, kinds ...yat.SiteKind) (sites []yat.Site) {
	for layer := range layers {
		for _, kind := range kinds {
			sites = append(sites, kind.At(layer))
		}
	}
	return sites
}

// A counter reports steps to a Progress function, which may be nil.
type counter struct {
	report      func(done, total int)
	done, total int
}

func (c *counter) add(steps int) {
	if c.done += steps; c.report != nil {
		c.report(c.done, c.total)
	}
}
