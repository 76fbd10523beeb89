package sae_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/textfile"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/yat"
)

// tools/make_sae_fixtures.py has SAELens or sparsify run each folder on the tiny GPT-2. The folder
// release-1 was saved by the first release of yatbox, and must open for ever.
func TestFoldersGiveWhatTheirLibraryGivesAndSurviveSaving(t *testing.T) {
	model := TinyGPT2()
	for _, name := range []string{
		"release-1", "old-runner", "layer-norm", "jumprelu", "bfloat16", "attn-out", "resid-mid", "centred-attn-out",
		"lens-4-in", "lens-4-attn", "lens-4-middle", "lens-4-mlp",
		"sparsify/h.0", "sparsify/h.1.mlp", "sparsify/h.1.attn/seed1",
		"transcoder", "skip-transcoder", "jumprelu-transcoder", "mid-transcoder", "sparsify/h.0.mlp",
	} {
		var want struct {
			Tokens           []int32
			Latents, Rebuilt [][]float32
		}
		if err := textfile.ReadJSON(filepath.Join("testdata", name, "expected.json"), &want); err != nil {
			t.Fatal(err)
		}
		loaded, dir := Must(sae.Load(filepath.Join("testdata", name))), t.TempDir()
		if err := loaded.Save(dir); err != nil {
			t.Fatal(err)
		}
		for _, s := range []*sae.SAE{loaded, Must(sae.Load(dir))} {
			slots := yat.Slots.At(s.Site.Layer)
			pass := yat.Pass{Rows: yat.Rows(want.Tokens), Record: []yat.Site{slots, s.Site}}
			got := Must(Must(sae.Substitute(model, s)).Run(t.Context(), pass))
			for position, latents := range want.Latents {
				AllNear(t, name+"'s latents", got[slots][0].Row(position)[model.Slots(s.Site.Layer):], latents, 2e-4)
			}
			AllNear(t, name+"'s reconstruction", got[s.Site][0].Values(), slices.Concat(want.Rebuilt...), 1e-4)
			AllNear(t, name+", spliced", Next(Must(sae.Splice(model, s)), "To be"), Next(model, "To be"), 1e-4)
		}
	}
}

func TestAHookThatIsAnotherSiteInThisArchitectureIsRefused(t *testing.T) {
	load := func(name string) *sae.SAE {
		dir := t.TempDir()
		Must(0, Must(sae.Load(filepath.Join("testdata", name))).Save(dir))
		return Must(sae.Load(dir))
	}
	Fails(t, Err(sae.Splice(TinyOf("gpt_neox"), load("lens-4-middle"))), "ln2.hook_in", "not the site middle")

	config := TinyConfig(yat.GELU)
	config.OutputNorms = true
	ones := func(_ yat.Parameter, shape []int) (*yat.Tensor, error) { return yat.Filled(1, shape...), nil }
	normed := Must(yat.New(config, data.CharsOf("ab"), ones))
	Fails(t, Err(sae.Splice(normed, load("sparsify/h.1.mlp"))), "mlp.hook_out", "not the site ffn_output")
	Must(sae.Splice(normed, load("attn-out")))
}

func TestSparsifysOtherKindsAreRefusedByName(t *testing.T) {
	copied := func(name, old, setting string) string {
		dir := filepath.Join(t.TempDir(), name)
		Must(0, os.CopyFS(dir, os.DirFS("testdata/sparsify/h.0")))
		path := filepath.Join(dir, sae.ConfigFile)
		Must(0, os.WriteFile(path, []byte(strings.Replace(string(Must(os.ReadFile(path))), old, setting, 1)), 0o600))
		return dir
	}
	Fails(t, Err(sae.Load(copied("h.0", `"transcode": false`, `"transcode": true`))), "only an MLP's transcoder")
	Fails(t, Err(sae.Load(copied("h.0", `"topk"`, `"groupmax"`))), "groupmax")
	for _, name := range []string{"renamed", "embed_tokens", "h.0.mlp.act"} {
		Fails(t, Err(sae.Load(copied(name, "", ""))), "named after", name)
	}
}
