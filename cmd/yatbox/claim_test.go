package main

import (
	"os"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
)

func TestNoCommandDestroysItsInput(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, err := range []error{
		os.WriteFile("mine", []byte(data.Soliloquy), 0o600), os.Symlink("mine", "link"), os.Link("mine", "hard"),
		os.Mkdir("folder", 0o700), os.Link("mine", "folder/config.json"), os.Link("mine", "folder/cfg.json"),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, line := range []string{
		"train --corpus mine --out mine", "train --corpus link --out hard", "contexts --corpus mine --html link",
		"edit --facts f --model mine --out mine", "edit --facts f --patch mine --out ./mine",
		"edit --facts mine --out mine",
		"edit --facts f --model folder --out folder/config.json", "sae --sae folder --out folder",
		"remember --lessons mine --out link",
	} {
		_, stderr, status := call("", append(strings.Fields(line), "--force")...)
		if status == 0 || !strings.Contains(stderr, "also an input") ||
			string(Must(os.ReadFile("mine"))) != data.Soliloquy {
			t.Errorf("%s: status %d, and %q", line, status, stderr)
		}
	}
}
