package sae_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/tensorfile"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

func TestToyKeepsMoreFeaturesAsTheyGrowSparse(t *testing.T) {
	toy := sae.Toy{Features: 5, Dimensions: 2, Decay: 0.9, Sparsities: []float64{0, 0.95}}
	models := Must(toy.Train(t.Context(), Must(yat.DefaultRuntime())))
	if models[0].Kept != 2 || models[1].Kept != 5 {
		t.Error(models)
	}
}

func TestPlantedFeaturesAreRecovered(t *testing.T) {
	for _, o := range []sae.Options{{K: 3}, {L1: 2}} {
		o.Latents, o.Tokens, o.Batch, o.Rate = 96, 200_000, 256, 0.01
		planted := sae.Plant(64, 32, 3, 1)
		memory := Must(sae.Fit(t.Context(), Must(yat.DefaultRuntime()), 32, planted.Draw, o))
		cosine := stat.Mean(planted.BestCosines(memory.Values), nil)
		if t.Logf("%s: mean best cosine %.4f", memory.Kind, cosine); cosine < 0.95 {
			t.Fail()
		}
	}
}

func speech(model *yat.Model) *data.Corpus {
	return Must(data.NewCorpus(strings.Repeat(data.Soliloquy, 9), model.Tokenizer()))
}

func TestTrainSpliceSaveAndLoad(t *testing.T) {
	for model, site := range map[*yat.Model]yat.Site{
		Tiny(yat.Yat, 1):  yat.FFNOutput.At(1),
		TinyGPT2():        yat.Residual.At(0),
		Tiny(yat.GELU, 2): yat.Middle.At(1),
	} {
		var told [2]int
		progress := func(done, total int) { told = [2]int{done, total} }
		options := sae.Options{Site: &site, K: 6, Tokens: 40_000, Batch: 128, Rate: 0.01, Progress: progress}
		trained := Must(sae.Train(t.Context(), model, speech(model), options))
		if told != [2]int{trained.Tokens, trained.Tokens} {
			t.Errorf("progress ends at %v, with %d held-out tokens", told, trained.Tokens)
		}
		if trained.ExplainedVariance < 0.85 || trained.L0 > 6 || trained.L0 < 5 {
			t.Error(trained)
		}
		dir := filepath.Join(t.TempDir(), "sae")
		if err := trained.Save(dir); err != nil {
			t.Fatal(err)
		}
		loaded, spliced := Must(sae.Load(dir)), Must(sae.Splice(model, trained.SAE))
		AllNear(t, "spliced", Next(spliced, "To be"), Next(model, "To be"), 1e-5)
		if Must(sae.Splice(model, loaded)).Fingerprint() != spliced.Fingerprint() ||
			loaded.Site != site || loaded.Memory.Kind != nn.Sparse || loaded.Memory.K != 6 {
			t.Error("the SAE changed on disk")
		}
	}
}

// An SAE with no live latent rebuilds everything as its bias.
func TestReportOfAConstantReconstruction(t *testing.T) {
	model := Tiny(yat.ReLU, 1)
	site, windows := yat.FFNOutput.At(1), Must(speech(model).ValidationWindows(32))
	report := func(bias []float32) sae.Report {
		memory := yat.Memory{
			Kind:    yat.ReLU,
			Keys:    yat.Filled(0, 16, 4),
			KeyBias: yat.Filled(-1, 4),
			Values:  yat.Filled(1, 4, 16),
			Bias:    nn.NewTensor(bias, 16),
		}
		return Must(sae.Evaluate(t.Context(), model, &sae.SAE{Site: site, Memory: memory}, windows))
	}
	mean := make([]float32, 16)
	for window, err := range model.Scan(t.Context(), windows, []yat.Site{site}) {
		for position := range Must(window, err).Tokens {
			vec.AddScaled(mean, 1/float64(32*len(windows)), window.Sites[0].Row(position))
		}
	}
	got := report(mean)
	AllNear(t, "rebuilt as the mean", []float64{got.ExplainedVariance, got.Dead, got.L0}, []float64{0, 1, 0}, 1e-5)
	Near(t, "loss recovered by zeros", report(make([]float32, 16)).LossRecovered, 0, 1e-4)
}

func TestAnSAEOfTheReferenceModelMeetsItsTargets(t *testing.T) {
	got := Must(sae.Train(t.Context(), Post(t), Shakespeare(t), sae.Options{Tokens: 200_000}))
	t.Log(got)
	if got.ExplainedVariance < 0.98 || got.LossRecovered < 0.97 || got.Dead >= 0.05 {
		t.Fail()
	}
}

