package direction_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/whitebox/direction"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

func letters(rng *rand.Rand, from string, count int) (text string) {
	for range count {
		text += string(from[rng.IntN(len(from))])
	}
	return text
}

// vowels labels random texts by whether they end in a vowel. A third do.
func vowels(seed uint64, count int) (examples []data.Example) {
	rng := rand.New(rand.NewPCG(seed, 0))
	for i := range count {
		last := map[bool]string{true: "ae", false: "st"}[i%3 == 0]
		text := "To be, " + letters(rng, "abdehilmnorstu ", 3+i%5) + letters(rng, last, 1)
		examples = append(examples, data.Example{Text: text, Label: i%3 == 0})
	}
	return examples
}

func streams(model *yat.Model, layer int, text string) *yat.Tensor {
	site := yat.Residual.At(layer)
	pass := yat.Pass{Rows: yat.Rows(Must(model.Encode(text))), Record: []yat.Site{site}}
	return Must(model.Run(context.Background(), pass))[site][0]
}

func lastStream(model *yat.Model, layer int, text string) []float32 {
	all := streams(model, layer, text)
	return all.Row(all.Rows() - 1)
}

func random(seed uint64, name string, layer, probeLayer int) *direction.Direction {
	rng := rand.New(rand.NewPCG(seed, 0))
	return &direction.Direction{
		Name:  name,
		Layer: layer,
		Value: vec.Normal(rng, 16, 1),
		Probe: direction.Probe{Layer: probeLayer, Key: vec.Normal(rng, 16, 1)},
	}
}

func added(d *direction.Direction, strength float64) []yat.Edit {
	return []yat.Edit{{Site: yat.Residual.At(d.Layer), Position: yat.Everywhere, Shift: vec.Scaled(d.Value, strength)}}
}

func TestTheProbeIsShrunkRegressionAndTheVectorTheGapOfMeans(t *testing.T) {
	model, examples, tests := Tiny(yat.GELU, 1), vowels(1, 90), vowels(2, 30)
	request := direction.Request{Examples: examples, Test: tests, Layer: new(1), SteerLayer: new(0)}
	found := Must(direction.Find(t.Context(), model, request))

	// The same by a direct solve, with a last column for the intercept.
	x := mat.NewDense(90, 17, nil)
	weights := make([]float64, 90)
	targets := mat.NewVecDense(90, nil)
	gap := make([]float32, 16)
	for i, e := range examples {
		share := map[any]float64{true: 1.0 / 30, false: -1.0 / 60}[e.Label]
		x.SetRow(i, append(vec.Convert[float64](lastStream(model, 1, e.Text)), 1))
		weights[i] = 45 * math.Abs(share)
		targets.SetVec(i, 45*share)
		vec.AddScaled(gap, share, lastStream(model, 0, e.Text))
	}
	var scatter mat.Dense
	var right, key mat.VecDense
	scatter.Product(x.T(), mat.NewDiagDense(90, weights), x)
	for j := range 16 {
		scatter.Set(j, j, scatter.At(j, j)+0.03*16*stat.PopVariance(mat.Col(nil, j, x), nil))
	}
	right.MulVec(x.T(), targets)
	Must(0, key.SolveVec(&scatter, &right))
	for i, e := range tests {
		want := mat.Dot(&key, mat.NewVecDense(17, append(vec.Convert[float64](lastStream(model, 1, e.Text)), 1)))
		Near(t, "a test's score", found.Scores[i], want, 0.02)
		alone := Must(found.Direction.Probe.Score(t.Context(), model, yat.Text{Prompt: e.Text}))
		Near(t, "the same alone", alone, found.Scores[i], 1e-3)
	}
	AllNear(t, "the vector", found.Direction.Value, gap, 1e-4)
	if found.Accuracy < 0.8 || *found.TestAccuracy < 0.9 || math.Abs(found.Control-0.5) > 0.15 ||
		found.Counts != [2]int{30, 60} {
		t.Error(found)
	}
}

