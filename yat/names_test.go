package yat_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

func withNames(model *yat.Model, names ...string) (*yat.Model, *yat.Tensor) {
	memory := yat.Memory{Kind: nn.Named, Splice: nn.BesideFFN, Names: &data.Names{}, Values: Random(rand.New(rand.NewPCG(1, 2)), 2, len(names), model.Config().Width)}
	for _, name := range names {
		memory.Names.Of = append(memory.Names.Of, []string{name})
	}
	return Must(model.WithWritten(yat.Written{Memories: []yat.Placed{{Memory: memory}}})), memory.Values
}

func TestANamedSlotAddsItsValueAtItsNameAlone(t *testing.T) {
	for _, family := range Families {
		base := TinyOf(family)
		made, values := withNames(base, "sea", "old town")
		model := Must(yat.Load(saved(t, made.Save)))
		if base = yat.Bare(model); !slices.Equal(Next(model, "The old man and the seal"), Next(base, "The old man and the seal")) {
			t.Errorf("%s: the logits of a text without the names have changed", family)
		}
		tokens, end := Must(base.Encode("The old town is")), len(Must(base.Encode("The old town")))-1
		slot, slots := base.Slots(0)+1, yat.Slots.At(0)
		for _, gain := range []float64{1, 0, 2} {
			row := yat.Row{Tokens: tokens}
			if gain != 1 {
				row.Edits = []yat.Edit{Must(model.Gain(0, slot, gain))}
			}
			byHand := yat.Row{Tokens: tokens, Edits: []yat.Edit{{Site: yat.FFNOutput.At(0), Position: end, Shift: vec.Scaled(values.Row(1), gain)}}}
			AllNear(t, family, Must(model.NextLogits(t.Context(), row)).Values(), Must(base.NextLogits(t.Context(), byHand)).Values(), 1e-4)
		}
		firing := Must(model.Run(t.Context(), yat.Pass{Rows: yat.Rows(tokens), Record: []yat.Site{slots}}))[slots][0]
		if own := firing.Column(slot); own[end] != 1 || vec.Sum(own) != 1 || vec.Sum(firing.Column(slot-1)) != 0 {
			t.Errorf("%s: the slot fires %v", family, own)
		}
	}
}

// The built-in model writes these names itself, and goes on to make longer words of them.
func TestGenerationFiresNamedSlotsAsPassesDo(t *testing.T) {
	base := Must(yat.Shakespeare())
	model, _ := withNames(base, "the", "a", "th", "Romeo")
	rows := yat.Rows(Must(model.Encode("O Romeo, is ")), Must(model.Encode("a")), Must(model.Encode("To be, or not to be, th")))
	greedy := yat.Sampling{Tokens: 40}
	added := Must(model.Continue(t.Context(), rows, greedy))
	for i, row := range rows {
		for range greedy.Tokens {
			row.Tokens = append(row.Tokens, int32(vec.ArgMax(Must(model.NextLogits(t.Context(), row)).Values())))
		}
		if want := row.Tokens[len(rows[i].Tokens):]; !slices.Equal(added[i], want) {
			t.Errorf("it wrote %q, and passes give %q", model.Tokenizer().Decode(added[i]...), model.Tokenizer().Decode(want...))
		}
	}
	if slices.EqualFunc(added, Must(base.Continue(t.Context(), rows, greedy)), slices.Equal) {
		t.Error("the slots change nothing")
	}
}
