// Package factfile reads files of facts and lessons: a JSON list, one object or
// JSON Lines, in the fields of CounterFact, zsRE, KnowEdit or yatbox's lessons.
package factfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data"
)

// A Record is one fact or lesson, whatever its fields were called.
type Record struct {
	Line                    int
	Name, Prompt, Subject   string
	True, New               string
	Verbatim                bool
	Paraphrases, Neighbours []string
	// NeighbourAnswers has an entry for each neighbour. An empty one means True.
	NeighbourAnswers []string
}

// Read returns the file's records, each with a prompt and a new answer.
func Read(path string) ([]Record, error) {
	text, err := data.ReadFile(path)
	if err != nil {
		return nil, err
	}
	records, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return records, nil
}

func parse(text string) (records []Record, err error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	line, counted := 1, 0
	lineAt := func(offset int) int {
		line, counted = line+strings.Count(text[counted:offset], "\n"), offset
		return line
	}
	next := func() int {
		return len(text) - len(strings.TrimLeft(text[decoder.InputOffset():], ", \t\n"))
	}
	for inList := false; ; {
		start := next()
		switch rest := text[start:]; {
		case rest == "" && inList:
			return nil, fmt.Errorf("the list is not closed at line %d; the file may be cut short", lineAt(start))
		case rest == "" && records == nil:
			return nil, errors.New("there are no records; give one or more")
		case rest == "":
			return records, nil
		case rest[0] == '[' && !inList, rest[0] == ']' && inList:
			if _, err := decoder.Token(); err != nil {
				return nil, fmt.Errorf("line %d is not valid JSON: %w", lineAt(start), err)
			}
			inList = !inList
			continue
		}
		var raw json.RawMessage
		if err := decoder.Decode(&raw); errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, fmt.Errorf("the record at line %d does not end; the file may be cut short", lineAt(start))
		} else if err != nil {
			return nil, fmt.Errorf("the record at line %d is not valid JSON: %w", lineAt(start), err)
		}
		record, err := recordOf(raw)
		if record.Line = lineAt(start); err != nil {
			return nil, fmt.Errorf("the record at line %d %w", record.Line, err)
		}
		records = append(records, record)
	}
}

// fields are the names of every format.
type fields struct {
	Name, Subject        texts
	Prompt, Src, Context texts
	Verbatim             bool

	Rewrite *fields `json:"requested_rewrite"`

	TargetNew         texts `json:"target_new"`
	Alt, Continuation texts
	TargetTrue        texts `json:"target_true"`
	GroundTruth       texts `json:"ground_truth"`
	Answers, Pred     texts

	ParaphrasePrompts texts `json:"paraphrase_prompts"`
	RephrasePrompt    texts `json:"rephrase_prompt"`
	Rephrase          texts

	NeighborhoodPrompts texts `json:"neighborhood_prompts"`
	NeighborhoodAnswers texts `json:"neighborhood_answers"`
	LocalityPrompt      texts `json:"locality_prompt"`
	LocalityGroundTruth texts `json:"locality_ground_truth"`
	Loc                 texts
	LocAns              texts `json:"loc_ans"`
	Locality            map[string][]fields
}

func recordOf(raw json.RawMessage) (Record, error) {
	var f fields
	if err := json.Unmarshal(raw, &f); err != nil {
		if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mistyped.Field != "" {
			return Record{}, fmt.Errorf("has a JSON %s in %s; see docs/formats.md", mistyped.Value, mistyped.Field)
		}
		return Record{}, errors.New("is not an object whose fields are text; see docs/formats.md")
	}
	core := cmp.Or(f.Rewrite, &f)
	r := Record{
		Name: first(f.Name), Subject: first(core.Subject), Verbatim: f.Verbatim,
		Prompt:      first(core.Prompt, core.Src, core.Context),
		New:         first(core.TargetNew, core.Alt, core.Continuation),
		True:        first(core.TargetTrue, core.GroundTruth, core.Answers, core.Pred),
		Paraphrases: slices.DeleteFunc(slices.Concat(f.ParaphrasePrompts, f.RephrasePrompt, f.Rephrase), blank),
	}
	if r.True == "<|endoftext|>" { // KnowEdit's way of saying that there is none.
		r.True = ""
	}
	r.addNeighbours(f.NeighborhoodPrompts, f.NeighborhoodAnswers)
	r.addNeighbours(f.LocalityPrompt, f.LocalityGroundTruth)
	r.addNeighbours(f.Loc, f.LocAns)
	for _, kind := range slices.Sorted(maps.Keys(f.Locality)) {
		for _, neighbour := range f.Locality[kind] {
			r.addNeighbours(neighbour.Prompt, neighbour.GroundTruth)
		}
	}
	switch {
	case r.Prompt == "":
		return r, errors.New("has no prompt; give prompt, src or context, or CounterFact's requested_rewrite")
	case r.New == "":
		return r, errors.New("has no new answer; give target_new, alt or continuation")
	}
	return r, nil
}

func (r *Record) addNeighbours(prompts, answers texts) {
	for i, prompt := range prompts {
		answer := first(answers)
		if len(answers) == len(prompts) {
			answer = answers[i]
		}
		if answer == r.True {
			answer = ""
		}
		if !blank(prompt) {
			r.Neighbours, r.NeighbourAnswers = append(r.Neighbours, prompt), append(r.NeighbourAnswers, answer)
		}
	}
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }

// texts is a string, a number such as a year, CounterFact's {"str": …}, or lists of those.
type texts []string

func (t *texts) UnmarshalJSON(raw []byte) (err error) {
	switch raw[0] {
	case 'n':
	case '[':
		var lists []texts
		err = json.Unmarshal(raw, &lists)
		*t = slices.Concat(lists...)
	case '{':
		var wrapped struct{ Str texts }
		err = json.Unmarshal(raw, &wrapped)
		*t = wrapped.Str
	case '"', 't', 'f':
		*t = texts{""}
		err = json.Unmarshal(raw, &(*t)[0])
	default:
		*t = texts{string(raw)}
	}
	return err
}

func first(lists ...texts) string { return cmp.Or(slices.Concat(lists...)...) }
