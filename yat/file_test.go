package yat_test

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/textfile"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

func saved(t testing.TB, save func(path string) error) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "saved.safetensors")
	if err := save(path); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSaveAndLoad(t *testing.T) {
	models := []*yat.Model{TinyGPT2(), TinyGPT2().WithStartToken(false)}
	for _, kind := range nn.FFNKinds() {
		models = append(models, Tiny(kind, 1))
	}
	for _, model := range models {
		loaded := Must(yat.Load(saved(t, model.Save)))
		if loaded.Config() != model.Config() || loaded.Fingerprint() != model.Fingerprint() ||
			!slices.Equal(Must(loaded.Encode(data.Soliloquy)), Must(model.Encode(data.Soliloquy))) {
			t.Errorf("a model changed on disk: %s", model)
		}
	}
}

// The files in testdata were written at format version 1, and must never be written again.
func TestVersion1FilesStillOpen(t *testing.T) {
	var want struct{ Model, Patched []float32 }
	if err := textfile.ReadJSON("testdata/v1-logits.json", &want); err != nil {
		t.Fatal(err)
	}
	model := Must(yat.Load("testdata/v1-model.safetensors"))
	AllNear(t, "logits", Next(model, "To be"), want.Model, 1e-3)
	patched := Must(model.WithPatch(Must(yat.LoadPatch("testdata/v1-patch.safetensors"))))
	AllNear(t, "patched logits", Next(patched, "To be"), want.Patched, 1e-3)
	Must(whitebox.Novelty(t.Context(), model, "To be"))
	if got := Must(model.Generate(t.Context(), "HAMLET:", yat.Sampling{Tokens: 3})); got != "rub" {
		t.Errorf("its remembered slots give %q", got)
	}
}

// The release of version 1 made the patch, and gave the logit.
func TestAVersion1PatchOfAPretrainedModel(t *testing.T) {
	patched := Must(TinyGPT2().WithPatch(Must(yat.LoadPatch("testdata/v1-gpt2-patch.safetensors"))))
	Near(t, "logit", float64(Next(patched, "Anna is")[Must(patched.Token(" the"))]), 2.76164, 1e-4)
}

// The file is the tiny Qwen3 with a remembered text and a fact, and must never be written again.
func TestVersion2ModelStillOpens(t *testing.T) {
	model := Must(yat.Load("testdata/v2-model.safetensors"))
	if got := Must(model.Generate(t.Context(), "To be", yat.Sampling{Tokens: 1})); got != " the" {
		t.Errorf("its remembered text gives %q", got)
	}
	AllNear(t, "logits", Next(model, "To be")[:3], []float64{-1.106747, 0.668276, -2.435751}, 1e-3)
	matchesTransformers(t, "qwen3", Must(whitebox.Forget(model)))
}

// Both files hold a text and a fact, and must never be written again. The model is the tiny Gemma 3.
// The patch is of the tiny GPT-2 without its start token, and also has a ROME edit and an amplified slot.
func TestVersion3FilesStillOpen(t *testing.T) {
	model := Must(yat.Load("testdata/v3-model.safetensors"))
	patched := Must(TinyGPT2().WithPatch(Must(yat.LoadPatch("testdata/v3-patch.safetensors"))))
	for model, logits := range map[*yat.Model]map[string][]float64{
		model: {"To be": {0.4270, -0.5621, -1.1229}, "Here is Anna": {0.3995, -0.6071, -1.1385}},
		patched: {
			"To be":        {0.0056, -0.1864, -0.5953},
			"Here is Anna": {-0.0249, -0.2051, -0.6015},
			"Kate is":      {-0.3430, 0.6044, -0.7072},
		},
	} {
		for prompt, want := range logits {
			AllNear(t, prompt, Next(model, prompt)[:3], want, 1e-3)
		}
		got := Must(whitebox.Memories(model)).Memories
		if len(got) != 2 || got[0].Name != "text" || got[1].Subject != "Anna" {
			t.Errorf("its memories are %v", got)
		}
	}
	matchesTransformers(t, "gemma3_text", Must(whitebox.Forget(model)))
}

