package main

import (
	"encoding/csv"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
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
	err := os.CopyFS("play", os.DirFS(filepath.Dir(File(t, "hamlet.txt", strings.Repeat(data.Soliloquy, 20)))))
	if err != nil {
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

func TestAWordModelOfAnySize(t *testing.T) {
	inFolderWithPlay(t)
	train := "train --corpus play --out m --backend go --recipe prototype --vocabulary 300 " +
		"--layers 1 --width 24 --heads 3 --slots 10 --context 8 --steps "
	first := object(t, "bits_per_byte", strings.Fields(train+"2 --tokenizer-out tokenizer.json")...)
	// Flags may be repeated or left out.
	object(t, "val_loss", strings.Fields(train+"3 --resume")...)
	trained := object(t, "val_loss", strings.Fields("train --corpus play --out m --backend go --resume --steps 20")...)
	if trained["bits_per_byte"].(float64) >= first["bits_per_byte"].(float64) {
		t.Errorf("from %v to %v", first, trained)
	}
	trainingFails(t, "train --corpus play --out m --resume --width 48", "another architecture")
	trainingFails(t, "train --corpus play --out m --resume --vocabulary 301", "another vocabulary")

	model := Must(yat.Load("m"))
	c := model.Config()
	if c.Layers != 1 || c.Width != 24 || c.Heads != 3 || c.Slots != 10 || c.Context != 8 || model.Vocabulary() != 300 {
		t.Errorf("trained %s", model)
	}
	const text = "To be, or naïve 日本"
	if ids := Must(model.Encode(text)); !slices.Equal(ids, Must(Must(tokenizers.Load(".")).Encode(text))) {
		t.Error("tokenizer.json is not the model's")
	}
	on := func(args string) []string { return strings.Fields(args + " --model m --backend go") }
	Near(t, "eval", object(t, "", on("eval --corpus play")...)["bits_per_byte"].(float64),
		trained["bits_per_byte"].(float64), 1e-6)
	object(t, "token token_id slots", on("explain --prompt 日本")...)
	object(t, "layers slots", on("prototypes")...)
	object(t, "layers slots", on("prototypes --corpus play --held-out --slot 3 --out m2")...)
	trainingFails(t, "prototypes --model m --slot 10", "0 to 9")
}

func TestBadSizesAreRefusedBeforeTraining(t *testing.T) {
	inFolderWithPlay(t)
	for flags, cause := range map[string]string{
		"--heads 5":                     "don't divide",
		"--layers 0":                    "--layers",
		"--width 9223372036854775807":   "width",
		"--context 2000":                "too short",
		"--context 1000000":             "GiB of memory",
		"--vocabulary 100":              "256",
		"--vocabulary 50000":            "fill",
		"--recipe prototype --ffn gelu": "only Yat keys",
		"--tokenizer-out t.json":        "--vocabulary",
	} {
		trainingFails(t, "train --corpus play --out m "+flags, cause)
	}
	trainingFails(t, "train --corpus missing.txt --out m --batch 5000", "the batch is 5000") // before the text is read
	if err := os.WriteFile("play/cover.png", []byte("\x89PNG"), 0o600); err != nil {
		t.Fatal(err)
	}
	trainingFails(t, "train --corpus play --out m", "cover.png", "not valid UTF-8")
}

func TestFarKeysShowNoPrototype(t *testing.T) {
	corpus := File(t, "hamlet.txt", strings.Repeat(data.Soliloquy, 3))
	for _, args := range [][]string{{"prototypes"}, {"explain", "--prompt", "To b"}} {
		stdout, stderr, _ := call("", append(args, "--corpus", corpus, "--backend", "go")...)
		if !strings.Contains(stdout, "far from every input") || strings.Contains(stdout, "⟦") {
			t.Errorf("%s on the default model: %s%s", args[0], stdout, stderr)
		}
	}
}

func TestTrainingResumesOnceMemoriesAreForgotten(t *testing.T) {
	inFolderWithPlay(t)
	succeeds := func(args string) { object(t, "", strings.Fields(args+" --out m --backend go")...) }
	succeeds("train --corpus play --width 16 --context 16 --steps 1")
	succeeds("remember --model m --prompt To --text b --force")
	trainingFails(t, "train --corpus play --out m --resume --steps 2", "forget its memories")
	succeeds("forget --model m --force")
	succeeds("train --corpus play --resume --steps 2")
}

func TestAPublishedTokenizerAndTheCurveOutliveAResume(t *testing.T) {
	published := TinyDir("llama")
	inFolderWithPlay(t)
	train := "train --corpus play --out play/m.safetensors --backend go "
	tiny := "--preset gpt2 --layers 1 --width 16 --context 16 --batch 3 --precision bfloat16 "
	object(t, "val_loss", append(strings.Fields(train+tiny+"--steps 2 --tokenizer"), published)...)
	object(t, "val_loss", append(strings.Fields(train+"--resume --steps 5 --tokenizer"), published)...)
	trainingFails(t, train+"--resume --batch 4", "another batch")
	trainingFails(t, train+"--force --vocabulary 300 --tokenizer gpt2", "can't be used together")
	trainingFails(t, train+"--force --tokenizer missing.json", "missing.json")
	_, stderr, _ := call("", append(strings.Fields(train+"--resume --tokenizer"), TinyDir("lora-resized"))...)
	if !strings.Contains(stderr, "another vocabulary") {
		t.Errorf("another tokenizer gives %q", stderr)
	}

	model := Must(yat.Load("play/m.safetensors"))
	const text = "To be, or naïve"
	if got := Must(model.Encode(text)); !slices.Equal(got, Must(Must(tokenizers.Load(published)).Encode(text))) {
		t.Errorf("the model reads %v, with another tokenizer or a start token that it never saw", got)
	}
	if c := model.Config(); !c.RMSNorm || c.Rotary.Width != c.HeadWidth() {
		t.Errorf("trained %+v", c)
	}
	table := Must(csv.NewReader(Must(os.Open("play/m.safetensors.loss.csv"))).ReadAll())
	if len(table) != 6 || !slices.Equal(table[5][:2], []string{"5", "240"}) {
		t.Errorf("the curve is %v", table)
	}
	Must(png.Decode(Must(os.Open("play/m.safetensors.loss.png"))))
}
