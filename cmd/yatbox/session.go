package main

import (
	"context"
	"fmt"
	"io"
	"regexp"

	"github.com/alecthomas/kong"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
)

// A session is what every command shares: the global flags and the streams.
type session struct {
	ctx            context.Context
	backend        backend.Name
	json           bool
	stdin          io.Reader
	stdout, stderr io.Writer
	runtime        *yat.Runtime
	values         []*kong.Value // The command's flags and arguments.
	meters         []*progress.Meter
	releases       []func()
	text           *data.Text // until it has been noted
	tokens         int        // in that text
}

func (s *session) close() {
	for _, release := range s.releases {
		release()
	}
	if s.runtime != nil {
		s.runtime.Close()
	}
}

// print shows a result, unless making it failed.
func (s *session) print(result fmt.Stringer, err error) error {
	if err != nil {
		return err
	}
	s.noteText()
	s.clearProgress()
	if !s.json {
		_, err = fmt.Fprintln(s.stdout, data.Printable(result.String()))
		return err
	}
	encoded, err := marshal(result)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(s.stdout, "%s\n", encoded)
	return err
}

var obeyed = regexp.MustCompile(`[\x{7f}-\x{9f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

// note tells the user something that is not a result.
func (s *session) note(format string, args ...any) {
	s.clearProgress()
	fmt.Fprintln(s.stderr, data.Printable(fmt.Sprintf(format, args...)))
}

// progress returns a function that shows how much is done. A total of 0 is unknown.
func (s *session) progress(what string) func(done, total int) {
	meter := &progress.Meter{To: s.stderr, What: what}
	s.meters = append(s.meters, meter)
	return func(done, total int) {
		if s.tokens > 0 {
			s.noteText()
		}
		meter.Set(int64(done), int64(total))
	}
}

// clearProgress frees the terminal's line for other text.
func (s *session) clearProgress() {
	for _, meter := range s.meters {
		meter.Clear()
	}
}

// noteText says once what was read. It waits for the work to start, so that a refusal stays one line.
func (s *session) noteText() {
	if s.text != nil {
		s.note("%s", s.text.Summary(s.tokens))
		s.text = nil
	}
}
