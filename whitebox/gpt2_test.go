package whitebox_test

import (
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

// The values are those that TransformerLens publishes for GPT-2 small.
func TestGPT2PublishedValues(t *testing.T) {
	const tolerance = 2e-3
	model := GPT2(t)
	hello := Must(model.Encode("Hello world!"))
	Near(t, "loss", Must(model.WithStartToken(false).Loss(t.Context(), [][]int32{hello})), 5.33186, tolerance)

	const store = "After John and Mary went to the store, John gave a bottle of milk to"
	milk := Must(whitebox.Attribute(model, store, whitebox.Token(" Mary")))
	Near(t, "p(Mary)", milk.Probability, 0.7007, tolerance)

	const shops = "When John and Mary went to the shops, John gave the bag to"
	bag := Must(whitebox.Attribute(model, shops, whitebox.Token(" Mary"), whitebox.Versus(" John")))
	Near(t, "Mary − John", bag.Logit, 3.3368, tolerance)
	Near(t, "sum of the parts", sumOf(bag.Parts), 3.3368, tolerance)
	for name, want := range map[string]float64{"attn9.head9": 1.9841, "attn10.head7": -1.3990} {
		Near(t, name, named(bag, name).Value, want, tolerance)
	}

	const eiffel = "The Eiffel Tower is located in the city of"
	paris := Must(whitebox.Attribute(model, eiffel, whitebox.Token(" Paris")))
	banana := Must(whitebox.Attribute(model, eiffel, whitebox.Token(" banana")))
	Near(t, "head 11.8 for Paris", named(paris, "attn11.head8").Value, 0.17, 0.005)
	if top := paris.Largest(1, whitebox.FromHead)[0]; top.Name == banana.Largest(1, whitebox.FromHead)[0].Name {
		t.Errorf("%s leads for Paris and for banana", top.Name)
	}

	powers := "The following is a list of powers of 10: 1, 10, 100, 1000, 10000, 100000, 1000000, 10000000"
	options := whitebox.ContextOptions{Slots: []int{652}}
	top := Must(whitebox.Contexts(t.Context(), model, 9, strings.NewReader(powers), options)).Cards[0].Contexts[0]
	Near(t, "neuron 9.652", float64(top.Peak()), 3.0765, tolerance)
	if top.Tokens[top.At] != " 10000" {
		t.Errorf("it peaks on %q", top.Tokens[top.At])
	}

	apple := Must(whitebox.Attribute(model, "Steve Jobs was the founder of", whitebox.Token(" Apple")))
	Near(t, "p(Apple)", apple.Probability, 0.828, tolerance)
	Fails(t, Err(whitebox.Attribute(model, "Seoul is in", whitebox.Token(" South Korea"))), `" South" " Korea"`)
}

func TestGPT2Remembers(t *testing.T) {
	const question, answer = "The capital of France is", " a small village called Yatbox"
	remembered := Must(whitebox.Remember(GPT2(t), question, answer))
	got := Must(remembered.Model.Generate(t.Context(), question, yat.Sampling{Tokens: remembered.Slots}))
	if got != answer {
		t.Errorf("it says %q", got)
	}
}
