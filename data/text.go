package data

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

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
	// Tokenizer, if it has a chat template, writes conversations in that template.
	Tokenizer Tokenizer
}

// A Text reads the files of [textfile.List] as one, in memory that does not grow with them. From a file
// of records it reads their text. Each file, record and turn of a chat starts on a line of its own.
type Text struct {
	// Tally is set once the text has been read to its end.
	records.Tally

	options TextOptions
	paths   []string // as they were given
	files   []string // that they name
	layout  *records.Layout

	// The state of Read.
	next   func() (Piece, error, bool)
	stop   func()
	unread string
	begun  bool
}

// A Piece is some of a [Text], with the file and the line on which it starts.
type Piece struct {
	Text, File string
	Line       int
	// Record says that the piece is a record's text, whose line breaks are not the file's.
	Record bool
}

// PiecesOf is [Text.Pieces] for a string that stands for the file of some name.
func PiecesOf(name, text string) iter.Seq2[Piece, error] {
	return func(yield func(Piece, error) bool) { yield(Piece{Text: text, File: name, Line: 1}, nil) }
}

// OpenText lists the files that paths name, and reads none of them yet. Close the result.
func OpenText(o TextOptions, paths ...string) (*Text, error) {
	layout, err := textSchema().Layout(o.Fields)
	if err != nil {
		return nil, err
	}
	if len(o.Fields) > 0 && !layout.Renamed("text") {
		layout.Ignore("text") // It would hide the fields that the user named.
	}
	t := &Text{options: o, paths: paths, files: paths, layout: layout}
	if o.Stdin == nil || !slices.Equal(paths, []string{"-"}) {
		t.options.Stdin = nil
		t.files, err = textfile.List(paths...)
		if err != nil {
			return nil, err
		}
	}
	t.next, t.stop = iter.Pull2(t.Pieces())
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
	tooLarge := fmt.Errorf("%s: %w", strings.Join(t.paths, ", "), textfile.ErrTooLarge)
	size := t.plainSize()
	if size > textfile.MaxBytes {
		return "", tooLarge
	}
	var all strings.Builder
	all.Grow(int(size) + len(t.files))
	if _, err := io.Copy(&all, io.LimitReader(t, textfile.MaxBytes+1)); err != nil {
		return "", err
	}
	if all.Len() > textfile.MaxBytes {
		return "", tooLarge
	}
	return all.String(), nil
}

// plainSize is the size of the files that are read as they stand. That of records' text is not known beforehand.
func (t *Text) plainSize() (size int64) {
	for _, file := range t.files {
		info, err := os.Stat(file)
		if err == nil && !t.options.holdsRecords(file, "", len(t.files) == 1) {
			size += info.Size()
		}
	}
	return size
}

// Identity changes when the text does, as far as its files' paths, sizes and times tell. It reports false for a pipe.
func (t *Text) Identity() (identity string, ok bool) {
	o := t.options
	template, _ := json.Marshal(tokenizers.ChatTemplate(o.Tokenizer)) // It has only strings.
	parts := []any{o.Fields, o.Plain, string(template)}
	for _, file := range t.files {
		info, ok := t.rereadable(file)
		if !ok {
			return "", false
		}
		path, err := filepath.Abs(file)
		if err != nil {
			return "", false
		}
		parts = append(parts, file, path, info.Size(), info.ModTime().UnixNano())
	}
	return fmt.Sprintf("%#v", parts), true
}

// rereadable describes one of the text's files, unless that can be read only once.
func (t *Text) rereadable(file string) (info os.FileInfo, ok bool) {
	info, err := os.Stat(file)
	return info, err == nil && info.Mode().IsRegular() && t.options.Stdin == nil
}

// Summary counts what was read, with its tokens unless they are 0, and names what was left out.
func (t *Text) Summary(tokens int) string {
	text := "read " + show.Count(len(t.files), "file")
	if t.Records > 0 {
		text += ", " + show.Count(t.Records, "record")
	}
	if tokens > 0 {
		text += ", " + show.Count(tokens, "token")
	}
	return text + t.Note()
}

func (t *Text) Read(into []byte) (int, error) {
	t.begun = true
	for t.unread == "" {
		piece, err, ok := t.next()
		if err != nil || !ok {
			return 0, cmp.Or(err, io.EOF)
		}
		t.unread = piece.Text
	}
	n := copy(into, t.unread)
	t.unread = t.unread[n:]
	return n, nil
}

// Seek only goes back to the start. It fails on a pipe, which can be read only once.
func (t *Text) Seek(offset int64, whence int) (int64, error) {
	fromStart := whence == io.SeekStart || whence == io.SeekCurrent && !t.begun
	if offset != 0 || !fromStart {
		return 0, errors.New("a text can only go back to its start")
	}
	for _, file := range t.files {
		if _, ok := t.rereadable(file); !ok {
			return 0, fmt.Errorf("%s can be read only once; save it to a file", file)
		}
	}
	t.stop()
	t.next, t.stop = iter.Pull2(t.Pieces())
	t.unread = ""
	t.begun = false
	return 0, nil
}

// Close closes the file that is being read.
func (t *Text) Close() error {
	t.stop()
	return nil
}
