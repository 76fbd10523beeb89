package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/yatbox/yatbox/data"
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
}

func (s *session) close() {
	if s.runtime != nil {
		s.runtime.Close()
	}
}

// print shows a result, unless making it failed.
func (s *session) print(result fmt.Stringer, err error) error {
	if err != nil {
		return err
	}
	if !s.json {
		_, err = fmt.Fprintln(s.stdout, data.Printable(result.String()))
		return err
	}
	encoded, err := json.Marshal(result)
	if err != nil {
		return err
	}
	// JSON leaves DEL, the C1 controls and direction overrides as they are.
	_, err = fmt.Fprintf(s.stdout, "%s\n", obeyed.ReplaceAllFunc(encoded, func(char []byte) []byte { return fmt.Appendf(nil, `\u%04x`, bytes.Runes(char)[0]) }))
	return err
}

var obeyed = regexp.MustCompile(`[\x{7f}-\x{9f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

// note tells the user something that is not a result.
func (s *session) note(format string, args ...any) {
	fmt.Fprintln(s.stderr, data.Printable(fmt.Sprintf(format, args...)))
}

// progress returns a function that moves a bar along. A log gets a line for each tenth.
func (s *session) progress(what string) func(done, total int) {
	if file, ok := s.stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		var bar *progressbar.ProgressBar
		return func(done, total int) {
			if bar == nil {
				bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(file), progressbar.OptionSetDescription(what),
					progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
			}
			_ = bar.Set(done)
		}
	}
	shown := 0
	return func(done, total int) {
		if tenths := 10 * done / total; tenths > shown {
			shown = tenths
			s.note("%s: %d of %d", what, done, total)
		}
	}
}

// text reads a file, or standard input if there is none.
func (s *session) text(path string) (string, error) {
	if path == "" || path == "-" {
		return data.ReadText(s.stdin)
	}
	return data.ReadFile(path)
}
