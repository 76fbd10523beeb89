package whitebox_test

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/textfile"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

func TestPostWeightsMatchTheReference(t *testing.T) {
	var expected struct {
		Loss    float64 `json:"val_loss_all_windows"`
		Prompts []struct {
			Prompt, Token      string
			Probability, Logit float64
			MeanPeak           float64 `json:"mean_peak"`
			Parts              map[string]float64
			TopSlots           [][2]float64 `json:"top_slots_layer2"`
			Logits             []float64
			Kernel             []float64 `json:"kernel_layer2"`
		}
		Greedy []struct {
			Prompt, Text string
			Amplify      struct {
				Layer, Slot int
				Gain        float64
			}
		}
	}
	err := textfile.ReadJSON(Reference(t, "post/expected.json"), &expected)
	if err != nil || len(expected.Prompts) == 0 || len(expected.Greedy) == 0 {
		t.Fatal(err)
	}
	model := Post(t)
	Near(t, "validation loss", Must(model.ValidationLoss(t.Context(), Shakespeare(t))), expected.Loss, 1e-4)
	for _, want := range expected.Prompts {
		AllNear(t, "logits", Next(model, want.Prompt), want.Logits, 1e-3)
		Near(t, "mean peak", Must(whitebox.Peak(t.Context(), model, 2, want.Prompt)).Mean, want.MeanPeak, 1e-4)
		request := whitebox.AttributeRequest{Query: whitebox.Query{Prompt: want.Prompt}, Raw: true}
		got := Must(whitebox.AttributeAt(t.Context(), model, request))
		if got.Token != want.Token {
			t.Errorf("%q predicts %q, want %q", want.Prompt, got.Token, want.Token)
		}
		Near(t, "probability", got.Probability, want.Probability, 1e-4)
		want.Parts["final_norm"] = want.Parts["final_norm_bias"]
		for _, part := range got.Sublayers() {
			Near(t, part.Name, part.Value, want.Parts[part.Name], 1e-4)
		}
		slots := slices.DeleteFunc(got.Parts, func(p whitebox.Part) bool {
			return p.Layer != 2 || p.Source != whitebox.FromSlot
		})
		for _, top := range want.TopSlots {
			Near(t, slots[int(top[0])].Name, slots[int(top[0])].Value, top[1], 1e-4)
		}
		for u, weight := range want.Kernel {
			Near(t, "kernel weight", slots[u].Activation, weight, 1e-4)
		}
	}
	for _, want := range expected.Greedy {
		edited := Must(whitebox.Amplify(model, want.Amplify.Layer, want.Amplify.Slot, cmp.Or(want.Amplify.Gain, 1)))
		got := Must(edited.Generate(t.Context(), want.Prompt, yat.Sampling{Tokens: len(want.Text)}))
		if got != want.Text {
			t.Errorf("at gain %g: %q, want %q", want.Amplify.Gain, got, want.Text)
		}
	}
}

func TestPostWeightsGiveThePostsTable(t *testing.T) {
	model := Post(t)
	for slot, want := range map[int]string{198: "LPNMRI", 145: " s\n-dT", 248: "\n3mke"} {
		options := whitebox.ReadOptions{Slots: []int{slot}, Lens: whitebox.Raw, Top: len(want)}
		read := Must(whitebox.Read(model, 2, options))
		if got := strings.Join(read.Slots[0].Writes.Tokens(), ""); got != want {
			t.Errorf("slot %d writes %q, want %q", slot, got, want)
		}
	}
	votes := Must(whitebox.Vote(model, "ROMEO:\nWhat", 2, whitebox.Raw))
	const want = "\"e\", by 3.29 in all\n" +
		"slot 181  k = 0.67  push = +0.43\n" +
		"slot 202  k = 0.86  push = +0.42\n" +
		"slot 4    k = 0.94  push = +0.41"
	if !strings.HasSuffix(votes.String(), want) {
		t.Errorf("the vote is %s", votes)
	}
	request := whitebox.AttributeRequest{Query: whitebox.Query{Prompt: "ROMEO:\nWhat"}, Token: "e", Raw: true}
	e := Must(whitebox.AttributeAt(t.Context(), model, request))
	Near(t, "the FFN's real share", e.Sublayers()[6].Value, 3.98, 0.005)

	peak := func(text string) float64 { return Must(whitebox.Peak(t.Context(), model, 2, text)).Mean }
	Near(t, "peak on the corpus", peak(model.Tokenizer().Decode(Shakespeare(t).Train[20000:20128]...)), 2.1153, 1e-4)
	Near(t, "peak on q", peak(strings.Repeat("q", 128)), 0.7730, 1e-4)
	Near(t, "peak on random characters", peak(data.RandomText(model.Tokenizer(), 64*128, 1)), 0.93, 0.03)

	sampling := yat.Sampling{Tokens: 200, Temperature: 0.8}
	sweep := Must(whitebox.Sweep(t.Context(), model, 2, 248, []float64{1, 12, 30}, "GLOUCESTER:\n", sampling))
	s := sweep.Samples
	if s[0].Share > 0.08 || s[1].Share <= s[0].Share || !strings.HasSuffix(s[2].Text, strings.Repeat("\n", 150)) {
		t.Errorf("no flood: %s", sweep)
	}
}

func TestPartsSumOnRandomPrompts(t *testing.T) {
	check := func(t *testing.T, model *yat.Model) {
		worst := 0.0
		for seed := range uint64(100) {
			text := data.RandomText(model.Tokenizer(), 1+int(seed*37%150), seed)
			token := text[:1]
			a := Must(whitebox.Attribute(model, text, whitebox.Token(token)))
			worst = max(worst, math.Abs(sumOf(a.Parts)-float64(Next(model, text)[Must(model.Token(token))])))
		}
		t.Logf("largest error %.1e", worst)
		Near(t, "largest error", worst, 0, 1e-4)
	}
	t.Run("built-in", func(t *testing.T) { check(t, Must(yat.Shakespeare())) })
	t.Run("post", func(t *testing.T) { check(t, Post(t)) })
}

func TestBuiltInModelShowsWhatThePostShows(t *testing.T) {
	model := Must(yat.Shakespeare())
	slot := Must(whitebox.Flooder(t.Context(), model, 2, "\n")).Slot
	sampling := yat.Sampling{Tokens: 110, Temperature: 0.8}
	sweep := Must(whitebox.Sweep(t.Context(), model, 2, slot, []float64{1, 300}, "GLOUCESTER:\n", sampling))
	if sweep.Token != "\n" || sweep.Samples[0].Share > 0.1 || sweep.Samples[1].Share < 0.6 {
		t.Errorf("no flood: %s", sweep)
	}
	peak := func(text string) float64 { return Must(whitebox.Peak(t.Context(), model, 2, text)).Mean }
	real := peak(data.Soliloquy)
	random := peak(data.RandomText(model.Tokenizer(), 512, 1))
	q := peak(strings.Repeat("q", 128))
	if real < 1.3*max(random, q) {
		t.Errorf("mean peak weight is %.2f on Shakespeare, %.2f on random characters and %.2f on q", real, random, q)
	}
	if loss := Must(model.ValidationLoss(t.Context(), Shakespeare(t))); loss > 1.781 {
		t.Errorf("validation loss %.4f", loss)
	}
}
