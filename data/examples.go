package data

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/yatbox/yatbox/data/chat"
	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/data/textfile"
)

// An Example is a text or a chat, with either a label or a pair of a Positive and a Negative text.
// The Completion, or each side of a pair, continues the text. In a chat it is the reply.
type Example struct {
	Text       string    `json:"text,omitempty"`
	Messages   []Message `json:"messages,omitempty"`
	Completion string    `json:"completion,omitempty"`
	// Label is a string, a number or a bool.
	Label          any    `json:"label,omitempty"`
	Positive       string `json:"positive,omitempty"`
	Negative       string `json:"negative,omitempty"`
	records.Origin `json:"-"`
}

// IsPair reports whether the example has either side of a pair.
func (e Example) IsPair() bool { return e.Positive+e.Negative != "" }

// LabelName spells the label so that 1, true and Yes are all "true", and their opposites "false".
// It is empty for no label.
func (e Example) LabelName() string {
	name := strings.ToLower(strings.TrimSpace(fmt.Sprint(cmp.Or(e.Label, ""))))
	if number, err := strconv.ParseFloat(name, 64); err == nil && (number == 0 || math.Abs(number) == 1) {
		return strconv.FormatBool(number == 1) // A spreadsheet may write 1 as 1.00 or 1E+00.
	}
	switch name {
	case "yes", "y", "t", "positive", "pos":
		return "true"
	case "no", "n", "f", "negative", "neg":
		return "false"
	}
	return name
}

// exampleSchema has the names of TRL, of Contrastive Activation Addition (CAA) and of Alpaca's instructions.
var exampleSchema = records.Schema{
	"text":       {"prompt", "question", "statement", "sentence", "instruction"},
	"messages":   chat.Schema["messages"],
	"completion": nil,
	"label":      {"class"},
	"positive":   {"chosen", "answer_matching_behavior"},
	"negative":   {"rejected", "answer_not_matching_behavior"},
}

// ReadExamples reads labelled texts or pairs, as [records.Read] does.
func ReadExamples(path string, fields ...records.Fields) ([]Example, error) {
	return ReadExampleFiles([]string{path}, fields...)
}

// ReadExampleFiles is [ReadExamples] for several files, one after another. Two files that have neither labels nor
// pairs are themselves the labels: the first is "true" and the second "false". Those two may also be .txt files
// with a text on each line.
func ReadExampleFiles(paths []string, fields ...records.Fields) ([]Example, error) {
	files := make([][]Example, len(paths))
	for i, path := range paths {
		text, err := textfile.Read(path)
		if err != nil {
			return nil, err
		}
		files[i], err = parseExamples(path, text, fields...)
		if err != nil && len(paths) == 2 && strings.EqualFold(filepath.Ext(path), ".txt") {
			files[i], err = parseLines(path, text)
		}
		if err != nil {
			return nil, err
		}
	}
	if len(files) == 2 && !slices.ContainsFunc(slices.Concat(files...), Example.hasClass) {
		setLabels(files[0], "true")
		setLabels(files[1], "false")
	}
	for _, examples := range files {
		if _, _, err := records.Sift(examples, (*Example).checkClass); err != nil {
			return nil, err
		}
		for i := range examples {
			examples[i].Fail(examples[i].checkClass())
		}
	}
	return slices.Concat(files...), nil
}

func setLabels(examples []Example, label string) {
	for i := range examples {
		examples[i].Label = label
	}
}

// hasClass reports whether the example says what is positive, by a label or by being a pair.
func (e Example) hasClass() bool { return e.IsPair() || e.LabelName() != "" }

func (e *Example) checkClass() error {
	if e.hasClass() {
		return nil
	}
	return errors.New("it lacks label; fill that in, name its field as in --field label=NAME, " +
		"or give two files with no labels, the positive examples first")
}

