package diff_test

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/diff"
	"github.com/yatbox/yatbox/whitebox/direction"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

var prompts = []data.Example{{Text: "To be, or not"}, {Text: "that is the"}, {Text: "to suffer"}, {Text: "the mind to"}}

// nudged returns the model with noise added to the chosen tensors.
func nudged(model *yat.Model, chosen func(yat.Parameter) bool) *yat.Model {
	rng := rand.New(rand.NewPCG(3, 0))
	var changed []yat.Parameter
	for _, p := range model.Parameters() {
		if chosen(p) {
			spread := 0.3 * vec.Norm(p.Values()) / math.Sqrt(float64(p.Size()))
			noise := vec.Normal(rng, p.Size(), 1)
			p.Tensor = p.Edited(func(values []float32) { vec.AddScaled(values, spread, noise) })
			changed = append(changed, p)
		}
	}
	return Must(model.WithParameters(changed...))
}

func everything(yat.Parameter) bool { return true }

func ofSlots(p yat.Parameter) bool {
	return slices.Contains([]nn.Role{nn.KeyMatrix, nn.GateMatrix, nn.ValueMatrix}, p.Role) ||
		strings.HasSuffix(p.Name, "key_bias")
}

// logOdds is the mean log-odds of "e" after some prompts, from the logits of whole runs.
func logOdds(model *yat.Model, examples ...data.Example) (mean float64) {
	for _, e := range examples {
		p := vec.Softmax(Next(model, e.Text), 1)[Must(model.Token("e"))]
		mean += math.Log(p/(1-p)) / float64(len(examples))
	}
	return mean
}

func compare(tuned, base *yat.Model, r diff.Request) *diff.Difference {
	r.Prompts, r.Token, r.Raw, r.Lens = prompts, "e", true, lens.Exact
	return Must(diff.Models(context.Background(), tuned, base, r))
}

func part(d *diff.Difference, name string) float64 {
	return d.Parts[slices.IndexFunc(d.Parts, func(p diff.Part) bool { return p.Name == name })].Value
}

func kinds(t *testing.T, test func(t *testing.T, base *yat.Model)) {
	t.Run("yat", func(t *testing.T) { test(t, Tiny(yat.Yat, 1)) })
	for _, family := range Stored {
		t.Run(family, func(t *testing.T) { test(t, TinyOf(family)) })
	}
}

func TestThePartsAddUpToTheGapOfWholeRuns(t *testing.T) {
	kinds(t, func(t *testing.T, base *yat.Model) {
		tuned := nudged(base, everything)
		d := compare(tuned, base, diff.Request{})
		Near(t, "the gap", d.Gap, logOdds(tuned, prompts[0], prompts[2])-logOdds(base, prompts[0], prompts[2]), 1e-3)
		if !base.Config().Routing.Routed() { // A router's choice jumps on the way.
			Near(t, "the sum of the parts", d.Sum, d.Gap, max(0.02*math.Abs(d.Gap), 0.005))
		}
		if strings.Contains(d.String(), "they miss it") == d.Adds() {
			t.Errorf("the sum is %g, and the text is\n%s", d.Sum, d)
		}
	})
}

func TestTheCheckIsWhatThePatchDoes(t *testing.T) {
	kinds(t, func(t *testing.T, base *yat.Model) {
		tuned, heldOut := nudged(base, everything), []data.Example{prompts[1], prompts[3]}
		d := compare(tuned, base, diff.Request{Revert: 7})
		reverted := Must(tuned.WithPatch(Must(d.Revert(7))))
		before := logOdds(tuned, heldOut...)
		gap := before - logOdds(base, heldOut...)
		check := d.Reverted[slices.IndexFunc(d.Reverted, func(r diff.Reversion) bool { return r.Size == 7 })]
		Near(t, "what is undone", check.Share*gap, before-logOdds(reverted, heldOut...), 1e-3)
	})
}

func TestPuttingBackEverySlotGivesTheBase(t *testing.T) {
	kinds(t, func(t *testing.T, base *yat.Model) {
		tuned, all := nudged(nudged(nudged(base, ofSlots), ofSlots), ofSlots), base.Config().Layers*base.Config().Slots
		d := compare(tuned, base, diff.Request{Revert: all})
		last := d.Reverted[len(d.Reverted)-1]
		AllNear(t, "the shares", []float64{last.Share, last.Control}, []float64{1, 1}, 0.01)
		AllNear(t, "the logits", Next(Must(tuned.WithPatch(Must(d.Revert(all)))), "To be"), Next(base, "To be"), 1e-3)
	})
}

func TestAChangeToOneSlotOrHeadIsAllItsOwn(t *testing.T) {
	base := TinyOf("llama")
	doubled := func(name string, from, to int) *yat.Model {
		all := base.Parameters()
		p := all[slices.IndexFunc(all, func(p yat.Parameter) bool { return p.Name == name })]
		p.Tensor = p.Edited(func(values []float32) { vec.Scale(values[16*from:16*to], 3) })
		return Must(base.WithParameters(p))
	}
	width := base.Config().HeadWidth()
	for name, tuned := range map[string]*yat.Model{
		"ffn0.slot5":  doubled("layers.0.memories.0.values", 5, 6),
		"attn1.head1": doubled("layers.1.mix.weight", width, 2*width),
	} {
		d := compare(tuned, base, diff.Request{})
		Near(t, name, part(d, name), d.Gap, 0.02*math.Abs(d.Gap))
		for _, p := range d.Parts {
			if p.Name != name {
				Near(t, p.Name, p.Value, 0, 1e-4)
			}
		}
	}
}

