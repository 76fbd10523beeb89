package circuit

import (
	"math"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// frozenPath does path patching the long way. It restores a part with every other write to the stream held at its
// corrupt value, records the receivers, and runs again with only those changed.
func frozenPath(t *testing.T, model *yat.Model, pair Pair, over Over, e Effect, receivers []receiver) float64 {
	replacing := func(site yat.Site, vectors *yat.Tensor, only ...int) yat.Edit {
		return yat.Edit{Site: site, Position: yat.Everywhere, Only: only, Copy: &yat.Source{Vectors: vectors}}
	}
	sender := siteOver[over].At(e.Layer)
	var edits []yat.Edit
	for _, site := range everyLayer(model.Config().Layers, yat.Heads, yat.FFNOutput) {
		edits = append(edits, replacing(site, recorded(t, model, pair.Corrupt, site)))
	}
	clean := recorded(t, model, pair.Clean, sender)
	if over == Heads {
		edits = append(edits, replacing(sender, clean, e.Index))
	} else {
		edits = append(edits, yat.Replace(sender, e.Index, clean.Row(e.Index)))
	}
	frozen := []yat.Row{{Tokens: Must(model.Encode(pair.Corrupt)), Edits: edits}}
	var patches []yat.Edit
	for _, r := range receivers {
		seen := Must(model.MeasureOne(t.Context(), frozen, yat.Readout{Site: r.site}))
		patches = append(patches, replacing(r.site, seen, r.heads...))
	}
	return plainDifference(t, model, pair.Corrupt, pair, patches...)
}

// deepened returns a model with its layers twice over, so that there are layers between a sender and a receiver.
func deepened(model *yat.Model) *yat.Model {
	weights := model.Weights()
	weights.Blocks = append(weights.Blocks, model.Weights().Blocks...)
	weights.Config.Layers *= 2
	config := weights.Config
	tensors := nn.Tensors(weights.Fields(0))
	return Must(yat.New(config, model.Tokenizer(), func(yat.Parameter, []int) (*yat.Tensor, error) {
		next := tensors[0]
		tensors = tensors[1:]
		return next, nil
	}))
}

func TestPathsMatchFrozenRuns(t *testing.T) {
	for name, model := range map[string]*yat.Model{
		"plain": deepened(Tiny(yat.GELU, 1)), "output norms": TinyOf("gemma2"), "parallel": TinyOf("gpt_neox"),
	} {
		task := solvedTask(model, 3, 2, false)
		lists := [][]string{{"logits"}, {"1.0:keys", "1.1:queries"}}
		if model.Config().Layers == 4 {
			lists[1] = []string{"2.0:values", "3.1:queries", "3.0:queries", "3.1:keys"}
		}
		for _, names := range lists {
			for _, over := range []Over{Heads, FFNs} {
				p := Must(Intervene(t.Context(), model, InterveneRequest{Task: task, Over: over, Receivers: names}))
				gap := float64(len(task.Pairs)) * (p.Clean - p.Corrupt)
				for _, e := range p.Effects {
					gained := 0.0
					for _, pair := range task.Pairs {
						gained += frozenPath(t, model, pair, over, e, Must(parseReceivers(model, names)))
						gained -= plainDifference(t, model, pair.Corrupt, pair)
					}
					Near(t, name+", "+names[0]+", "+p.Name(e), e.Effect, gained/gap, 2e-4)
				}
				if top := p.Top(1)[0]; math.Abs(top.Effect) < 1e-3 {
					t.Errorf("%s: the largest effect on %v over %s is %v", name, names, over, top)
				}
			}
		}
	}
}

func TestBadReceiversAreRefused(t *testing.T) {
	model := Tiny(yat.GELU, 1)
	task := solvedTask(model, 1, 2, false)
	into := func(over Over, names ...string) error {
		return Err(Intervene(t.Context(), model, InterveneRequest{Task: task, Over: over, Receivers: names}))
	}
	Fails(t, into(Heads, "1.0"), "9.9:queries")
	Fails(t, into(Heads, "1.0@3:keys"), "9.9:queries")
	Fails(t, into(Heads, "2.0:keys"), "2.0:keys", "0 to 1")
	Fails(t, into(Heads, "1.2:keys"), "head", "0 to 1")
	Fails(t, into(Heads, "0.1:keys"), "before layer 0")
	Fails(t, into(Heads, "1.1:keys", "logits"), "alone")
	Fails(t, into(Residual, "1.1:keys"), "heads or ffns")
}

func TestPathsIntoGPT2sNameMoversComeFromSInhibitionHeads(t *testing.T) {
	nameMovers := []string{"9.9:queries", "9.6:queries", "10.0:queries"}
	r := InterveneRequest{Task: IOI(), Over: Heads, Receivers: nameMovers, Pairs: 8}
	p := Must(Intervene(t.Context(), GPT2(t), r))
	published := map[string]bool{"head 7.3": true, "head 7.9": true, "head 8.6": true, "head 8.10": true}
	least, mostOther := math.Inf(1), 0.0
	for _, e := range p.Effects {
		if published[p.Name(e)] {
			least = min(least, e.Effect)
		} else {
			mostOther = max(mostOther, e.Effect)
		}
	}
	if least <= mostOther {
		t.Errorf("the four heads that restore most are not the published ones:\n%s", p)
	}
}
