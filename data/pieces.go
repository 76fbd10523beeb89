package data

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/chat"
	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/data/tokenizers"
)

// Pieces yields the whole text with its places. Use either this or Read.
func (t *Text) Pieces() iter.Seq2[Piece, error] {
	return func(yield func(Piece, error) bool) {
		pass := textPass{text: t, yield: yield}
		err := pass.readFiles()
		if err != nil && !errors.Is(err, errUnwanted) {
			yield(Piece{}, err)
		}
	}
}

// A textPass goes through a text's files once.
type textPass struct {
	text    *Text
	yield   func(Piece, error) bool
	tally   records.Tally
	midLine bool // whether the last piece ended without a line break
}

// errUnwanted ends a pass whose reader wants no more.
var errUnwanted = errors.New("no more text is wanted")

func (p *textPass) readFiles() error {
	t := p.text
	for _, file := range t.files {
		err := p.readFile(file)
		if err != nil && len(t.files) > 1 {
			pattern := likelyPattern(t.paths[0], t.files)
			return fmt.Errorf("%w, or leave it out with a pattern such as '%s'", err, pattern)
		}
		if err != nil {
			return err
		}
	}
	t.Tally = p.tally
	return t.layout.CheckFound()
}

func (p *textPass) readFile(name string) error {
	source := p.text.options.Stdin
	if source == nil {
		file, err := openUnpacked(name)
		if err != nil {
			return err
		}
		defer file.Close()
		source = file
	} else {
		name = "standard input"
	}
	s := records.NewScanner(name, source)
	defer s.Close()
	read := p.readPlain
	if p.text.options.holdsRecords(name, s.Line(), len(p.text.files) == 1) {
		read = p.readRecords
	}
	err := read(name, s)
	if s.Err() != nil && !errors.Is(err, errUnwanted) {
		return fmt.Errorf("%s: %w", name, s.Err())
	}
	return err
}

// write yields a piece. One that must start a line is given a line break if the last piece left a line open.
func (p *textPass) write(piece Piece, startsLine bool) error {
	if startsLine && p.midLine {
		piece.Text = "\n" + piece.Text
		if !piece.Record {
			piece.Line-- // The added break is not one of the file's.
		}
	}
	p.midLine = !strings.HasSuffix(piece.Text, "\n")
	if !p.yield(piece, nil) {
		return errUnwanted
	}
	return nil
}

func (p *textPass) readPlain(name string, s *records.Scanner) error {
	first := true
	for line, text := range s.Plain() {
		if err := p.write(Piece{Text: text, File: name, Line: line}, first); err != nil {
			return err
		}
		first = false
	}
	return nil
}

func (p *textPass) readRecords(name string, s *records.Scanner) error {
	template := tokenizers.ChatTemplate(p.text.options.Tokenizer)
	usedBefore := p.tally.Records
	var first records.Origin
	count := 0
	for r := range s.Records(p.text.layout) {
		count++
		r.Record = count
		texts, err := textsOf(&r, template)
		if err != nil {
			return err
		}
		p.tally.Add(r.Origin)
		if count == 1 {
			first = r.Origin
		}
		if r.Fault != nil {
			continue
		}
		for _, text := range texts {
			piece := Piece{Text: textfile.WithPlainLineEnds(text), File: name, Line: r.Line, Record: true}
			if err := p.write(piece, true); err != nil {
				return err
			}
		}
	}
	if p.tally.Records == usedBefore {
		first.File = name
		return fmt.Errorf("%w; --plain reads the file as it stands", records.NoneUsable(first, count))
	}
	return nil
}

// holdsRecords tells a file of records from plain text, by the ending of its name. With another ending, it is one
// if its first line is a JSON object, or if it is the only file and the user has named its fields.
func (o TextOptions) holdsRecords(name, firstLine string, only bool) bool {
	if o.Plain {
		return false
	}
	if slices.Contains([]string{".json", ".jsonl", ".ndjson", ".csv", ".tsv"}, endingOf(unpackedName(name))) {
		return true
	}
	first, length, _ := records.ParseJSON(firstLine)
	_, isObject := first.(map[string]any)
	return len(o.Fields) > 0 && only || isObject && blank(firstLine[length:])
}

// textSchema has the fields that a corpus's records give their text in.
func textSchema() records.Schema {
	schema := maps.Clone(chat.Schema)
	schema["text"] = nil
	return schema
}

// textsOf returns a record's text, as pieces that each start a line. A conversation is written in the template, if
// there is one. What is wrong with the record becomes its fault, and an error is the template's own.
func textsOf(r *records.Record, template *chat.Template) ([]string, error) {
	texts := plainTextsOf(*r)
	if texts == nil {
		r.Fail(r.Lacks("text"))
	}
	if strings.Contains(strings.Join(texts, ""), "\x00") {
		r.Fail(errors.New("its text has a NUL character; remove it"))
	}
	if r.Fault != nil || template == nil {
		return texts, nil
	}
	messages, err := conversationOf(*r)
	if messages == nil || err != nil {
		r.Fail(err)
		return texts, nil
	}
	transcript, err := template.Transcript(messages)
	if _, refused := errors.AsType[chat.Refusal](err); refused {
		r.Fail(err)
		return nil, nil
	}
	return []string{transcript}, err
}

// conversationOf returns a record's messages, unless it has a plain text, which comes first.
func conversationOf(r records.Record) ([]Message, error) {
	switch {
	case r.HoldsMessages("text"):
		return chat.MessagesIn(r, "text")
	case r.Text("text") != "":
		return nil, nil
	}
	return chat.Whole(r)
}

// plainTextsOf returns a record's text with no template: its text, each of its messages, or its prompt and completion.
func plainTextsOf(r records.Record) []string {
	for _, field := range []string{"text", "messages"} {
		if texts := withoutEmpty(r.Texts(field)); len(texts) > 0 {
			return texts
		}
	}
	prompt := withoutEmpty(r.Texts("prompt"))
	completion := withoutEmpty(r.Texts("completion"))
	switch {
	case len(prompt) == 0 || len(completion) == 0:
		return nil
	case len(prompt)+len(completion) == 2 && !r.HoldsMessages("prompt") && !r.HoldsMessages("completion"):
		return []string{prompt[0] + Spaced(prompt[0], completion[0])}
	}
	return slices.Concat(prompt, completion)
}

func withoutEmpty(texts []string) []string {
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

// likelyPattern returns a pattern for the commonest kind of file in a folder.
func likelyPattern(folder string, files []string) string {
	counts := map[string]int{}
	commonest := ".txt"
	for _, file := range files {
		kind := filepath.Ext(file)
		counts[kind]++
		if kind != "" && counts[kind] > counts[commonest] {
			commonest = kind
		}
	}
	if info, err := os.Stat(folder); err != nil || !info.IsDir() {
		folder = "folder"
	}
	return filepath.Join(folder, "**", "*"+commonest)
}
