package sae_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/yat"
)

// tools/make_sae_fixtures.py has SAELens run each folder on the tiny GPT-2. The folder
// release-1 was saved by the first release of yatbox, and must open for ever.
func TestFoldersGiveWhatSAELensGivesAndSurviveSaving(t *testing.T) {
	model := TinyGPT2()
	for _, name := range []string{"release-1", "old-runner", "layer-norm", "jumprelu"} {
		var want struct {
			Tokens           []int32
			Latents, Rebuilt [][]float32
		}
		if err := data.ReadJSON(filepath.Join("testdata", name, "expected.json"), &want); err != nil {
			t.Fatal(err)
		}
		loaded, dir := Must(sae.Load(filepath.Join("testdata", name))), t.TempDir()
		if err := loaded.Save(dir); err != nil {
			t.Fatal(err)
		}
		for _, s := range []*sae.SAE{loaded, Must(sae.Load(dir))} {
			slots := yat.Slots.At(s.Site.Layer)
			got := Must(Must(sae.Substitute(model, s)).Run(t.Context(), yat.Pass{Rows: yat.Rows(want.Tokens), Record: []yat.Site{slots, s.Site}}))
			for position, latents := range want.Latents {
				AllNear(t, name+"'s latents", got[slots][0].Row(position)[model.Slots(s.Site.Layer):], latents, 2e-4)
			}
			AllNear(t, name+"'s reconstruction", got[s.Site][0].Values(), slices.Concat(want.Rebuilt...), 5e-4)
			AllNear(t, name+", spliced", Next(Must(sae.Splice(model, s)), "To be"), Next(model, "To be"), 1e-4)
		}
	}
}
