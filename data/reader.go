package data

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/chat"
	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/show"
)

// TextOptions adjust [OpenText].
type TextOptions struct {
	// Fields name the records' text, if it is not in text, messages, or prompt and completion.
	Fields records.Fields
	// Plain reads files of records as they stand, with their braces or commas.
	Plain bool
	// Stdin is read for the path "-".
	Stdin io.Reader
	// Tokenizer, if it has a chat template, writes the records of messages in that.
	Tokenizer Tokenizer
}

// A Text reads the files of [textfile.List] as one, in memory that does not grow with them. Of a file
// of records it reads their text. Each file, record and turn of a chat starts on a line of its own.
type Text struct {
	// Tally is set once the text has been read to its end.
	Tally

	options      TextOptions
	paths, files []string
	names        *records.Layout

	next  func() (string, error, bool)
	stop  func()
	piece string
	begun bool
	at    Piece // the place of the piece that is being written
}

// A Tally counts a text's records, and the bad ones that were left out, of which Skipped has the first few.
type Tally struct {
	Records, LeftOut int
	Skipped          records.Skipped
}

var textSchema = records.Schema{"text": nil, "messages": {"conversations"}, "prompt": nil, "completion": nil}

// OpenText lists the files. Close the result.
func OpenText(o TextOptions, paths ...string) (t *Text, err error) {
	t = &Text{options: o, paths: paths, files: paths}
	if t.names, err = textSchema.Layout(o.Fields); err == nil && (o.Stdin == nil || !slices.Equal(paths, []string{"-"})) {
		t.files, err = textfile.List(paths...)
		t.options.Stdin = nil
	}
	if err != nil {
		return nil, err
	}
	if len(o.Fields) > 0 && !t.names.Renamed("text") {
		t.names.Ignore("text") // The fields that were named come first.
	}
	t.next, t.stop = iter.Pull2(t.pieces)
	return t, nil
}

// ReadFiles returns all of [OpenText]'s text, and logs the records that were left out.
func ReadFiles(paths ...string) (string, error) {
	t, err := OpenText(TextOptions{}, paths...)
	if err != nil {
		return "", err
	}
	defer t.Close()
	text, err := t.All()
	if err == nil && t.LeftOut > 0 {
		log.Print(show.Printable(t.Summary(0)))
	}
	return text, err
}

// All returns the rest of the text, which may be up to [textfile.MaxBytes].
func (t *Text) All() (string, error) {
	var size int64
	for _, file := range t.files {
		if info, err := os.Stat(file); err == nil && !t.holdsRecords(file, "") {
			size += info.Size()
		}
	}
	var all strings.Builder
	if size <= textfile.MaxBytes {
		all.Grow(int(size) + len(t.files))
		var err error
		if size, err = io.Copy(&all, io.LimitReader(t, textfile.MaxBytes+1)); err != nil {
			return "", err
		}
	}
	if size > textfile.MaxBytes {
		return "", fmt.Errorf("%s: %w", strings.Join(t.paths, ", "), textfile.ErrTooLarge)
	}
	return all.String(), nil
}

// Summary counts what was read, with its tokens unless they are 0, and names what was left out.
func (t *Text) Summary(tokens int) string {
	counted := func(n int, noun string) string {
		if n != 1 {
			noun += "s"
		}
		return fmt.Sprint(n, " ", noun)
	}
	text := "read " + counted(len(t.files), "file")
	if t.Records > 0 {
		text += ", " + counted(t.Records, "record")
	}
	if tokens > 0 {
		text += ", " + counted(tokens, "token")
	}
	if t.LeftOut > len(t.Skipped) {
		return fmt.Sprintf("%s%s\nleft out %d more", text, t.Skipped.Note(), t.LeftOut-len(t.Skipped))
	}
	return text + t.Skipped.Note()
}

func (t *Text) Read(into []byte) (int, error) {
	for t.begun = true; t.piece == ""; {
		piece, err, ok := t.next()
		if t.piece = piece; err != nil || !ok {
			return 0, cmp.Or(err, io.EOF)
		}
	}
	n := copy(into, t.piece)
	t.piece = t.piece[n:]
	return n, nil
}

// Seek only goes back to the start, and fails on a pipe, which can be read only once.
func (t *Text) Seek(offset int64, whence int) (int64, error) {
	if atStart := whence == io.SeekStart || whence == io.SeekCurrent && !t.begun; offset != 0 || !atStart {
		return 0, errors.New("a text can only go back to its start")
	}
	for _, file := range t.files {
		if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || t.options.Stdin != nil {
			return 0, fmt.Errorf("%s can be read only once; save it to a file", file)
		}
	}
	t.stop()
	t.next, t.stop = iter.Pull2(t.pieces)
	t.piece, t.begun = "", false
	return 0, nil
}

// Close closes the file that is being read.
func (t *Text) Close() error {
	t.stop()
	return nil
}