// ReadPrompts reads a file of records with a text or messages. Any other file has a prompt on each line.
func ReadPrompts(path string, o TextOptions) ([]Example, error) {
	read := textfile.Read
	if path == "-" && o.Stdin != nil {
		read = func(string) (string, error) { return textfile.ReadAll(o.Stdin) }
	}
	text, err := read(path)
	if err != nil {
		return nil, err
	}
	firstLine, _, _ := strings.Cut(text, "\n")
	if o.holdsRecords(path, firstLine, true) {
		return parseExamples(path, text, o.Fields)
	}
	return parseLines(path, text)
}

// parseLines makes an example of each line that is not blank.
func parseLines(path, text string) (examples []Example, err error) {
	for i, line := range strings.Split(text, "\n") {
		if !blank(line) {
			examples = append(examples, Example{Text: line, Origin: records.Origin{File: path, Line: i + 1}})
		}
	}
	if examples == nil {
		return nil, fmt.Errorf("%s is empty; give a prompt on each line", path)
	}
	return examples, nil
}

func parseExamples(path, text string, fields ...records.Fields) ([]Example, error) {
	parse := func(r records.Record) []Example {
		e := Example{Origin: r.Origin, Label: r.Text("label")}
		e.Fail(e.fill(r))
		return []Example{e}
	}
	return records.Read(path, strings.NewReader(text), exampleSchema, parse, fields...)
}

// fill reads the example's texts. If any of them is a list of messages, the whole example is a chat.
func (e *Example) fill(r records.Record) error {
	fill := e.fillFromTexts
	if slices.ContainsFunc([]string{"text", "completion", "positive", "negative"}, r.HoldsMessages) {
		fill = e.fillFromChats
	}
	if err := fill(r); err != nil {
		return err
	}
	switch {
	case e.IsPair() && e.Positive == "":
		return r.Lacks("positive")
	case e.IsPair() && e.Negative == "":
		return r.Lacks("negative")
	case !e.IsPair() && e.Text == "" && e.Messages == nil:
		return r.Lacks("text")
	}
	return nil
}

func (e *Example) fillFromTexts(r records.Record) error {
	var errs [5]error
	e.Text, errs[0] = r.OneText("text")
	e.Messages, errs[1] = chat.MessagesIn(r, "messages")
	e.Completion, errs[2] = r.OneText("completion")
	e.Positive, errs[3] = r.OneText("positive")
	e.Negative, errs[4] = r.OneText("negative")
	if e.Completion == e.Text || e.Completion == e.Label { // The user has named that column as another field.
		e.Completion = ""
	}
	return cmp.Or(errs[:]...)
}

func (e *Example) fillFromChats(r records.Record) error {
	prompt, err := chat.TurnsIn(r, "text", chat.User)
	if err == nil && prompt == nil {
		prompt, err = chat.MessagesIn(r, "messages")
	}
	if err != nil {
		return err
	}
	if r.Values("positive") == nil && r.Values("negative") == nil {
		e.Messages, e.Completion, err = exchangeIn(r, prompt, "completion")
		return err
	}
	e.Messages, e.Positive, err = exchangeIn(r, prompt, "positive")
	if err != nil {
		return err
	}
	var before []Message
	before, e.Negative, err = exchangeIn(r, prompt, "negative")
	if err == nil && e.Positive != "" && e.Negative != "" && !slices.Equal(before, e.Messages) {
		return errors.New("its two sides differ before their last replies; give both the same earlier messages")
	}
	return err
}

// exchangeIn joins a prompt and the field that completes it. It returns the last reply, and all that comes before.
func exchangeIn(r records.Record, prompt []Message, field string) (before []Message, reply string, err error) {
	completion, err := chat.TurnsIn(r, field, chat.Assistant)
	if err != nil || completion == nil {
		return prompt, "", err
	}
	whole := chat.Join(prompt, completion)
	last := len(whole) - 1
	if whole[last].Role != chat.Assistant {
		return nil, "", fmt.Errorf("its %s ends with the role %.40q; end it with the assistant's reply",
			field, whole[last].Role)
	}
	if last == 0 {
		return nil, "", r.Lacks("prompt")
	}
	return whole[:last], whole[last].Content, nil
}