func TestAHugeSAEHasASmallBatchOrIsRefused(t *testing.T) {
	runtime, asked, enough := Must(yat.DefaultRuntime()), 0, errors.New("enough")
	source := func(count int) ([]float32, error) { asked = count; return nil, enough }
	err := Err(sae.Fit(t.Context(), runtime, 128, source, sae.Options{Latents: 250_000, Tokens: 100}))
	if !errors.Is(err, enough) || asked != 64 {
		t.Errorf("%v, after asking for %d vectors", err, asked)
	}
	err = Err(sae.Fit(t.Context(), runtime, 1<<24, source, sae.Options{Latents: 250_000}))
	Fails(t, err, "250000 latents", "GiB", "fewer")
}

func TestBadRequests(t *testing.T) {
	model := Tiny(yat.Yat, 1)
	train := func(o sae.Options) error { return Err(sae.Train(t.Context(), model, speech(model), o)) }
	Fails(t, train(sae.Options{Latents: 8, K: 9}), "k is 9", "8")
	Fails(t, train(sae.Options{Latents: 9999}), "too short")
	Fails(t, train(sae.Options{Site: new(yat.Heads.At(0))}), "heads", "ffn_output")
	Fails(t, train(sae.Options{K: 2, L1: 1}), "one of them")
	s := Must(sae.Load(folder(t, newFormat)))
	Fails(t, Err(sae.Splice(model, s)), "width 2", "16")
	s.Site.Layer = 7
	Fails(t, Err(sae.Splice(model, s)), "does not fit", "from 0 to 1")
}

const (
	newFormat = `{"architecture": "topk", "k": 1, "d_in": 2, "d_sae": 2, "rescale_acts_by_decoder_norm": true,
		"metadata": {"sae_lens_version": "6.1.0", "hook_name": "blocks.1.hook_mlp_out"}}`
	oldFormat = `{"activation_fn_str": "topk", "activation_fn_kwargs": {"k": 1}, "d_in": 2, "d_sae": 2,
		"apply_b_dec_to_input": false,
		"hook_name": "blocks.1.hook_resid_pre", "model_name": "gpt2",
		"model_from_pretrained_kwargs": {"center_writing_weights": true}}`
)

func folder(t testing.TB, config string) string {
	dir := filepath.Dir(File(t, sae.ConfigFile, config))
	square := func(values ...float32) tensorfile.Array { return tensorfile.Array{Shape: []int{2, 2}, Values: values} }
	pair := func(values ...float32) tensorfile.Array { return tensorfile.Array{Shape: []int{2}, Values: values} }
	arrays := map[string]tensorfile.Array{
		"W_enc": square(1, 2, 3, 6),
		"b_enc": pair(1, 1),
		"W_dec": square(3, 4, 0, 2),
		"b_dec": pair(1, 0),
	}
	if err := tensorfile.Write(filepath.Join(dir, sae.WeightsFile), arrays, nil); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestSettingsAreFoldedOrRefused(t *testing.T) {
	flat := func(m yat.Memory) []float32 {
		return slices.Concat(m.Keys.Values(), m.KeyBias.Values(), m.Values.Values())
	}
	rescaled := Must(sae.Load(folder(t, newFormat)))
	AllNear(t, "rescaled", flat(rescaled.Memory), []float32{5, 4, 15, 12, 0, -2, 0.6, 0.8, 0, 1}, 1e-6)
	old := Must(sae.Load(folder(t, oldFormat)))
	AllNear(t, "centred", flat(old.Memory), []float32{-1, -2, 1, 2, 1, 1, 3, 4, 0, 2}, 0)
	if old.Site != yat.Residual.At(0) || old.Memory.Kind != nn.Sparse || old.Memory.K != 1 {
		t.Errorf("read %+v", old)
	}
	for key, value := range map[string]string{
		"normalize_activations": `"expected_average_only_in"`, "reshape_activations": `"hook_z"`, "dtype": `"int8"`,
		"architecture": `"gated"`, "a_new_trick": "true", "d_in": `"two"`,
	} {
		Fails(t, Err(sae.Load(folder(t, strings.TrimSuffix(newFormat, "}")+fmt.Sprintf(", %q: %s}", key, value)))), key)
	}
	Fails(t, Err(sae.Load(folder(t, strings.Replace(newFormat, `"k": 1`, `"k": 3`, 1)))), "k is 3", "from 1 to 2")
	Fails(t, Err(sae.Load(folder(t, strings.Replace(newFormat, "hook_mlp_out", "attn.hook_z", 1)))), "hook_name")
	Fails(t, Err(sae.Load(folder(t, strings.Replace(oldFormat, `"k": 1`, `"k": 1, "signed": true`, 1)))), "signed")
	Fails(t, Err(sae.Load(folder(t, strings.Replace(newFormat, `"d_in": 2`, `"d_in": 3`, 1)))), "shape")
}

func FuzzLoad(f *testing.F) {
	f.Add(newFormat)
	f.Add(oldFormat)
	f.Fuzz(func(t *testing.T, config string) {
		s, err := sae.Load(folder(t, config))
		if err == nil && (s.Memory.Slots() != 2 || s.Memory.K > 2 || s.Site.Layer < 0) {
			t.Fatalf("read %+v", s)
		}
	})
}
