package lens_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/yat"
)

func TestTheLensBeatsTheDirectPathAndItsControl(t *testing.T) {
	t.Setenv("YATBOX_CACHE", t.TempDir())
	request := lens.CompareRequest{Layers: []int{0, 1}, Slots: 8, Rows: 8}
	for _, a := range Must(lens.Compare(t.Context(), Must(yat.Shakespeare()), request)).Layers {
		if a.Jacobian < 0.95 || a.Exact > a.Jacobian-0.05 || a.Control > 0.5 {
			t.Errorf("%+v", a)
		}
	}
}

func TestRealSlotsAreReadInWords(t *testing.T) {
	model := Real(t, "HuggingFaceTB/SmolLM2-135M")
	read := func(through lens.Lens) string {
		return Must(whitebox.Read(model, 25, whitebox.ReadOptions{Slots: []int{1120}, Lens: through})).String()
	}
	fitted, direct := read(""), read(lens.Exact)
	if !strings.Contains(fitted, "dans, pour") || !strings.Contains(direct, "ikhail") {
		t.Errorf("it reads\n%s\nand directly\n%s", fitted, direct)
	}
	request := lens.CompareRequest{Layers: []int{18}, Slots: 4, Rows: 8}
	if a := Must(lens.Compare(t.Context(), model, request)).Layers[0]; a.Jacobian < 0.85 || a.Exact > 0.6 {
		t.Errorf("%+v", a)
	}
	guesses := Must(whitebox.LogitLens(model, "The capital of Japan is the city of", 1)).Layers
	if guesses[24].Top[0].Token != " Tokyo" {
		t.Errorf("after layer 24 it foresees %v", guesses[24])
	}
}

// wordedAtRandom counts how many of some random directions after a layer are given words.
func wordedAtRandom(t *testing.T, model *yat.Model, through lens.Lens, layer, directions int) (worded int) {
	vectors := lens.AddedAfter(layer, Random(rand.New(rand.NewPCG(0, 0)), 1, directions, model.Config().Width))
	for _, written := range Must(through.Writes(t.Context(), model, vectors, 1, 3)) {
		if written.Words != nil {
			worded++
		}
	}
	t.Logf("in layer %d, through %s, %d of %d random directions get words", layer, through, worded, directions)
	return worded
}

func TestRandomDirectionsInRealModelsHaveNoWords(t *testing.T) {
	GoBackendOnly(t)
	smol := Real(t, "HuggingFaceTB/SmolLM2-135M")
	if wordedAtRandom(t, smol, lens.Jacobian, 25, 64) > 1 {
		t.Fail()
	}
	const directions = 256
	for _, c := range []struct {
		model  *yat.Model
		lens   lens.Lens
		layers []int
	}{
		{smol, lens.Jacobian, []int{8, 16, 27, 29}},
		{smol, lens.Exact, []int{29}},
		{GPT2(t), lens.Jacobian, []int{2, 10}},
		{GPT2(t), lens.Exact, []int{11}},
		{Must(yat.Shakespeare()), lens.Exact, []int{2}},
	} {
		for _, layer := range c.layers {
			if wordedAtRandom(t, c.model, c.lens, layer, directions) > directions/64 {
				t.Errorf("that is too many for %s", c.model)
			}
		}
	}
}

func TestARealSlotThatSuppressesAWordIsNotItsWriter(t *testing.T) {
	GoBackendOnly(t)
	model := Real(t, "HuggingFaceTB/SmolLM2-135M")
	// Slot 29:1189 scores " doctor" highest when it is positive, but it is negative all through medical text.
	medical := Must(model.Encode("The patient went to the hospital, where she was seen by a"))
	site := yat.Slots.At(29)
	fired := Must(model.Run(t.Context(), yat.Pass{Rows: yat.Rows(medical), Record: []yat.Site{site}})).Last(site).Row(0)
	suppressor := Must(whitebox.Read(model, 29, whitebox.ReadOptions{Slots: []int{1189}})).Slots[0]
	if fired[1189] > -5 || !suppressor.Words.Has("doctors") {
		t.Fatalf("it fires %.1f, and %s", fired[1189], suppressor)
	}
	writers := Must(whitebox.Writers(model, 29, " doctor", 5, whitebox.ReadOptions{})).Slots
	if slices.ContainsFunc(writers, func(s lens.Slot) bool { return s.Slot == 1189 }) {
		t.Errorf("the writers are %v", writers)
	}
	best := Must(whitebox.Writers(model, 24, " doctor", 1, whitebox.ReadOptions{})).Slots[0]
	if best.Slot != 161 || best.Sign != -1 {
		t.Errorf("the best writer of layer 24 is %s", best)
	}
}

// fits reads a slot, and says whether the lens had to be fitted.
func fits(ctx context.Context, model *yat.Model) (reading *lens.Reading, fitted bool) {
	ctx = yat.WithProgress(ctx, func(stage string, _, _ int) { fitted = fitted || stage == "fitting the lens" })
	reading = Must(lens.Read(ctx, model, lens.Request{Layer: new(0), Slots: []int{3}}))
	return reading, fitted
}

