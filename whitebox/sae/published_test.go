package sae_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/yatbox/yatbox/data/textfile"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/whitebox/refit"
	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/yat"
)

const (
	hubDir     = "testdata/hub"
	firstScope = "google/gemma-scope-2b-pt-res/layer_0/width_16k/average_l0_71"
	qwenSet    = "mwhanna/qwen3-0.6b-transcoders-lowl0"
)

func serve(t *testing.T, dir string) (cache string) {
	return Hub(t, func(repository, file string) string { return filepath.Join(dir, repository, file) })
}

// copyWith copies a folder, and replaces some text in one of its files.
func copyWith(t *testing.T, dir, file, old, replacement string) string {
	copied := t.TempDir()
	Must(0, os.CopyFS(copied, os.DirFS(dir)))
	path := filepath.Join(copied, file)
	Must(0, os.WriteFile(path, []byte(strings.Replace(string(Must(os.ReadFile(path))), old, replacement, 1)), 0o600))
	return copied
}

// named opens a tiny model that has a published one's name.
func named(t *testing.T, family, name string) *yat.Model {
	dir := copyWith(t, TinyDir(family), "config.json", "{", fmt.Sprintf(`{"_name_or_path": %q,`, name))
	return Must(yat.Open(t.Context(), dir))
}

// A loaded is what one of SAELens's loaders made of a dictionary, in tools/make_published_saes.py.
type loaded struct {
	Model, Writes    string
	Latents, Rebuilt [][]float32
}

func (want loaded) check(t *testing.T, name string, model *yat.Model, tokens []int32, s *sae.SAE) {
	t.Helper()
	if !strings.HasPrefix(want.Writes, fmt.Sprint("blocks.", s.Site.Layer, ".")) {
		t.Errorf("%s is in layer %d, and writes %s", name, s.Site.Layer, want.Writes)
	}
	slots := yat.Slots.At(s.Site.Layer)
	pass := yat.Pass{Rows: yat.Rows(tokens), Record: []yat.Site{slots, s.Site}}
	got := Must(Must(sae.Substitute(model, s)).Run(t.Context(), pass))
	for position, latents := range want.Latents {
		AllNear(t, name+"'s latents", got[slots][0].Row(position)[model.Slots(s.Site.Layer):], latents, 1e-4)
	}
	AllNear(t, name+"'s reconstruction", got[s.Site][0].Values(), slices.Concat(want.Rebuilt...), 1e-4)
}

func TestPublishedDictionariesGiveWhatSAELensGivesByNameByFolderAndOffline(t *testing.T) {
	var expected struct {
		Tokens   []int32
		Families map[string]map[string][]loaded
	}
	Must(0, textfile.ReadJSON(filepath.Join(hubDir, "expected.json"), &expected))
	serve(t, hubDir)
	for _, way := range []struct{ prefix, offline string }{{"", ""}, {hubDir + "/", ""}, {"hf://", "1"}} {
		t.Setenv("HF_HUB_OFFLINE", way.offline)
		for _, family := range []string{"gemma2", "gemma3_text", "qwen3"} {
			for name, wanted := range expected.Families[family] {
				model := named(t, family, "owner/"+filepath.Base(wanted[0].Model))
				all := Must(sae.Open(t.Context(), model, way.prefix+name))
				if len(all) != len(wanted) {
					t.Fatalf("%s has %d dictionaries, and not %d", name, len(all), len(wanted))
				}
				for i, s := range all {
					wanted[i].check(t, name, model, expected.Tokens, s)
					dir := t.TempDir()
					Must(0, s.Save(dir))
					wanted[i].check(t, name+", saved", model, expected.Tokens, Must(sae.Load(dir)))
				}
			}
		}
	}
}

func TestASetIsSplicedIntoEveryLayerAndStaysInItsFile(t *testing.T) {
	const prompt = "The town met on"
	model := TinyOf("qwen3")
	spliced := Must(refit.SpliceFolder(model, filepath.Join(hubDir, qwenSet)))
	for layer, block := range spliced.Weights().Blocks {
		if m := block.Memories[len(block.Memories)-1]; m.Slots() != 12 || m.Keys.Widened() || m.Values.Widened() {
			t.Errorf("layer %d's last memory has %d slots, or was widened", layer, m.Slots())
		}
	}
	AllNear(t, "logits", Next(spliced, prompt), Next(model, prompt), 1e-4)
	amplified := Must(whitebox.Amplify(spliced, 1, model.Slots(1)+3, 2))
	Near(t, "the parts' error", Must(whitebox.Attribute(amplified, prompt)).Error, 0, 1e-4)
	Must(amplified.Generate(t.Context(), prompt, yat.Sampling{Tokens: 3}))
	Must(whitebox.Read(spliced, 1, whitebox.ReadOptions{}))
	g := Must(circuit.Graph(t.Context(), spliced, circuit.GraphRequest{Prompt: prompt}))
	Near(t, "the graph's error", g.Error, 0, 2e-4)
}

