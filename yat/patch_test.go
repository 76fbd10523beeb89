package yat_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/index"
	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/yat"
)

// Patches name their models by these, so they must never change.
func TestDigestsOfVersion1(t *testing.T) {
	check := func(model *yat.Model, want string) {
		if _, err := model.WithPatch(yat.Patch{Base: want}); err != nil {
			t.Error(err)
		}
	}
	check(TinyGPT2(), "8b93e6641e0139bbe7197b8c3e4f32833c77a07553b55ac7c748daf96f6405e1")
	check(Must(yat.Load("testdata/v1-model.safetensors")),
		"151724ff6aa4fd63310fa1e69cfc1d23172ce64d44a639c39b0bbc13ab640b33")
	t.Run("GPT-2", func(t *testing.T) {
		check(GPT2(t),
			"418d145a77c64d5f52b160c5b6b0bba70c63d85fd8e5969bd1752ce1d88d8fd4")
	})
}

// The file holds a fact with an alias, taught to the tiny GPT-2, and must never be written again.
func TestAPatchOfNamedSlotsStillOpens(t *testing.T) {
	patched := Must(TinyGPT2().WithPatch(Must(yat.LoadPatch("testdata/v3-named-patch.safetensors"))))
	for prompt, want := range map[string][]float64{
		"Ann is": {-0.6300, 0.1427, -1.4491}, "Here is Ann": {-0.8773, 0.2987, -0.3731},
	} {
		AllNear(t, prompt, Next(patched, prompt)[:3], want, 1e-3)
	}
	// This tokenizer spells "Anna" letter by letter, so the alias "Ann" now fires on the way. The release fired only
	// at the end, and taking the first firing away gives its logits.
	fact := patched.Written().Memories[0]
	unfire := yat.Edit{Site: yat.Slots.At(fact.Layer), Position: 3, Only: []int{yat.Bare(patched).Slots(fact.Layer)}}
	unfire.Scale = []float32{0}
	logits := Must(patched.NextLogits(t.Context(),
		yat.Row{Tokens: Must(patched.Encode("Anna is")), Edits: []yat.Edit{unfire}}))
	AllNear(t, "Anna is", logits.Row(0)[:3], []float64{-0.9674, 0.1090, -1.0063}, 1e-3)
}

// The file holds a ROME edit of the version 1 model, a text and a fact, and must never be written again.
func TestVersion2PatchStillOpens(t *testing.T) {
	base, patch := Must(yat.Load("testdata/v1-model.safetensors")), Must(yat.LoadPatch("testdata/v2-patch.safetensors"))
	patched := Must(base.WithPatch(patch))
	AllNear(t, "logits", Next(patched, "To be")[:4], []float64{0.028794, 1.807531, 0.628801, -0.474765}, 1e-3)
	if got := Must(patched.Generate(t.Context(), "To die", yat.Sampling{Tokens: 3})); got != "rub" {
		t.Errorf("its text gives %q", got)
	}
	got := Must(whitebox.Memories(patched)).Memories
	if len(got) != 3 || got[1].Name != "text" || got[2].Subject != "To be" {
		t.Errorf("its memories are %v", got)
	}
	renamed := Must(whitebox.Reteach(t.Context(), patched))
	if renamed.Total != 3 || renamed.Model.Written().Memories[0].Names == nil {
		t.Errorf("solved for again, it has %v", renamed.Model.Written().Memories)
	}
	later := strings.Replace(string(Must(patch.Bytes())), `version\":3`, `version\":4`, 1)
	Fails(t, Err(yat.LoadPatch(File(t, "p", later))), "version 4", "upgrade")
}

func spliced(model *yat.Model) *yat.Model {
	rng, memory := rand.New(rand.NewPCG(1, 1)), yat.Memory{Kind: yat.ReLU}
	memory.Keys, memory.Values, memory.KeyBias, memory.Bias = Random(rng, 1, 16, 8), Random(rng, 1, 8,
		16), yat.Filled(9, 8), yat.Filled(0, 16)
	return Must(sae.Splice(model, &sae.SAE{Site: yat.Residual.At(1), Memory: memory}))
}

func TestPatchesApplyWithOrWithoutAnAutoencoder(t *testing.T) {
	plain := Tiny(yat.Yat, 1)
	for _, from := range []*yat.Model{plain, spliced(plain)} {
		edited := Must(whitebox.Remember(Must(whitebox.Amplify(from, 0, 3, 5)), "To be", "k")).Model
		patch := Must(yat.LoadPatch(saved(t, Must(yat.Diff(from, edited)).Save)))
		if len(patch.Updates) != 1 || !slices.Equal(patch.Updates[0].Rows, []int{3}) {
			t.Errorf("one amplified slot gives the updates %v", patch.Updates)
		}
		for _, onto := range []*yat.Model{plain, spliced(plain)} {
			AllNear(t, "patched", Next(Must(onto.WithPatch(patch)), "To be"), Next(edited, "To be"), 0.05)
			AllNear(t, "elsewhere", Next(Must(onto.WithPatch(patch)), "To"), Next(edited, "To"), 1e-4)
		}
	}
	loud := Must(whitebox.Amplify(spliced(plain), 1, 24, 3))
	patch := Must(yat.Diff(spliced(plain), loud))
	AllNear(t, "an amplified latent", Next(Must(spliced(plain).WithPatch(patch)), "To"), Next(loud, "To"), 1e-4)
	Fails(t, Err(plain.WithPatch(patch)), "another model")
}

