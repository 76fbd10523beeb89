package records

import (
	"cmp"
	"io"
	"iter"
	"strings"

	"github.com/yatbox/yatbox/data/textfile"
)

// A Scanner cuts records off a text of any size, and holds little more than one of them.
type Scanner struct {
	next func() (string, error, bool)
	stop func()

	rest   string // the text that has been read and not yet cut off
	at     Origin // where the rest starts
	column int    // in bytes, on that line
	read   int    // the number of bytes read so far
	ended  bool
	err    error // a fault of the whole text, and not of one record
}

// NewScanner starts to read a text. Close the result.
func NewScanner(name string, r io.Reader) *Scanner {
	s := &Scanner{at: Origin{File: name, Line: 1}}
	s.next, s.stop = iter.Pull2(textfile.Stream(r))
	s.more()
	return s
}

// more reads on until the rest has doubled, so that a long record is parsed only a few times.
func (s *Scanner) more() {
	had := len(s.rest)
	for len(s.rest) <= 2*had && !s.ended {
		piece, err, ok := s.next()
		s.rest += piece
		s.read += len(piece)
		s.ended = !ok
		if len(s.rest) > textfile.MaxBytes {
			err = textfile.ErrTooLarge
		}
		if err != nil {
			s.fail(err)
		}
	}
}

// fail ends the reading, and keeps the first error.
func (s *Scanner) fail(err error) {
	s.rest = ""
	s.ended = true
	s.err = cmp.Or(s.err, err)
}

// cut removes and returns the start of the rest. If length takes all of the rest, what it measures may go on, so
// it is called again with more text.
func (s *Scanner) cut(length func() int) string {
	n := length()
	for n == len(s.rest) && !s.ended {
		s.more()
		n = length()
	}
	text := s.rest[:n]
	s.rest = s.rest[n:]
	s.at.Line += strings.Count(text, "\n")
	s.column += n
	if last := strings.LastIndexByte(text, '\n'); last >= 0 {
		s.column = n - last - 1
	}
	return text
}

// skip cuts off a run of some characters.
func (s *Scanner) skip(characters string) string {
	return s.cut(func() int { return len(s.rest) - len(strings.TrimLeft(s.rest, characters)) })
}

// Line returns the next line, with its line break, and does not consume it.
func (s *Scanner) Line() string {
	for line := range strings.Lines(s.rest) {
		return line
	}
	return ""
}

// Records yields the objects of JSON, or the rows of a table.
func (s *Scanner) Records(layout *Layout) iter.Seq[Record] {
	if startsJSON.MatchString(s.rest) {
		return s.objects(layout)
	}
	return s.rows(layout)
}

// Plain yields the text as it stands, in pieces, each with the line on which it starts.
func (s *Scanner) Plain() iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for s.rest != "" && yield(s.at.Line, s.rest) {
			s.at.Line += strings.Count(s.rest, "\n")
			s.rest = ""
			s.more()
		}
	}
}

// Err returns what is wrong with the text as a whole.
func (s *Scanner) Err() error { return s.err }

// Close stops the reading.
func (s *Scanner) Close() { s.stop() }
