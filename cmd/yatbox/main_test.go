package main

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

// TestMain lets a test start this binary as yatbox itself.
func TestMain(m *testing.M) {
	if os.Getenv("YATBOX_AS_COMMAND") != "" {
		main()
	}
	m.Run()
}

func call(stdin string, args ...string) (stdout, stderr string, status int) {
	var out, errs strings.Builder
	status = run(context.Background(), args, strings.NewReader(stdin), &out, &errs)
	return out.String(), errs.String(), status
}

// object runs a command with --json, and checks that its one object has the fields.
func object(t *testing.T, fields string, args ...string) (result map[string]any) {
	t.Helper()
	stdout, stderr, status := call(data.Soliloquy, append(args, "--json")...)
	if err := json.Unmarshal([]byte(stdout), &result); err != nil || status != 0 {
		t.Fatalf("%q: %v, %s", args, err, stderr)
	}
	for field := range strings.FieldsSeq(fields) {
		if result[field] == nil {
			t.Errorf("%q gives no %s", args, field)
		}
	}
	return result
}

func TestFromOwnTextToEveryVerb(t *testing.T) {
	t.Setenv("YATBOX_CACHE", t.TempDir())
	corpus := File(t, "my text.txt", "\ufeff"+strings.Repeat(strings.ReplaceAll(data.Soliloquy, "\n", "\r\n"), 95))
	t.Chdir(t.TempDir())
	trained := object(t, "val_loss steps seconds backend", "train", "--corpus", corpus, "--out", "m", "--ffn", "swiglu",
		"--steps", "3", "--backend", "go")
	on := func(model string, args ...string) []string { return append(args, "--model", model, "--backend", "go") }
	Near(t, "eval", object(t, "backend", on("m", "eval", "--corpus", corpus)...)["val_loss"].(float64),
		trained["val_loss"].(float64), 1e-6)
	object(t, "read attribute amplify peak", on("m", "tour")...)
	object(t, "slots", on("m", "read", "--layer", "0", "--lens", "raw")...)
	object(t, "mean tokens", on("m", "peak")...)
	object(t, "windows novel", on("m", "novelty")...)
	object(t, "out", on("m", "calibrate", "--corpus", corpus, "--out", "calibrated")...)
	object(t, "slots cost", on("m", "remember", "--prompt", `To\n`, "--text", "rub", "--corpus", corpus,
		"--out", "taught")...)
	object(t, "layers", on("taught", "lens", "--prompt", "To")...)
	if forgot := object(t, "", on("taught", "forget", "--out", "forgot")...)["slots"]; forgot != 3.0 {
		t.Errorf("forgot %v slots", forgot)
	}

	gpt2 := TinyGPT2Dir()
	object(t, "explained_variance loss_recovered dead l0",
		on(gpt2, "sae", "--corpus", corpus, "--tokens", "2048", "--k", "4", "--out", "sae")...)
	object(t, "slots", on(gpt2, "contexts", "--corpus", "-", "--sae", "sae", "--slot", "70", "--html", "slots.html")...)
	object(t, "residual mlp attention",
		on(gpt2, "trace", "--prompt", "The town met", "--subject", "town", "--png", "trace.png")...)
	facts := File(t, "f.json", `[{"requested_rewrite": {"prompt": "To {}", "subject": "Anna",
		"target_true": {"str": "a"}, "target_new": {"str": "the"}}}]`)
	object(t, "before after", on(gpt2, "edit", "--facts", facts, "--out", "patch")...)
	object(t, "before layers", on(gpt2, "layers", "--facts", facts)...)
	logit := func(args ...string) any {
		return object(t, "token probability parts",
			on(gpt2, append([]string{"attribute", "--prompt", "To Anna"}, args...)...)...)["logit"]
	}
	if plain := logit(); plain == logit("--patch", "patch") || plain == logit("--bos=false") {
		t.Error("--patch or --bos changes nothing")
	}
}

func TestGenerateMatchesTheLibrary(t *testing.T) {
	want := Must(Must(whitebox.Amplify(Must(yat.Shakespeare()), 2, 7, 12.5)).Generate(t.Context(), "- ROMEO:\n",
		yat.Sampling{Tokens: 20}))
	got := object(t, "", "generate", "--prompt", `- ROMEO:\n`, "--tokens", "20", "--temperature", "0",
		"--amplify", "2:7=12.5")["text"]
	if got != want {
		t.Errorf("%q, want %q", got, want)
	}
	if got := escapes.Replace(`a\\n\x\t`); got != "a\\n\\x\t" {
		t.Errorf("escapes give %q", got)
	}
	object(t, "auto backends", "doctor")
}

func TestErrorsAreOneLine(t *testing.T) {
	mine := File(t, "mine", "precious")
	for want, args := range map[string][]string{
		"'é'":         {"attribute", "--prompt", "café"},
		"empty":       {"generate", "--prompt", ""},
		"from 0 to 2": {"read", "--layer", "-1"},
		"NaN":         {"generate", "--prompt", "a", "--amplify", "2:1=NaN"},
		"SLOT=GAIN":   {"generate", "--prompt", "a", "--amplify", "2:1=3x"},
		"--force":     {"train", "--out", mine},
		"too short":   {"train", "--corpus", mine, "--out", mine + "2"},
		"1 or more":   {"train", "--out", mine + "2", "--steps", "0"},
		"truncated":   {"read", "--model", mine},
		"is a folder": {"read", "--patch", t.TempDir()},
		"built-in":    {"read", "--revision", "x"},
		"tpu":         {"read", "--backend", "tpu"},
		"is empty":    {"peak"},
		`\x1b`:        {"peak", "no\x1b[2Jfile"},
		"UTF-8":       {"generate", "--prompt", "\xe8"},
		"--help":      {"fly"},
		"read --help": {"read", "--bos", "false"},
		"--sae":       {"read", "--model", t.TempDir()},
		"whole model": {"calibrate", "--out", mine + ".patch"},
	} {
		stdout, stderr, status := call("", append([]string{"--backend", "go"}, args...)...)
		_, message, _ := strings.Cut(stderr, "yatbox: ")
		if status == 0 || stdout != "" || !strings.Contains(message, want) || strings.Count(message, "\n") != 1 {
			t.Errorf("%q: status %d, and %q; want %q", args, status, stderr, want)
		}
	}
}

func TestTerminalEscapesAreShownAsText(t *testing.T) {
	for _, format := range []string{"--json=false", "--json"} {
		for _, command := range []string{"generate", "attribute"} {
			stdout, _, status := call("", command, format, "--model", TinyGPT2Dir(), "--prompt", "a\x1b[2J\u009b")
			if status != 0 || strings.ContainsAny(stdout, "\x1b\u009b") {
				t.Errorf("%s %s prints %q", command, format, stdout)
			}
		}
	}
}
