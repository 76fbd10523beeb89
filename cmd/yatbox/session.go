package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"sync"

	"github.com/alecthomas/kong"
	"github.com/yatbox/yatbox/explorer"
	"github.com/yatbox/yatbox/internal/device"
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
	devices        int // 0 unless --devices is given
	stdout, stderr io.Writer
	runtime        *yat.Runtime
	values         []*kong.Value   // the command's flags and arguments
	messageFiles   []string        // the files that --messages has read
	trafficBefore  *device.Traffic // nil unless --traffic is given
	releases       []func()        // of the claims on its outputs

	mu      sync.Mutex
	meter   *progress.Meter
	notes   []string // These wait for the work to start, so that a refusal stays one line.
	emitted bool     // whether standard output has a part of the result, with its line still open
	aside   bool     // whether standard error has reasoning, likewise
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
	if thought, ok := part.(interface{ Aside() string }); ok {
		s.writeAside(thought.Aside(), part.String() != "")
	}
	s.emitted = true
	_, err := io.WriteString(s.stdout, show.Printable(part.String()))
	return err
}

// writeAside shows more of a model's reasoning, on standard error. A blank line ends it, once it is over.
func (s *session) writeAside(text string, over bool) {
	fmt.Fprint(s.stderr, show.Printable(text))
	s.aside = s.aside || text != ""
	if s.aside && over {
		fmt.Fprint(s.stderr, "\n\n")
		s.aside = false
	}
}

// print shows a result, unless making it failed.
func (s *session) print(result fmt.Stringer, err error) error {
	if err != nil {
		return err
	}
	if !s.front.Person {
		s.flush()
		return s.printJSON(result)
	}
	if !s.emitted {
		err = s.emit(result)
	}
	s.emitted = false
	s.writeAside("", true)
	s.meter.Clear()
	_, endErr := fmt.Fprintln(s.stdout)
	if s.trafficBefore != nil {
		s.note("traffic: " + s.traffic().String())
	}
	s.flush() // Notes that came while the result streamed start on a line of their own.
	return cmp.Or(err, endErr)
}

func (s *session) traffic() device.Traffic { return device.TotalTraffic().Since(*s.trafficBefore) }

// printJSON prints a result, with the traffic as one more field if that is wanted.
func (s *session) printJSON(result any) error {
	if s.trafficBefore == nil {
		return verbs.Marshal(escaping{s.stdout}, result)
	}
	var encoded bytes.Buffer
	if err := verbs.Marshal(&encoded, result); err != nil {
		return err
	}
	var fields map[string]any
	decoder := json.NewDecoder(&encoded)
	decoder.UseNumber()
	if err := decoder.Decode(&fields); err != nil {
		return err
	}
	fields["traffic"] = s.traffic()
	return verbs.Marshal(escaping{s.stdout}, fields)
}

// fail shows an error, in place of any notes.
func (s *session) fail(message string) {
	if s.emitted {
		fmt.Fprintln(s.stdout) // The error gets a line of its own.
	}
	s.notes = []string{"yatbox: " + message}
	s.flush()
}

// escaping escapes the characters that a terminal obeys and JSON leaves as they are: DEL, the C1 controls and
// direction overrides. Each write must be whole JSON tokens.
type escaping struct{ io.Writer }

var obeyed = regexp.MustCompile(`[\x{7f}-\x{9f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

func (e escaping) Write(encoded []byte) (int, error) {
	has := func(first byte) bool { return bytes.IndexByte(encoded, first) >= 0 }
	if !has(0x7f) && !has(0xc2) && !has(0xe2) { // Each of them starts with such a byte, and the search is slow.
		return e.Writer.Write(encoded)
	}
	escape := func(char []byte) []byte { return fmt.Appendf(nil, `\u%04x`, bytes.Runes(char)[0]) }
	_, err := e.Writer.Write(obeyed.ReplaceAllFunc(encoded, escape))
	return len(encoded), err
}