func TestCopiesOfATextCannotVouchForEachOther(t *testing.T) {
	// Twelve texts with arbitrary labels can be fitted exactly in 16 dimensions.
	var accuracy float64
	for seed := range uint64(4) {
		examples := vowels(seed, 36)[:12]
		for i := range examples {
			examples[i].Label = i%2 == 0
		}
		request := direction.Request{Examples: slices.Repeat(examples, 8), Layer: new(1)}
		accuracy += Must(direction.Find(t.Context(), Tiny(yat.GELU, 1), request)).Accuracy / 4
	}
	if accuracy > 0.7 {
		t.Errorf("arbitrary labels are read with accuracy %.2f", accuracy)
	}
}

func TestPairsGiveTheMeanGapFromWhereTheyPart(t *testing.T) {
	model, rng := Tiny(yat.SwiGLU, 2), rand.New(rand.NewPCG(1, 0))
	var pairs []data.Example
	gaps := [][]float32{make([]float32, 16), make([]float32, 16)}
	for i := range 20 {
		pair := data.Example{
			Text:     "To be, or " + letters(rng, "hlmnr", 1+i%3),
			Positive: letters(rng, "aeo", 4),
			Negative: letters(rng, "stb", 2),
		}
		from := len(pair.Text)
		for layer, gap := range gaps {
			vec.AddScaled(gap, 0.05, streams(model, layer, pair.Text+pair.Positive).Slice(from, from+4).MeanRow())
			vec.AddScaled(gap, -0.05, streams(model, layer, pair.Text+pair.Negative).Slice(from, from+2).MeanRow())
		}
		pairs = append(pairs, pair)
	}
	found := Must(direction.Find(t.Context(), model, direction.Request{Examples: pairs}))
	AllNear(t, "the vector", found.Direction.Value, gaps[found.Direction.Layer], 1e-4)
	if len(found.Trials) != 2 || len(found.Layers) != 2 || found.Layers[found.Layer].Accuracy < 0.9 {
		t.Error(found)
	}
}

func TestSteeringMakesThePositiveSideLikelier(t *testing.T) {
	model := Must(yat.Shakespeare())
	var pairs []data.Example
	for line := range strings.Lines(data.Soliloquy) {
		if line = strings.TrimSpace(line); line != "" {
			pairs = append(pairs, data.Example{Positive: strings.ToUpper(line), Negative: strings.ToLower(line)})
		}
	}
	found := Must(direction.Find(t.Context(), model, direction.Request{Examples: pairs}))
	row := yat.Row{Tokens: Must(model.Encode("And the"))}
	sweep := Must(found.Direction.Sweep(t.Context(), model, row, yat.Sampling{Tokens: 60, Temperature: 0.8}, 0, 1.5))
	capitals := func(s direction.Sample) (count int) {
		for _, r := range s.Text {
			if 'A' <= r && r <= 'Z' {
				count++
			}
		}
		return count
	}
	if capitals(sweep[0]) > 15 || capitals(sweep[1]) < 30 || sweep[0].Cost != 0 || sweep[1].Cost < 0.5 ||
		found.Trials[found.Direction.Layer].Effect <= 0 {
		t.Errorf("%v\n%v", found, sweep)
	}
}

