package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
)

// trainingFails checks that a command is refused in one line, before any step.
func trainingFails(t *testing.T, args string, words ...string) {
	t.Helper()
	_, stderr, status := call("", append(strings.Fields(args), "--backend", "go")...)
	for _, word := range words {
		if status == 0 || !strings.Contains(stderr, word) || strings.Count(stderr, "\n") != 1 {
			t.Errorf("%s gives status %d and %q; want one line with %q", args, status, stderr, word)
		}
	}
}

// inFolderWithPlay works in a folder that holds play/hamlet.txt.
func inFolderWithPlay(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.CopyFS("play", os.DirFS(filepath.Dir(File(t, "hamlet.txt", strings.Repeat(data.Soliloquy, 20))))); err != nil {
		t.Fatal(err)
	}
}

func TestTrainingKeepsItsCorpusAndAsksForIt(t *testing.T) {
	inFolderWithPlay(t)
	for _, corpus := range []string{"play/hamlet.txt", "play", "play/*.txt"} {
		trainingFails(t, "train --force --out play/hamlet.txt --corpus "+corpus, "also an input")
	}
	object(t, "val_loss", "train", "--corpus", "play", "--out", "m", "--steps", "1", "--backend", "go")
	for _, command := range []string{"eval", "contexts", "calibrate --out c", "sae --out s"} {
		trainingFails(t, command+" --model m", "trained on play", "--corpus")
	}
}