func TestDamagedFiles(t *testing.T) {
	good := string(Must(os.ReadFile(saved(t, Tiny(yat.Yat, 1).Save))))
	load := func(content string) error { return Err(yat.Load(File(t, "m.safetensors", content))) }
	for _, length := range []int{0, 7, 100, len(good) - 1} {
		Fails(t, load(good[:length]), "m.safetensors", "truncated")
	}
	huge := `{"x":{"dtype":"F32","shape":[1000000,1000000],"data_offsets":[0,4000000000000]}}`
	Fails(t, load(string(binary.LittleEndian.AppendUint64(nil, uint64(len(huge))))+huge), "truncated")
	Fails(t, load(strings.Replace(good, `version\":3`, `version\":7`, 1)), "version 7", "upgrade")
	Fails(t, load(strings.Replace(good, `slots\":24`, `slots\":99`, 1)), "shape")
	Fails(t, load(good[:len(good)-4]+"\xff\xff\xff\x7f"), "not finite")
	Fails(t, Err(yat.Load(filepath.Join(TinyGPT2Dir(), "model.safetensors"))), "not a yatbox model")
	Fails(t, Err(yat.Open(t.Context(), "testdata/nothing")), "testdata/nothing", "give a model file")
	Fails(t, Err(yat.Open(t.Context(), filepath.Join(TinyGPT2Dir(), "config.json"))), "folder")
}

func TestAFailedSaveKeepsTheOldFile(t *testing.T) {
	model := Tiny(yat.Yat, 1)
	path := saved(t, model.Save)
	nans := yat.Filled(float32(math.NaN()), 16)
	broken := Must(model.WithParameters(yat.Parameter{Name: "final_norm.bias", Tensor: nans}))
	Fails(t, broken.Save(path), "not finite")
	if Must(yat.Load(path)).Fingerprint() != model.Fingerprint() {
		t.Error("the file changed")
	}
}

func TestSavingThroughALinkReplacesItsFile(t *testing.T) {
	path, link := saved(t, Tiny(yat.Yat, 1).Save), filepath.Join(t.TempDir(), "latest")
	if err := os.Symlink(path, link); err != nil {
		t.Skip(err)
	}
	model := Tiny(yat.Yat, 2)
	if err := model.Save(link); err != nil || Must(yat.Load(path)).Fingerprint() != model.Fingerprint() {
		t.Errorf("the linked file was not replaced: %v", err)
	}
}

func somePatch(model *yat.Model) yat.Patch {
	rng := rand.New(rand.NewPCG(1, 2))
	update := yat.Update{Name: "layers.0.memories.0.values", Left: Random(rng, 1, 1, 24), Right: Random(rng, 1, 1, 16)}
	return yat.NewPatch(model, []yat.Update{update}, yat.Written{})
}

func TestPatch(t *testing.T) {
	model := Tiny(yat.Yat, 1)
	patch := Must(yat.LoadPatch(saved(t, somePatch(model).Save)))
	values := func(m *yat.Model) float64 { return float64(m.Weights().Blocks[0].Memories[0].Values.Row(5)[7]) }
	update := patch.Updates[0]
	change := values(Must(model.WithPatch(patch))) - values(model)
	Near(t, "the change", change, float64(update.Left.Row(0)[5]*update.Right.Row(0)[7]), 1e-6)
	Fails(t, Err(Tiny(yat.Yat, 2).WithPatch(patch)), "another model")
	Fails(t, Err(yat.LoadPatch(saved(t, model.Save))), "give it with --model")
	Fails(t, Err(yat.Load(saved(t, patch.Save))), "give it with --patch")
}

func FuzzLoad(f *testing.F) {
	// Mutating the header alone, with its length mended, gets past the container's checks.
	whole := Must(os.ReadFile("testdata/v1-model.safetensors"))
	end := 8 + binary.LittleEndian.Uint64(whole)
	f.Add(whole[8:end], uint32(0))
	f.Fuzz(func(t *testing.T, header []byte, cut uint32) {
		content := slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header, whole[end:])
		if model, err := yat.Load(File(t, "m", string(content[:len(content)-int(cut)%len(content)]))); err == nil {
			if again := Must(yat.Load(saved(t, model.Save))); again.Fingerprint() != model.Fingerprint() {
				t.Fatal("a model that loads does not survive saving")
			}
		}
	})
}

func FuzzLoadPatch(f *testing.F) {
	model := Tiny(yat.Yat, 1)
	before := model.Fingerprint()
	f.Add(Must(os.ReadFile(saved(f, somePatch(model).Save))))
	f.Fuzz(func(t *testing.T, content []byte) {
		if patch, err := yat.LoadPatch(File(t, "p", string(content))); err == nil {
			_, _ = model.WithUpdates(patch.Updates...)
		}
		if model.Fingerprint() != before {
			t.Fatal("the base model changed")
		}
	})
}