func TestADirectionIsASlot(t *testing.T) {
	for i, model := range []*yat.Model{Tiny(yat.Yat, 1), TinyOf("gemma3_text"), TinyOf("gpt_neox")} {
		ctx, d, path := t.Context(), random(1, "up", i%2, 1), filepath.Join(t.TempDir(), "other.patch")
		Must(0, d.Save(ctx, model, path))
		steered, slot := Must(Must(direction.Load(path, model)).Steer(ctx, model, -2)), model.Slots(d.Layer)
		row := yat.Row{Tokens: Must(model.Encode("To be")), Edits: added(d, -2)}
		AllNear(t, "the logits", Next(steered, "To be"), Must(model.NextLogits(ctx, row)).Row(0), 1e-4)

		attribution, sum, own := Must(whitebox.Attribute(steered, "To be")), 0.0, whitebox.Part{}
		for _, part := range attribution.Parts {
			if sum += part.Value; part.Name == fmt.Sprintf("ffn%d.slot%d", d.Layer, slot) {
				own = part
			}
		}
		Near(t, "the parts' sum", sum, float64(Next(steered, "To be")[attribution.TokenID]), 1e-3)
		if own.Activation != -2 || own.Value == 0 {
			t.Errorf("its part is %+v", own)
		}
		Must(circuit.Graph(ctx, steered, circuit.GraphRequest{Query: whitebox.Query{Text: yat.Text{Prompt: "To be"}}}))

		Must(0, steered.Save(path))
		loaded := Must(yat.Load(path))
		listed := Must(teach.Memories(loaded)).String()
		if listed != fmt.Sprintf("up: a direction at strength -2, in layer %d, slot %d", d.Layer, slot) {
			t.Errorf("it is listed as %q", listed)
		}
		forgotten := Must(teach.Forget(ctx, loaded, teach.Forgetting{Names: []string{"up"}}))
		if forgotten.Model.Fingerprint() != yat.Bare(loaded).Fingerprint() {
			t.Error("forgetting it does not restore the model")
		}
	}
}

func TestDirectionsStackWithEachOtherAndWithMemories(t *testing.T) {
	ctx, model := t.Context(), Tiny(yat.Yat, 1)
	taught, a, b := Must(whitebox.Remember(model, "To be", "rub")).Model, random(1, "a", 0, 0), random(2, "b", 0, 1)
	patch := func(of *yat.Model) yat.Patch { return yat.NewPatch(model, nil, of.Written()) }
	stacked := Must(teach.Stack(ctx, model,
		patch(Must(a.Steer(ctx, model, 1))), patch(taught), patch(Must(b.Steer(ctx, model, 2)))))
	inTurn := Must(a.Steer(ctx, taught, 5))
	inTurn = Must(a.Steer(ctx, inTurn, 1))
	inTurn = Must(b.Steer(ctx, inTurn, 2))
	for _, m := range []*yat.Model{stacked, inTurn} {
		row := yat.Row{Tokens: Must(model.Encode("or not")), Edits: append(added(a, 1), added(b, 2)...)}
		AllNear(t, "the logits", Next(m, "or not"), Must(model.NextLogits(ctx, row)).Row(0), 1e-4)
		// The steering may outweigh the memory, whose value stays as it was saved.
		row.Tokens = Must(model.Encode("To be"))
		r := Must(model.Token("r"))
		if with, without := Next(m, "To be")[r], Must(model.NextLogits(ctx, row)).Row(0)[r]; with < without+0.1 {
			t.Errorf("the memory takes its token's logit from %g to %g", without, with)
		}
	}
}

func TestAGateIsReadOnThePromptAndHeld(t *testing.T) {
	ctx, model := t.Context(), Tiny(yat.GELU, 1)
	request := direction.Request{Examples: vowels(1, 90), Layer: new(1), Name: "vowel"}
	gate := Must(direction.Find(ctx, model, request)).Direction
	d, sampling := random(1, "d", 0, 0).GatedBy(gate), yat.Sampling{Tokens: 30} // past the context
	steered := Must(d.Steer(ctx, model, 3))
	var rows, want []yat.Row
	open := 0
	for _, e := range vowels(2, 6) {
		row := yat.Row{Tokens: Must(model.Encode(e.Text))}
		if rows = append(rows, row); Must(gate.Probe.Score(ctx, model, yat.Text{Prompt: e.Text})) > 0 {
			row.Edits, open = added(d, 3), open+1
		}
		want = append(want, row)
	}
	logits := Must(steered.NextLogits(ctx, rows...)).Values()
	AllNear(t, "the logits", logits, Must(model.NextLogits(ctx, want...)).Values(), 1e-4)
	texts := Must(model.Continue(ctx, want, sampling))
	got := Must(steered.Continue(ctx, rows, sampling))
	if open%len(rows) == 0 || !slices.EqualFunc(got, texts, slices.Equal) {
		t.Errorf("%d gates are open, and the texts are %v, not %v", open, got, texts)
	}
	for i, row := range rows[:3] {
		sweep := Must(d.Sweep(ctx, model, row, sampling, 0, 3))
		if sweep[1].Text != model.Tokenizer().Decode(texts[i]...) || sweep[1].Cost == 0 {
			t.Error(sweep)
		}
	}
	Fails(t, Err(d.ControlVector()), "gate", "vowel")
}