func TestTheLensIsCachedByModelAndText(t *testing.T) {
	t.Setenv("YATBOX_CACHE", t.TempDir())
	first, fitted := fits(t.Context(), TinyGPT2())
	again, refitted := fits(t.Context(), TinyGPT2())
	if !fitted || refitted || first.Lens != lens.Jacobian ||
		!slices.Equal(first.Slots[0].Writes, again.Slots[0].Writes) {
		t.Errorf("fitted: %v, and again: %v; it reads\n%v\n%v", fitted, refitted, first, again)
	}
	model, louder := TinyGPT2(), func() *yat.Model { return Must(whitebox.Amplify(TinyGPT2(), 1, 0, 9)) }
	refits := map[string]bool{"memory": false, "shared": false, "weights": true, "text": true, "start": true}
	for what, want := range refits {
		other := model
		switch what {
		case "memory":
			other = Must(whitebox.Remember(model, "The", " town")).Model
		case "shared":
			other = lens.NewFit(model, "").For(Must(whitebox.Amplify(model, 1, 1, 9)))
		case "weights":
			other = louder()
		case "text":
			other = lens.FittedOn(model, data.Soliloquy)
		case "start":
			other = model.WithStartToken(false)
		}
		if _, fitted := fits(t.Context(), other); fitted != want {
			t.Errorf("with another %s, fitted is %v", what, fitted)
		}
	}
}

// firstWrites is what the first layer's slot 3 writes.
func firstWrites(ctx context.Context, model *yat.Model) lens.Ranking {
	reading, _ := fits(ctx, model)
	return reading.Slots[0].Writes
}

func TestAFitGoesWithItsModelUntilTheWeightsChange(t *testing.T) {
	t.Setenv("YATBOX_CACHE", t.TempDir())
	ctx, model := t.Context(), TinyOf("llama")
	before := firstWrites(ctx, model)
	fitted := lens.FittedOn(model, data.Soliloquy)
	onText := firstWrites(ctx, fitted)
	if slices.Equal(onText, before) || !slices.Equal(firstWrites(ctx, model), before) {
		t.Error("the text must change the fitted model's reading, and no other's")
	}
	taught := Must(whitebox.Remember(fitted, "The", " town")).Model
	if got := firstWrites(ctx, taught); !slices.Equal(got, onText) {
		t.Errorf("with a memory it reads %v, want %v", got, onText)
	}
	if _, refitted := fits(ctx, Must(whitebox.Amplify(fitted, 1, 0, 9))); !refitted {
		t.Error("a model with other weights kept the fit")
	}
}

func TestADamagedLensIsFittedAgain(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("YATBOX_CACHE", dir)
	want := firstWrites(t.Context(), TinyGPT2())
	paths := Must(filepath.Glob(filepath.Join(dir, "lens", "*", "*")))
	for _, path := range paths {
		content := Must(os.ReadFile(path))
		clear(content[len(content)-64:])
		Must(0, os.WriteFile(path, content, 0o600))
	}
	reading, fitted := fits(t.Context(), TinyGPT2())
	got := reading.Slots[0].Writes
	Near(t, "the top score", got[0].Score, want[0].Score, 1e-4)
	if !fitted || !slices.Equal(got.Tokens(), want.Tokens()) {
		t.Errorf("with %d files damaged, fitted is %v, and it reads %v, want %v", len(paths), fitted, got, want)
	}
}

func TestConcurrentReadersFitOnceAndAStoppedFitKeepsNothing(t *testing.T) {
	t.Setenv("YATBOX_CACHE", t.TempDir())
	model := TinyOf("llama")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ctx = yat.WithProgress(ctx, func(stage string, _, _ int) {
		if stage == "fitting the lens" {
			stop()
		}
	})
	if _, err := lens.Read(ctx, model, lens.Request{}); !errors.Is(err, context.Canceled) {
		t.Errorf("a stopped fit gives %v", err)
	}
	var readers sync.WaitGroup
	var count atomic.Int32
	for range 4 {
		readers.Go(func() {
			if _, fitted := fits(t.Context(), model); fitted {
				count.Add(1)
			}
		})
	}
	if readers.Wait(); count.Load() != 1 {
		t.Errorf("%d readers fitted the lens", count.Load())
	}
}

func TestALatentIsReadFromWhereItWrites(t *testing.T) {
	t.Setenv("YATBOX_CACHE", t.TempDir())
	model, rng := Must(yat.Shakespeare()), rand.New(rand.NewPCG(1, 1))
	windows := slices.Collect(slices.Chunk(Must(model.Tokenizer().Encode(data.Soliloquy)), 48))
	for _, site := range []yat.SiteKind{yat.AttentionOutput, yat.Residual} {
		memory := yat.Memory{
			Kind:    yat.ReLU,
			Keys:    Random(rng, 0.1, 128, 4),
			Values:  Random(rng, 0.1, 4, 128),
			KeyBias: yat.Filled(0, 4),
			Bias:    yat.Filled(0, 128),
		}
		spliced := Must(sae.Splice(model, &sae.SAE{Site: site.At(2), Memory: memory}))
		spliced = lens.FittedOn(spliced, strings.Repeat(data.Soliloquy, 9))
		cosines := Must(lens.Jacobian.Check(t.Context(), spliced, 2, []int{256, 259}, windows))
		if slices.Min(cosines) < 0.98 {
			t.Errorf("at %s the cosines are %.3f", site, cosines)
		}
	}
}

func TestLabels(t *testing.T) {
	var words lens.Words
	for _, token := range []string{" Paris", "paris", "PARIS", "\xe6\x9d", "\n", " ", " ,", "\x1b[2J"} {
		words = words.With(token)
	}
	for want, got := range map[string]string{
		`? → Paris, "\n", " ", ",", "\x1b[2J"`: lens.Label(nil, words),
		"Paris → ?":                            lens.Label(words[:1], nil),
		"unclear":                              lens.Label(nil, nil),
	} {
		if got != want {
			t.Errorf("the label is %s, want %s", got, want)
		}
	}
	Fails(t, Err(lens.Read(t.Context(), TinyGPT2(), lens.Request{Lens: "tuned"})), "jacobian, exact or raw")
}
