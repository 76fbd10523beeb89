package main

import (
	"bytes"
	"image/png"
	"os"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat/nn"
)

func TestRecordTakesEverySite(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, kind := range nn.SiteKinds() {
		saved := object(t, "out site shape window", "record", "--model", TinyGPT2Dir(), "--site", string(kind), "--out", "r", "--force", "--backend", "go")
		if size := Must(os.Stat("r")).Size(); saved["bytes"] != float64(size) {
			t.Errorf("%s: the file has %d bytes, not %v", kind, size, saved["bytes"])
		}
	}
	text := File(t, "text", "To be")
	if _, stderr, status := call("", "record", text, "--site", "slots", "--out", text, "--force"); status == 0 || string(Must(os.ReadFile(text))) != "To be" {
		t.Errorf("recording onto its own text gives %q", stderr)
	}
}

func TestAttentionSavesAFigure(t *testing.T) {
	t.Chdir(t.TempDir())
	patterns := object(t, "prompt tokens heads", "attention", "--prompt", "To be", "--layer", "1", "--png", "a.png", "--backend", "go")
	if heads := patterns["heads"].([]any); len(heads) != 4 || len(heads[0].(map[string]any)["pattern"].([]any)) != 5 {
		t.Errorf("the heads are %v", heads)
	}
	Must(png.Decode(bytes.NewReader(Must(os.ReadFile("a.png")))))
	if _, stderr, _ := call("", "attention", "--prompt", "To be", "--head", "4", "--backend", "go"); !strings.Contains(stderr, "0 to 3") {
		t.Errorf("a head out of range gives %q", stderr)
	}
}