func TestAGateIgnoresTheReply(t *testing.T) {
	s := nn.Steering{PromptEnd: []int32{8, 9}}
	for _, c := range [][2][]int32{
		{{1, 8, 9, 2, 8, 9, 3, 8}, {1, 8, 9, 2, 8, 9}},
		{{1, 8, 9}, {1, 8, 9}},
		{{1, 9, 8}, {1, 9, 8}},
		{{9}, {9}},
	} {
		if got := s.Prompt(c[0]); !slices.Equal(got, c[1]) {
			t.Errorf("the prompt of %v is %v", c[0], got)
		}
	}
}

func TestBadExamplesAreRefusedOrLeftOut(t *testing.T) {
	model := Tiny(yat.GELU, 1)
	labelled := func(labels ...any) (examples []data.Example) {
		for i, e := range vowels(1, 12) {
			examples = append(examples, data.Example{Text: e.Text, Label: labels[i%len(labels)]})
		}
		return examples
	}
	find := func(r direction.Request) (*direction.Found, error) {
		r.Layer = cmp.Or(r.Layer, new(0))
		return direction.Find(t.Context(), model, r)
	}
	pair := data.Example{Positive: "a", Negative: "b"}
	for words, r := range map[string]direction.Request{
		"two labels":            {Examples: labelled(1, "Yes")},
		"3 labels":              {Examples: labelled("a", "b", "c")},
		`"false" has 4`:         {Examples: labelled(1, 1, 0)},
		"5 pairs or more":       {Examples: []data.Example{pair, pair}},
		"no records":            {},
		"the same":              {Examples: []data.Example{{Positive: "a", Negative: "a"}}},
		"no chat template":      {Examples: labelled(1, 0), Chat: true},
		"0 to 1":                {Examples: labelled(1, 0), SteerLayer: new(2)},
		`choose "a" or "b"`:     {Examples: labelled("a", "b"), Positive: "c"},
		`test example has the `: {Examples: labelled(1, 0), Test: labelled("c")},
	} {
		Fails(t, Err(find(r)), words)
	}

	want := Must(find(direction.Request{Examples: labelled(true, false)})).Direction.Value
	unusable := []data.Example{pair, {Text: "é", Label: 1}, {Text: "a"}, {Text: strings.Repeat("a", 33), Label: 1}}
	for _, r := range []direction.Request{
		{Examples: labelled(1.0, 0.0)},
		{Examples: labelled("Yes", "no", "TRUE", " 0")},
		{Examples: labelled("positive", "negative")},
		{Examples: labelled("fr", "en")},
		{Examples: labelled("A", "b"), Positive: "a"},
		{Examples: labelled(1, 2), Positive: "1"},
		{Examples: labelled("a", 0)},
		{Examples: append(labelled(1, 0), unusable...)},
	} {
		found := Must(find(r))
		if AllNear(t, "the vector", found.Direction.Value, want, 1e-5); len(found.Skipped) != len(r.Examples)-12 {
			t.Errorf("left out: %v", found.Skipped)
		}
	}

	stopped, stop := context.WithCancel(t.Context())
	stop()
	err := Err(direction.Find(stopped, model, direction.Request{Examples: labelled(1, 0)}))
	if !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled search gives %v", err)
	}
	Fails(t, Err(random(1, "d", 0, 0).Steer(t.Context(), model, math.NaN())), "strength")
	Fails(t, Err(random(1, "d", 2, 0).Steer(t.Context(), model, 1)), "0 to 1")
	Fails(t, Err(random(1, "d", 0, 0).Steer(t.Context(), Must(yat.Shakespeare()), 1)), "width 16")
}
