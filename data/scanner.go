package data

import (
	"io"
	"iter"
	"strings"
)

// A scanner cuts records off a text of any size, and holds little more than one of them.
type scanner struct {
	next func() (string, error, bool)
	stop func()

	at     Origin // of the rest
	column int
	rest   string
	read   int
	ended  bool
	err    error // of the text as a whole
}

func newScanner(name string, r io.Reader) *scanner {
	s := &scanner{at: Origin{File: name, Line: 1}}
	s.next, s.stop = iter.Pull2(Stream(r))
	s.more()
	return s
}

// more at least doubles the rest, so that a long record is parsed only a few times.
func (s *scanner) more() {
	for had := len(s.rest); len(s.rest) <= 2*had && !s.ended; {
		piece, err, ok := s.next()
		s.rest, s.read, s.ended, s.err = s.rest+piece, s.read+len(piece), !ok, err
		if len(s.rest) > MaxTextBytes {
			s.err = errTooLarge
		}
		if s.err != nil {
			s.rest, s.ended = "", true
		}
	}
}

// cut removes so many bytes. A length that takes all the rest is asked for again, with more text.
func (s *scanner) cut(length func() int) string {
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

func (s *scanner) skip(characters string) string {
	return s.cut(func() int { return len(s.rest) - len(strings.TrimLeft(s.rest, characters)) })
}

// line is the start of the rest, with its line break.
func (s *scanner) line() string {
	for line := range strings.Lines(s.rest) {
		return line
	}
	return ""
}

// records yields the objects of JSON, or the rows of a table.
func (s *scanner) records(names *names) iter.Seq[Record] {
	if startsJSON.MatchString(s.rest) {
		return s.objects(names)
	}
	return s.rows(names)
}