func TestAnAddedSlotIsAPart(t *testing.T) {
	base, rng := Tiny(yat.GELU, 1), rand.New(rand.NewPCG(1, 0))
	value := vec.Normal(rng, 16, 1)
	steering := direction.Direction{Name: "d", Value: value, Probe: direction.Probe{Key: value}}
	d := compare(Must(steering.Steer(t.Context(), base, 1)), base, diff.Request{})
	Near(t, "the direction's slot", part(d, "ffn0.slot24"), d.Gap, 0.02*math.Abs(d.Gap))
	Fails(t, Err(d.Revert(1)), "forget")
}

func TestWithNoTokenTheRepliesAreExplained(t *testing.T) {
	base := Tiny(yat.GELU, 1)
	tuned := nudged(base, everything)
	withUnusable := slices.Concat(prompts, []data.Example{prompts[0], {Text: "😀"}})
	d := Must(diff.Models(t.Context(), tuned, base, diff.Request{Prompts: withUnusable}))
	if len(d.Tokens) != 6 || d.Prompts != 2 || d.HeldOut != 2 || len(d.Skipped) != 2 {
		t.Fatalf("the result is %+v", d)
	}
	for _, token := range d.Tokens {
		if token.Tuned <= token.Base {
			t.Errorf("%+v is no disagreement", token)
		}
	}
}

func TestWordsAreThoseThatWereRaisedAndNoneAfterRounding(t *testing.T) {
	base := Must(yat.Shakespeare())
	weights, q := base.Weights(), int(Must(base.Token("q")))
	nearly := func(values []float32) { vec.Scale(values, 1.02) }
	weights.Blocks[1].Memories[0].Values = weights.Blocks[1].Memories[0].Values.Edited(nearly)
	favoured := func() lens.Words {
		return Must(diff.Models(t.Context(), Must(base.WithWeights(weights)), base, diff.Request{})).Words
	}
	if words := favoured(); words != nil {
		t.Errorf("a change of 2%% favours %v", words)
	}
	weights.FinalNorm.Bias = weights.FinalNorm.Bias.Edited(func(bias []float32) {
		toward := vec.Minus(weights.Unembedding.Row(q), base.MeanToken().Values())
		vec.AddScaled(bias, 3/vec.Dot(toward, toward), toward)
	})
	if words := favoured(); !words.First(1).Has("q") {
		t.Errorf("raising q favours %v", words)
	}
}

func TestWhatCanNotBeComparedIsRefused(t *testing.T) {
	base, ctx := TinyOf("llama"), t.Context()
	tuned := nudged(base, everything)
	Fails(t, Err(diff.Models(ctx, base, TinyOf("llama"), diff.Request{Prompt: "To be", Token: "e"})), "agree")
	Fails(t, Err(diff.Models(ctx, tuned, TinyOf("gpt2"), diff.Request{})), "one shape")
	Fails(t, Err(diff.Models(ctx, tuned, base, diff.Request{Revert: 1 << 20})), "slots to put back")
	Fails(t, Err(diff.Models(ctx, tuned, base, diff.Request{Prompt: "To be", Prompts: prompts})), "one of them")
	Fails(t, Err(base.MeasureOne(ctx, yat.Rows([]int32{1}), yat.Readout{Site: nn.SlotShares.At(0)})), "unknown site")
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	Fails(t, Err(diff.Models(cancelled, tuned, base, diff.Request{})), "canceled")
}

func TestRealSlotsUndoEndingAReply(t *testing.T) {
	GoBackendOnly(t)
	tuned, base := Real(t, "HuggingFaceTB/SmolLM2-135M-Instruct"), Real(t, "HuggingFaceTB/SmolLM2-135M")
	r := diff.Request{Token: "<|im_end|>", Lens: lens.Exact, Prompts: []data.Example{
		{Text: "What is the capital of Peru?", Completion: "The capital of Peru is Lima."},
		{Text: "Who wrote Emma?", Completion: "Emma was written by Jane Austen."},
		{Text: "What is two plus five?", Completion: "Two plus five is seven."},
		{Text: "What colour is grass?", Completion: "Grass is green."},
		{Text: "Which planet is the largest?", Completion: "Jupiter is the largest planet."},
		{Text: "What do cows drink?", Completion: "Cows drink water."},
	}}
	d := Must(diff.Models(t.Context(), tuned, base, r))
	t.Log(d)
	check := d.Reverted[1]
	if !d.Adds() || check.Size != 300 || check.Share < 1.0/3 || check.Share < 10*math.Abs(check.Control) {
		t.Errorf("the sum is %g of %g, and the check is %+v", d.Sum, d.Gap, check)
	}
	if d.Parts[0].Source != whitebox.FromSlot {
		t.Errorf("the first part is %v", d.Parts[0])
	}
}