func (t *Text) pieces(yield func(string, error) bool) {
	var tally Tally
	open, wanted := false, true // Is a line open, and is more text wanted?
	write := func(text string, starts bool) bool {
		if starts && open {
			if text = "\n" + text; !t.at.Record {
				t.at.Line--
			}
		}
		open, wanted = !strings.HasSuffix(text, "\n"), yield(text, nil)
		return wanted
	}
	for _, file := range t.files {
		err := t.readFile(file, &tally, write)
		if !wanted {
			return
		} else if err != nil && len(t.files) > 1 {
			err = fmt.Errorf("%w, or leave it out with a pattern such as '%s'", err, likelyPattern(t.paths[0], t.files))
		}
		if err != nil {
			yield("", err)
			return
		}
	}
	t.Tally = tally
	if err := t.names.CheckFound(); err != nil {
		yield("", err)
	}
}

func (t *Text) readFile(name string, tally *Tally, write func(text string, starts bool) bool) error {
	source := t.options.Stdin
	if source == nil {
		file, err := os.Open(name)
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
	var err error
	if t.holdsRecords(name, s.Line()) {
		err = tally.readRecords(name, t.placed(name, s.Records(t.names)), t.options.Tokenizer, write)
	} else {
		starts := true
		for line, text := range s.Plain() {
			t.at = Piece{File: name, Line: line}
			if !write(text, starts) {
				break
			}
			starts = false
		}
	}
	if s.Err() != nil {
		return fmt.Errorf("%s: %w", name, s.Err())
	}
	return err
}

// holdsRecords goes by a file's name. Failing that, fields are named only for records, and a first line may be one.
func (t *Text) holdsRecords(name, firstLine string) bool {
	kind := strings.ToLower(filepath.Ext(name))
	if slices.Contains([]string{".json", ".jsonl", ".ndjson", ".csv", ".tsv"}, kind) {
		return !t.options.Plain
	}
	first, length, _ := records.ParseJSON(firstLine)
	_, isObject := first.(map[string]any)
	return !t.options.Plain && (len(t.options.Fields) > 0 && len(t.files) == 1 || isObject && blank(firstLine[length:]))
}

func (t *Tally) readRecords(name string, all iter.Seq[records.Record], tokenizer Tokenizer, write func(text string, starts bool) bool) error {
	var first records.Origin
	before, count := t.Records, 0
	for r := range all {
		count++
		texts, origin := turnsOf(r)
		if origin.Fault == nil && tokenizers.HasChat(tokenizer) && r.Text("text") == "" && r.Text("messages") != "" {
			messages, err := chat.MessagesIn(r)
			if err == nil {
				texts = make([]string, 1)
				texts[0], err = tokenizers.ChatTemplate(tokenizer).Transcript(messages)
				if _, ok := errors.AsType[chat.Refusal](err); err != nil && !ok {
					return err
				}
			}
			origin.Fault = err
		}
		if origin.Record = count; origin.Fault != nil {
			if t.LeftOut++; len(t.Skipped) < records.MostNamed {
				t.Skipped = append(t.Skipped, records.Skip{Origin: origin, Reason: origin.Fault.Error()})
			}
			first = cmp.Or(first, origin)
			continue
		}
		t.Records++
		for _, text := range texts {
			if !write(textfile.LineEnds.Replace(text), true) {
				return nil
			}
		}
	}
	if t.Records == before {
		return fmt.Errorf("%w; --plain reads the file as it stands", records.NoneUsable(cmp.Or(first, records.Origin{File: name}), count))
	}
	return nil
}

// turnsOf returns a record's text: one piece, or each turn of a chat.
func turnsOf(r records.Record) ([]string, records.Origin) {
	exchange := slices.Concat(r.Texts("prompt"), r.Texts("completion"))
	if r.Text("prompt") == "" || r.Text("completion") == "" {
		exchange = nil
	} else if len(exchange) == 2 {
		exchange = []string{exchange[0] + Spaced(exchange[0], exchange[1])}
	}
	for _, texts := range [][]string{r.Texts("text"), r.Texts("messages"), exchange} {
		if texts = slices.DeleteFunc(texts, func(text string) bool { return text == "" }); len(texts) > 0 {
			if strings.Contains(strings.Join(texts, ""), "\x00") {
				r.Fault = errors.New("its text has a NUL character; remove it")
			}
			return texts, r.Origin
		}
	}
	return nil, r.Needs("text")
}

// likelyPattern picks out the commonest kind of file in a folder.
func likelyPattern(folder string, files []string) string {
	counts, commonest := map[string]int{}, ".txt"
	for _, file := range files {
		if kind := filepath.Ext(file); kind != "" {
			if counts[kind]++; counts[kind] > counts[commonest] {
				commonest = kind
			}
		}
	}
	if info, err := os.Stat(folder); err != nil || !info.IsDir() {
		folder = "folder"
	}
	return filepath.Join(folder, "**", "*"+commonest)
}
