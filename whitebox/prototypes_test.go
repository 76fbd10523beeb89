package whitebox_test

import (
	"errors"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox/prototype"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

// plantedKey is a model whose last layer has the input at the q of "question" for
// the key of slot 5, and a key that is far from everything in slot 6.
func plantedKey(t *testing.T) (*yat.Model, *data.Corpus) {
	model, site := Tiny(yat.Yat, 1), yat.FFNInput.At(1)
	corpus := Must(data.NewCorpus(data.Soliloquy, model.Tokenizer()))
	pass := yat.Pass{Rows: yat.Rows(corpus.Train[32:64]), Record: []yat.Site{site}}
	input := Must(model.Run(t.Context(), pass))[site][0].Row(strings.Index(data.Soliloquy, "question") - 32)
	weights := model.Weights()
	memory := &weights.Blocks[1].Memories[0]
	memory.Keys = memory.Keys.Edited(func(keys []float32) {
		for i, x := range input {
			keys[i*24+5], keys[i*24+6] = x, 0
		}
	})
	return Must(model.WithWeights(weights)), corpus
}

func TestAKeyAtAnInputIsReadAsItsText(t *testing.T) {
	model, corpus := plantedKey(t)
	request := whitebox.PrototypeRequest{Corpus: corpus}
	set := Must(whitebox.FindPrototypes(t.Context(), model, request))
	near := set.At(1, 5)
	if near.Distance > 1e-5 || !strings.HasSuffix(near.Text.Before, "the ") || near.Text.Token != "q" ||
		!strings.HasPrefix(near.Text.After, "uestion") {
		t.Errorf("the planted key %s", near)
	}
	far := set.At(1, 6)
	if far.Text != nil || math.Abs(far.Distance-1) > 1e-5 || !strings.Contains(far.String(), "far from every input") {
		t.Errorf("a key of no length %s", far)
	}
	Fails(t, Err(whitebox.FindPrototypes(t.Context(), Tiny(yat.GELU, 1), request)), "gelu", "Yat")
}

func TestLocalityMatchesPlainArithmetic(t *testing.T) {
	model := Tiny(yat.Yat, 2)
	text := strings.Repeat(data.Soliloquy, 9) // more than one group of windows
	corpus := Must(data.NewCorpus(text, model.Tokenizer()))
	memory := model.Weights().Blocks[1].Memories[0]
	softplus := func(raw *yat.Tensor) float64 { return math.Log1p(math.Exp(float64(raw.Values()[0]))) }
	nearest := slices.Repeat([]float64{math.Inf(1)}, 24)
	var distances, weights, blind []float64
	sites := []yat.Site{yat.FFNInput.At(1), yat.Slots.At(1)}
	for window, err := range model.Scan(t.Context(), data.Windows(corpus.Train, 32), sites) {
		for position := range Must(window, err).Tokens {
			x := window.Sites[0].Row(position)
			for slot := range nearest {
				key := memory.Keys.Column(slot)
				distances = append(distances, math.Pow(vec.Norm(vec.Minus(x, key))/vec.Norm(x), 2))
				nearest[slot] = min(nearest[slot], distances[len(distances)-1])
				weights = append(weights, float64(window.Sites[1].Row(position)[slot]))
				numerator := math.Pow(vec.Dot(x, key)+softplus(memory.Offset), 2)
				blind = append(blind, numerator/(vec.Dot(x, x)+softplus(memory.Epsilon)))
			}
		}
	}
	got := Must(whitebox.FindPrototypes(t.Context(), model, whitebox.PrototypeRequest{Corpus: corpus})).Layers[1]
	for slot, want := range nearest {
		Near(t, "a slot's distance", got.Slots[slot].Distance, want, 1e-4)
	}
	Near(t, "the median", got.Nearest, slices.Sorted(slices.Values(nearest))[12], 1e-4)
	Near(t, "the typical distance", got.Typical, stat.Mean(distances, nil), 1e-4)
	Near(t, "the correlation", got.Correlation, stat.Correlation(weights, blind, nil), 1e-4)
}

func TestPrototypesAreSavedAndExplainAPrediction(t *testing.T) {
	model, corpus := plantedKey(t)
	request := whitebox.ExampleRequest{Top: 1}
	request.Prompt = data.Soliloquy[32 : strings.Index(data.Soliloquy, "question")+1]
	if _, err := whitebox.ExplainByExample(t.Context(), model, request); !errors.Is(err, prototype.ErrNone) {
		t.Errorf("with no prototypes: %v", err)
	}
	path := filepath.Join(t.TempDir(), "m")
	set := Must(whitebox.FindPrototypes(t.Context(), model, whitebox.PrototypeRequest{Corpus: corpus}))
	if err := Must(prototype.With(model, set)).Save(path); err != nil {
		t.Fatal(err)
	}
	model = Must(yat.Load(path))
	why := Must(whitebox.ExplainByExample(t.Context(), model, request))
	if why.Slots[0].Index != 5 || !strings.Contains(why.String(), "the ⟦q⟧uestion") {
		t.Errorf("at the planted key's own text:\n%s", why)
	}
	weights := model.Weights()
	weights.Blocks[0].Memories[0].Keys = weights.Blocks[1].Memories[0].Keys
	Fails(t, Err(whitebox.StoredPrototypes(Must(model.WithWeights(weights)))), "no prototypes")
}

func TestAKeyIsMappedOntoItsInput(t *testing.T) {
	model, _ := plantedKey(t)
	m := Must(whitebox.MapKeys(t.Context(), model, 1, data.Soliloquy))
	AllNear(t, "the planted key", m.Keys[5][:], m.Inputs[strings.Index(data.Soliloquy, "question")][:], 1e-4)
	Fails(t, Err(whitebox.MapKeys(t.Context(), model, 1, "T")), "too short")
}

func TestEqualSlotsAreCounted(t *testing.T) {
	model := Tiny(yat.Yat, 1)
	weights := model.Weights()
	memory := &weights.Blocks[1].Memories[0]
	memory.Keys = yat.Filled(0.1, 16, 24)
	memory.Values = yat.Filled(1, 24, 16).Edited(func(values []float32) { clear(values[7*16:]) })
	active := Must(whitebox.ActiveSlots(t.Context(), Must(model.WithWeights(weights)), 1, "To be"))
	Near(t, "active slots", active, 7, 1e-4)
}

func TestTheLastLayerIsTheMoreDirect(t *testing.T) {
	model := Must(yat.Shakespeare())
	first := Must(whitebox.MeasureDirectness(t.Context(), model, 0, "To be"))
	last := Must(whitebox.MeasureDirectness(t.Context(), model, 2, "To be"))
	if len(last.Total) != 256 || last.Correlation < 0.7 || first.Correlation > last.Correlation {
		t.Errorf("%s; %s", first, last)
	}
}

func TestTheBuiltInPrototypesAreInTheCorpus(t *testing.T) {
	model, corpus := Must(yat.Open(t.Context(), "prototypes")), Shakespeare(t)
	text := corpus.Tokenizer.Decode(corpus.Train...)
	for _, layer := range Must(whitebox.StoredPrototypes(model)).Layers {
		for _, slot := range layer.Slots {
			if e := slot.Text; e != nil && !strings.Contains(text, e.Before+e.Token+e.After) {
				t.Errorf("slot %d %s, which is not in the training text", slot.Slot, slot)
			}
		}
	}
	request := whitebox.PrototypeRequest{Corpus: corpus, HeldOut: true, Tokens: 16384}
	heldOut := Must(whitebox.FindPrototypes(t.Context(), model, request)).Layers[2]
	if heldOut.Nearest > 0.2 || heldOut.Correlation > 0.7 || heldOut.Typical < 1.5 {
		t.Error(heldOut)
	}
}
