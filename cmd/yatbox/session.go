package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"sync"

	"github.com/alecthomas/kong"
	"github.com/yatbox/yatbox/explorer"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/internal/verbs"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
)

// A session is what every command shares: the global flags and the streams.
type session struct {
	ctx            context.Context
	front          verbs.Front
	backend        backend.Name
	stdout, stderr io.Writer
	runtime        *yat.Runtime
	values         []*kong.Value // The command's flags and arguments.
	messages       string        // The file that --messages read.
	releases       []func()

	mu      sync.Mutex
	meter   *progress.Meter
	notes   []string // They wait for the work to start, so that a refusal stays one line.
	emitted bool
}

func newSession(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer) *session {
	s := &session{stdout: stdout, stderr: stderr, meter: &progress.Meter{}}
	s.front = verbs.Front{Stdin: stdin, Note: s.note, Emit: s.emit, Page: explorer.Page}
	s.ctx = s.front.In(yat.WithProgress(ctx, s.report))
	return s
}

func (s *session) close() {
	s.front.Close()
	for _, release := range s.releases {
		release()
	}
	if s.runtime != nil {
		s.runtime.Close()
	}
}

// note tells the user something that is not a result.
func (s *session) note(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notes = append(s.notes, text)
}

// flush frees the terminal's line for other text, and writes the notes.
func (s *session) flush() {
	s.meter.Clear()
	for _, note := range s.notes {
		fmt.Fprintln(s.stderr, show.Printable(note))
	}
	s.notes = nil
}

// report shows each stage of the work on a meter of its own.
func (s *session) report(stage string, done, total int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stage != s.meter.What || s.notes != nil {
		s.flush()
	}
	if stage != s.meter.What {
		s.meter = &progress.Meter{To: s.stderr, What: stage}
	}
	s.meter.Set(int64(done), int64(total))
}

// emit fails when nobody reads, which stops the work.
func (s *session) emit(part fmt.Stringer) error {
	s.flush()
	s.emitted = true
	_, err := io.WriteString(s.stdout, show.Printable(part.String()))
	return err
}

// print shows a result, unless making it failed.
func (s *session) print(result fmt.Stringer, err error) error {
	if err != nil {
		return err
	}
	if s.flush(); !s.front.Person {
		return verbs.Marshal(escaping{s.stdout}, result)
	}
	if !s.emitted {
		err = s.emit(result)
	}
	s.emitted = false
	_, endErr := fmt.Fprintln(s.stdout)
	return cmp.Or(err, endErr)
}

func (s *session) fail(message string) {
	if s.emitted {
		fmt.Fprintln(s.stdout) // The error gets a line of its own.
	}
	s.notes = []string{"yatbox: " + message}
	s.flush()
}

// escaping takes whole JSON tokens. It escapes DEL, the C1 controls and direction overrides, which JSON leaves as they are.
type escaping struct{ io.Writer }

var obeyed = regexp.MustCompile(`[\x{7f}-\x{9f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

func (e escaping) Write(encoded []byte) (int, error) {
	if bytes.IndexByte(encoded, 0x7f) < 0 && bytes.IndexByte(encoded, 0xc2) < 0 && bytes.IndexByte(encoded, 0xe2) < 0 {
		return e.Writer.Write(encoded) // None of them can be there, and the search is slow.
	}
	_, err := e.Writer.Write(obeyed.ReplaceAllFunc(encoded, func(char []byte) []byte { return fmt.Appendf(nil, `\u%04x`, bytes.Runes(char)[0]) }))
	return len(encoded), err
}
