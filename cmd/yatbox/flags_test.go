package main

import (
	"path/filepath"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/yat"
)

func TestATokenIsItsTextOrItsNumber(t *testing.T) {
	model := Must(yat.Shakespeare())
	if byText, byID := Must(token(`\n`).in(model)), Must(token("id:7").in(model)); byText != 0 || byID != 7 {
		t.Errorf("the ids are %d and %d", byText, byID)
	}
	Fails(t, Err(token("id:65").in(model)), "from 0 to 64")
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
		if Must(withParts(plain, []string{path}, []string{folder})).Fingerprint() != want {
			t.Error("the patched model differs")
		}
		Fails(t, Err(withParts(plain, []string{path, path}, []string{folder})), "another model")
	}
}

func TestVersion(t *testing.T) {
	if stdout, _, status := call("", "--version"); status != 0 || !strings.HasPrefix(stdout, "yatbox ") || strings.Count(stdout, "\n") != 1 {
		t.Errorf("status %d, and %q", status, stdout)
	}
}
