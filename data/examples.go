package data

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/data/chat"
	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/data/textfile"
)

// An Example is a text or a chat with a label, or a pair of a Positive and a Negative text. Those two continue the
// Text, if there is one; in a chat they are the replies to it.
type Example struct {
	Text     string    `json:"text,omitempty"`
	Messages []Message `json:"messages,omitempty"`
	// Label is a string, a number or a bool.
	Label          any    `json:"label,omitempty"`
	Positive       string `json:"positive,omitempty"`
	Negative       string `json:"negative,omitempty"`
	records.Origin `json:"-"`
}

// IsPair reports whether the example has either side of a pair.
func (e Example) IsPair() bool { return e.Positive+e.Negative != "" }

// LabelName spells the label so that 1, true and Yes are all "true", and their opposites "false". It is empty for no label.
func (e Example) LabelName() string {
	switch name := strings.ToLower(strings.TrimSpace(fmt.Sprint(cmp.Or(e.Label, "")))); name {
	case "1", "1.0", "+1", "yes", "y", "t", "positive", "pos":
		return "true"
	case "0", "0.0", "-1", "-1.0", "no", "n", "f", "negative", "neg":
		return "false"
	default:
		return name
	}
}

var exampleSchema = records.Schema{
	"text": {"prompt", "question", "statement", "sentence"}, "messages": textSchema["messages"],
	"label": {"class"}, "positive": {"chosen"}, "negative": {"rejected"},
}

// ReadExamples reads labelled texts or pairs, as [records.Read] does.
func ReadExamples(path string, fields ...records.Fields) ([]Example, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return records.Read(path, strings.NewReader(text), exampleSchema, func(r records.Record) []Example {
		e := exampleOf(r)
		if e.Fault == nil && e.IsPair() {
			e.Origin = r.Needs("positive", "negative")
		} else if e.Fault == nil {
			e.Origin = r.Needs("label")
		}
		return []Example{e}
	}, fields...)
}

// ReadPrompts reads records with a text or messages, if the file holds those as a corpus would, and else its lines that are not blank.
func ReadPrompts(path string, o TextOptions) (prompts []Example, err error) {
	var text string
	if path == "-" && o.Stdin != nil {
		text, err = textfile.ReadAll(o.Stdin)
	} else {
		text, err = textfile.Read(path)
	}
	if err != nil {
		return nil, err
	}
	if first, _, _ := strings.Cut(text, "\n"); (&Text{options: o, files: []string{path}}).holdsRecords(path, first) {
		return records.Read(path, strings.NewReader(text), exampleSchema, func(r records.Record) []Example { return []Example{exampleOf(r)} }, o.Fields)
	}
	for i, line := range strings.Split(text, "\n") {
		if !blank(line) {
			prompts = append(prompts, Example{Text: line, Origin: records.Origin{File: path, Line: i + 1}})
		}
	}
	if prompts == nil {
		return nil, fmt.Errorf("%s is empty; give a prompt on each line", path)
	}
	return prompts, nil
}

func exampleOf(r records.Record) Example {
	e := Example{Origin: r.Origin, Text: r.Text("text"), Label: r.Text("label"), Positive: r.Text("positive"), Negative: r.Text("negative")}
	var err error
	if e.Messages, err = chat.MessagesIn(r); len(r.Texts("positive")) > 1 || len(r.Texts("negative")) > 1 {
		err = errors.New("a side of it is a list; give each side as one text, and what comes before both as text or messages")
	}
	if e.Fault = cmp.Or(e.Fault, err); e.Fault == nil && e.Messages == nil && !e.IsPair() {
		e.Origin = r.Needs("text")
	}
	return e
}
