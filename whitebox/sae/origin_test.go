package sae_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/yat"
)

// called is the tiny GPT-2 under a name.
func called(t *testing.T, name string) *yat.Model {
	dir := t.TempDir()
	Must(0, os.CopyFS(dir, os.DirFS(TinyGPT2Dir())))
	path := filepath.Join(dir, "config.json")
	Must(0, os.WriteFile(path, fmt.Appendf(nil, `{"_name_or_path": %q, %s`, name, Must(os.ReadFile(path))[1:]), 0o600))
	return Must(yat.Open(t.Context(), dir))
}

func TestAnSAEThatNamesItsModelFitsNoOther(t *testing.T) {
	for folder, name := range map[string]string{
		"old-runner":              "gpt2-small",
		"bfloat16":                "gpt2",
		"sparsify/h.1.attn/seed1": "openai-community/gpt2",
	} {
		s := Must(sae.Load(filepath.Join("testdata", folder)))
		for _, same := range []string{"gpt2", "openai-community/gpt2", ""} {
			Must(sae.Splice(called(t, same), s))
		}
		Fails(t, Err(sae.Splice(called(t, "distilgpt2"), s)), `on "`+name+`"`, `this is "distilgpt2"`)
		Fails(t, Err(sae.Substitute(called(t, "gpt2-medium"), s)), "gpt2-medium")
	}
}

func TestOurOwnSAEKnowsItsModelThroughEditsAndNames(t *testing.T) {
	model, dir := called(t, "acme/tiny"), t.TempDir()
	Must(0, Must(sae.Train(t.Context(), model, speech(model), sae.Options{Latents: 16, Tokens: 512})).Save(dir))
	s := Must(sae.Load(dir))
	// Saved files hold this checksum, so it must never change.
	if want := (sae.Origin{Name: "acme/tiny", Embeddings: "7c6e19751526d942"}); s.Origin != want {
		t.Errorf("it was trained on %s, want %s", s.Origin, want)
	}
	weights := model.Weights()
	own := &weights.Blocks[0].Memories[0]
	own.Values = own.Values.Edited(func(values []float32) { values[0]++ })
	for _, same := range []*yat.Model{
		Must(model.WithWeights(weights)),
		Must(whitebox.Remember(model, "To be", " or")).Model,
		called(t, "acme/renamed"),
	} {
		Must(sae.Splice(same, s))
	}
	Fails(t, Err(sae.Splice(Tiny(yat.Yat, 1), s)), "acme/tiny", "a model with no name")
	weights.Tokens = weights.Tokens.Edited(func(values []float32) { values[0]++ })
	Fails(t, Err(sae.Splice(Must(model.WithWeights(weights)), s)), "acme/tiny", s.Origin.Embeddings)
}