func TestAFolderOfGemmaScope2MayBeRenamed(t *testing.T) {
	dir := filepath.Join(hubDir, "google/gemma-scope-2-270m-pt/transcoder_all/layer_1_width_16k_l0_small_affine")
	s := Must(sae.Load(copyWith(t, dir, "config.json", "", "")))
	if s.Site != yat.FFNOutput.At(1) || s.Reads != yat.FFNInput || s.Memory.Skip == nil {
		t.Errorf("it reads %s, and writes %v", s.Reads, s.Site)
	}
	Fails(t, Err(sae.Load(copyWith(t, dir, "config.json", "jump_relu", "gated"))), `"gated"`)
}

func TestWhatDoesNotFitIsRefusedBeforeItsWeightsAreFetched(t *testing.T) {
	cache := serve(t, copyWith(t, hubDir, qwenSet+"/config.yaml", "transcoder_set", "cross_layer_transcoder"))
	model := named(t, "gemma2", "google/gemma-2-9b")
	for name, words := range map[string][]string{
		firstScope:                        {"google/gemma-2-2b", "google/gemma-2-9b"},
		"mwhanna/gemma-scope-transcoders": {"google/gemma-2-2b", "google/gemma-2-9b"},
		qwenSet:                           {"cross_layer_transcoder"},
		"google/gemma-scope-9b-pt-res":    {"cfg.json", "layer_20/width_16k"},
		"google/gemma-scope-9b-pt-att/layer_0/width_16k/average_l0_9":    {"attention's heads"},
		"google/gemma-scope-9b-pt-res/embedding/width_4k/average_l0_6":   {"the embedding"},
		"google/gemma-scope-9b-pt-res/layer_0/width_1m/average_l0_9":     {"262k"},
		"google/gemma-scope-9b-pt-res/layer_7/width_16k/average_l0_9":    {"layer is 7"},
		"google/gemma-scope-9b-pt-res/layer_1/width_16k/average_l0_9":    {"no params.npz"},
		"google/gemma-scope-2-1b-pt/clt/width_262k_l0_big":               {"several layers"},
		"google/gemma-scope-2-1b-pt/attn_out/layer_1_width_16k_l0_small": {"attention's heads"},
	} {
		Fails(t, Err(sae.Open(t.Context(), model, name)), words...)
	}
	if fetched := Must(doublestar.Glob(os.DirFS(cache), "*/snapshots/**/*.{npz,safetensors}")); fetched != nil {
		t.Errorf("%v was fetched", fetched)
	}
	Must(sae.Open(t.Context(), named(t, "gemma2", "google/gemma-2-2b-it"), firstScope+"@main"))
}

func TestDamagedDictionariesAndSetsAreRefused(t *testing.T) {
	open := func(family, name, file, old, replacement string) error {
		dir := copyWith(t, hubDir, name+"/"+file, old, replacement)
		return Err(sae.Open(t.Context(), TinyOf(family), filepath.Join(dir, name)))
	}
	Fails(t, open("gemma2", firstScope, "params.npz", "(16, 12)", "(16, 99)"), "W_enc", "download it again")
	Fails(t, open("gemma2", firstScope, "params.npz", "(16, 12)", "(12, 16)"), "checksum")
	Fails(t, open("gemma2", firstScope, "params.npz", "<f4", "<i4"), "float32")
	Fails(t, open("gemma2", firstScope, "params.npz", "(12,), }", "(12,),  "), "header is damaged")
	Fails(t, open("qwen3", qwenSet, "layer_1.safetensors", "b_enc", "b_gat"), "layer_1.safetensors", "b_gat")
	Fails(t, open("qwen3", qwenSet, "config.yaml", "mlp.hook_in", "hook_attn_out"), "not an MLP's input")
	Fails(t, open("qwen3", qwenSet, "config.yaml", "model_kind:", "["), "not the YAML")
	Fails(t, open("qwen3", qwenSet, "config.yaml", "model_kind", "transcoders: [a]\nmodel_kind"), "2 layers")

	serve(t, copyWith(t, hubDir, "mwhanna/gemma-scope-transcoders/config.yaml", "hf://", "/"))
	Fails(t, Err(sae.Open(t.Context(), TinyOf("gemma2"), "mwhanna/gemma-scope-transcoders")), "not an address")
}
