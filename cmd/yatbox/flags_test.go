package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/verbs"
	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/yat"
)

func TestATokenIsItsTextOrItsNumber(t *testing.T) {
	for given, want := range map[string]float64{`\n`: 0, "id:7": 7} {
		if got := object(t, "", "attribute", "--prompt", "To", "--token", given)["token_id"]; got != want {
			t.Errorf("%s is token %v", given, got)
		}
	}
	Fails(t, Err(Must(yat.Shakespeare()).Token("id:65")), "from 0 to 64")
}

func TestAPatchAppliesWhetherOrNotItWasMadeWithTheSAE(t *testing.T) {
	const folder, matrix = "../../whitebox/sae/testdata/release-1", "layers.0.memories.0.values"
	plain := TinyGPT2()
	spliced := Must(sae.Splice(plain, Must(sae.Load(folder))))
	update := yat.Update{Name: matrix, Left: yat.Filled(1, 1, plain.Slots(0)), Right: yat.Filled(0.1, 1, 16)}
	want := Must(spliced.WithUpdates(update)).Fingerprint()
	for _, base := range []*yat.Model{plain, spliced} {
		path := filepath.Join(t.TempDir(), "patch")
		if err := yat.NewPatch(base, []yat.Update{update}, yat.Written{}).Save(path); err != nil {
			t.Fatal(err)
		}
		with := func(patches ...string) (*yat.Model, error) {
			flags := modelFlags{SAE: []verbs.Path{folder}}
			for _, patch := range patches {
				flags.Patch = append(flags.Patch, verbs.Path(patch))
			}
			return flags.withParts(t.Context(), plain)
		}
		if Must(with(path)).Fingerprint() != want {
			t.Error("the patched model differs")
		}
		Fails(t, Err(with(path, path)), "patch", "clashes")
	}
}

func TestVersion(t *testing.T) {
	stdout, _, status := call("", "--version")
	if status != 0 || !strings.HasPrefix(stdout, "yatbox ") || strings.Count(stdout, "\n") != 1 {
		t.Errorf("status %d, and %q", status, stdout)
	}
}

func TestHelpIsACommand(t *testing.T) {
	all, _, status := call("", "help")
	if one, _, _ := call("", "help", "read"); status != 0 || !strings.Contains(one, "How many tokens to show") {
		t.Errorf("status %d, and read's help is %q", status, one)
	}
	order := regexp.MustCompile(`(?s)Start here.*serve.*tour.*Run.*generate.*Ask why.*graph.*Change.*edit.*Train`)
	if !order.MatchString(all) {
		t.Errorf("the help is not by job:\n%s", all)
	}
}

func TestMemoriesHoldUnderOtherFlags(t *testing.T) {
	patch, model := filepath.Join(t.TempDir(), "p.patch"), []string{"--model", TinyGPT2Dir(),
		"--prompt", "The password is"}
	object(t, "", append([]string{"remember", "--bos=false", "--text", " the",
		"--corpus", File(t, "c", strings.Repeat(data.Soliloquy, 5)), "--out", patch}, model...)...)
	for _, more := range [][]string{nil, {"--bos=true"}, {"--amplify", "0:3=9"}} {
		got := object(t, "", slices.Concat([]string{"generate", "--patch", patch, "--tokens", "1",
			"--temperature", "0"}, model, more)...)["text"]
		if got != " the" {
			t.Errorf("with %q, the model says %q", more, got)
		}
	}
}

func TestAPatchFollowsOneThatItRetaughtWithoutTheStartToken(t *testing.T) {
	model, corpus := []string{"--model", TinyGPT2Dir()}, File(t, "c", strings.Repeat(data.Soliloquy, 5))
	t.Chdir(t.TempDir())
	teach := append([]string{"remember", "--text", " the", "--corpus", corpus}, model...)
	object(t, "", slices.Concat(teach, []string{"--prompt", "It is", "--out", "a.patch"})...)
	object(t, "", slices.Concat(teach,
		[]string{"--prompt", "To be", "--patch", "a.patch", "--bos=false", "--out", "b.patch"})...)
	for _, prompt := range []string{"It is", "To be"} {
		args := append([]string{"generate", "--patch", "a.patch", "--patch", "b.patch", "--tokens", "1",
			"--temperature", "0", "--prompt", prompt}, model...)
		if got := object(t, "", args...)["text"]; got != " the" {
			t.Errorf("%q goes on %q", prompt, got)
		}
	}
}

func TestNoRepeatedFlagLosesAValue(t *testing.T) {
	for command, words := range map[string]string{
		"lens --prompt a --prompt=b":                 `--prompt is given twice, as "a" and as "b"`,
		"--backend go lens --backend xla:cpu":        "--backend is given twice",
		"lens --prompt a --bos=false --bos":          "--bos is given twice",
		"edit --facts a.json --facts b.json --out p": "--facts is given twice",
		"peak --field text=a --field text=b":         "--field text= is given twice",
		"peak --field text=a --field Text=b":         "text is named twice",
	} {
		refuses(t, words, strings.Fields(command)...)
	}
	object(t, "", strings.Fields("--json tokens --prompt a --prompt=a")...) // This loses nothing.
	out := filepath.Join(t.TempDir(), "out")
	layers := object(t, "", "record", "--layer", "0", "--layer", "2", "--out", out)["layers"]
	if fmt.Sprint(layers) != "[0 2]" {
		t.Errorf("record has the layers %v", layers)
	}
}