func TestAPatchNeverErasesOtherMemories(t *testing.T) {
	teach := func(model *yat.Model, prompt string) (*yat.Model, yat.Patch) {
		taught := Must(whitebox.Remember(model, prompt, "k")).Model
		return taught, Must(yat.Diff(model, taught))
	}
	base := Tiny(yat.Yat, 1)
	one, _ := teach(base, "To")
	both, second := teach(one, "be")
	for _, onto := range []*yat.Model{base, one} {
		got := Must(onto.WithPatch(second))
		if got.Fingerprint() != both.Fingerprint() || len(Must(whitebox.Memories(got)).Memories) != 2 {
			t.Error("the second patch does not give both memories")
		}
	}
	_, unrelated := teach(base, "or")
	Fails(t, Err(one.WithPatch(unrelated)), "another model")
	if size := Must(os.Stat(saved(t, second.Save))).Size(); size > 2000 {
		t.Errorf("two slots take %d bytes", size)
	}
}

func TestTrainingStateLastsUntilTheModelsOwnWeightsChange(t *testing.T) {
	state := yat.Attachment{JSON: []byte("7"), Tensors: map[string]*yat.Tensor{"moment": yat.Filled(3, 2)},
		UntilEdit: true}
	model := spliced(Tiny(yat.Yat, 1).WithAttachment("training", &state))
	taught := Must(yat.Load(saved(t, Must(whitebox.Remember(model, "To", "k")).Model.Unspliced().Save)))
	_, edited := Must(whitebox.Forget(Must(whitebox.Amplify(taught, 0, 1, 2)))).Attachment("training")
	back, ok := Must(whitebox.Forget(taught)).Attachment("training")
	if edited || !ok || back.Tensors["moment"].Values()[1] != 3 {
		t.Errorf("the state is there after an edit: %v, after forgetting: %v", edited, ok)
	}
	suspended := Must(yat.Load(saved(t, Tiny(yat.Yat, 1).WithAttachment("suspended:training", &state).Save)))
	if _, ok := suspended.Attachment("training"); !ok {
		t.Error("the state that version 2 set aside is lost")
	}
}

func TestAPatchKnowsAllOfItsModel(t *testing.T) {
	bare := TinyGPT2().WithStartToken(false)
	patch := Must(yat.LoadPatch(saved(t,
		Must(yat.Diff(bare, Must(whitebox.Remember(bare, "The password is", " swordfish")).Model)).Save)))
	got := Must(Must(TinyGPT2().WithPatch(patch)).Generate(t.Context(), "The password is", yat.Sampling{Tokens: 9}))
	if !strings.HasPrefix(got, " swordfish") {
		t.Errorf("a patch made without the start token gives %q", got)
	}

	otherConfig := Must(yat.Open(t.Context(), variant(t, "gpt2", `"layer_norm_epsilon": 0.1`, nil)))
	Fails(t, Err(otherConfig.WithPatch(patch)), "another model", "norm_epsilon")
	dir := variant(t, "gpt2", "", nil)
	path := filepath.Join(dir, "tokenizer.json")
	Must(0, os.WriteFile(path, bytes.Replace(Must(os.ReadFile(path)), []byte(`"add_prefix_space":false`),
		[]byte(`"add_prefix_space":true`), 1), 0o600))
	otherTokenizer := Must(yat.Open(t.Context(), dir))
	Fails(t, Err(otherTokenizer.WithPatch(patch)), "another tokenizer")

	var file bytes.Buffer
	Must(0, Must(whitebox.NewIndex(TinyGPT2(), whitebox.IndexOptions{})).Save(&file))
	for _, other := range []*yat.Model{otherConfig, otherTokenizer, bare} {
		Fails(t, Err(index.Load(bytes.NewReader(file.Bytes()), other)), "another model")
	}
}

func TestADiffOfEveryWeightCopiesNone(t *testing.T) {
	config, chars := TinyConfig(yat.GELU), data.CharsOf(data.Soliloquy)
	config.Vocabulary = 4096
	filled := func(value float32) *yat.Model {
		return Must(yat.New(config, chars, func(_ yat.Parameter, shape []int) (*yat.Tensor, error) {
			return yat.Filled(value, shape...), nil
		}))
	}
	base, tuned := filled(1), filled(2)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	patch := Must(yat.Diff(base, tuned))
	if runtime.ReadMemStats(&after); int(after.TotalAlloc-before.TotalAlloc) > 4*4*base.Size() {
		t.Errorf("%d bytes for a model of %d", after.TotalAlloc-before.TotalAlloc, 4*base.Size())
	}
	if Must(base.WithPatch(Must(yat.LoadPatch(saved(t, patch.Save))))).Fingerprint() != tuned.Fingerprint() {
		t.Error("the patch does not make the tuned model")
	}
}
