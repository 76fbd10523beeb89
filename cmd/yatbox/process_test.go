//go:build unix

package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
)

// started runs yatbox as a process of its own, with a standard input that never ends, until it
// has printed cue on standard error or, with no cue, read some input. Interrupt presses Ctrl-C, and returns what
// follows.
func started(t *testing.T, cue string, args ...string) (interrupt func() (stderr string, status int)) {
	t.Helper()
	command := exec.CommandContext(t.Context(), Must(os.Executable()), args...)
	// With no plugin to find, the Go backend starts and says so.
	command.Env = append(os.Environ(), "YATBOX_AS_COMMAND=1", "YATBOX_BACKEND=auto",
		"PJRT_PLUGIN_LIBRARY_PATH="+t.TempDir())
	stdin := Must(command.StdinPipe())
	stderr := bufio.NewReader(Must(command.StderrPipe()))
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	if cue == "" {
		Must(io.WriteString(stdin, strings.Repeat("a", 1<<20))) // more than a pipe holds
	} else if line, err := stderr.ReadString('\n'); err != nil || !strings.Contains(line, cue) {
		t.Fatalf("%q begins with %q, %v", args, line, err)
	}
	return func() (string, int) {
		_ = command.Process.Signal(os.Interrupt)
		rest := Must(io.ReadAll(stderr))
		_ = command.Wait()
		return string(rest), command.ProcessState.ExitCode()
	}
}

func TestCtrlCSaysSoAndASecondRunIsRefused(t *testing.T) {
	corpus := File(t, "text", strings.Repeat(data.Soliloquy, 9))
	t.Chdir(t.TempDir())
	args := []string{"sae", "--model", TinyGPT2Dir(), "--corpus", corpus, "--tokens", "1000000000", "--out", "sae"}
	interrupt := started(t, "backend", args...)
	if _, stderr, status := call("", args...); status != 1 || !strings.Contains(stderr, "another run is writing sae") {
		t.Errorf("a second run: status %d, and %q", status, stderr)
	}
	stderr, status := interrupt()
	if status != interruptedStatus || !strings.Contains(stderr, "yatbox: interrupted; no SAE was saved\n") {
		t.Errorf("status %d, and %q", status, stderr)
	}
	if left := Must(os.ReadDir(".")); len(left) > 0 {
		t.Errorf("%v was left behind", left)
	}
}

func TestCtrlCEndsAWaitForInput(t *testing.T) {
	stderr, status := started(t, "", "peak")()
	if status != interruptedStatus || !strings.Contains(stderr, "interrupted") {
		t.Errorf("status %d, and %q", status, stderr)
	}
}
