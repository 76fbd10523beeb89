package records

import (
	"io"
	"iter"
	"strings"

	"github.com/yatbox/yatbox/data/textfile"
)

// A Scanner cuts records off a text of any size, and holds little more than one of them.
type Scanner struct {
	next func() (string, error, bool)
	stop func()

	at     Origin // of the rest
	column int
	rest   string
	read   int
	ended  bool
	err    error // of the text as a whole
}

// NewScanner starts to read a text. Close the result.
func NewScanner(name string, r io.Reader) *Scanner {
	s := &Scanner{at: Origin{File: name, Line: 1}}
	s.next, s.stop = iter.Pull2(textfile.Stream(r))
	s.more()
	return s
}

// more at least doubles the rest, so that a long record is parsed only a few times.
func (s *Scanner) more() {
	for had := len(s.rest); len(s.rest) <= 2*had && !s.ended; {
		piece, err, ok := s.next()
		s.rest, s.read, s.ended, s.err = s.rest+piece, s.read+len(piece), !ok, err
		if len(s.rest) > textfile.MaxBytes {
			s.err = textfile.ErrTooLarge
		}
		if s.err != nil {
			s.rest, s.ended = "", true
		}
	}
}

// cut removes so many bytes. A length that takes all the rest is asked for again, with more text.
func (s *Scanner) cut(length func() int) string {
	n := length()
	for ; n == len(s.rest) && !s.ended; n = length() {
		s.more()
	}
	text := s.rest[:n]
	s.rest, s.at.Line, s.column = s.rest[n:], s.at.Line+strings.Count(text, "\n"), s.column+n
	if last := strings.LastIndexByte(text, '\n'); last >= 0 {
		s.column = n - last - 1
	}
	return text
}

func (s *Scanner) skip(characters string) string {
	return s.cut(func() int { return len(s.rest) - len(strings.TrimLeft(s.rest, characters)) })
}

// Line is the start of the rest, with its line break.
func (s *Scanner) Line() string {
	for line := range strings.Lines(s.rest) {
		return line
	}
	return ""
}

// Records yields the objects of JSON, or the rows of a table.
func (s *Scanner) Records(names *Layout) iter.Seq[Record] {
	if startsJSON.MatchString(s.rest) {
		return s.objects(names)
	}
	return s.rows(names)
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
