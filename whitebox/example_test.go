package whitebox_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

func ExampleRead() {
	model := Must(yat.Shakespeare())
	fmt.Println(Must(whitebox.Read(model, 2, whitebox.ReadOptions{Slots: []int{220}, Top: 3})))
	// Output: layer 2 slot 220  writes "T" "S" "M"
}

func ExampleWriters() {
	model := Must(yat.Shakespeare())
	fmt.Println(Must(whitebox.Writers(model, 2, "e", 1, whitebox.ReadOptions{Top: 1})))
	// Output: layer 2 slot 88   writes "e"
}

func ExampleAttribute() {
	why := Must(whitebox.Attribute(Must(yat.Shakespeare()), "To be, or not to b"))
	fmt.Printf("%q, most of all from %s\n", why.Token, why.Largest(1)[0].Name)
	// Output: "e", most of all from ffn2.slot22
}

func ExampleVote() {
	ballot := Must(whitebox.Vote(Must(yat.Shakespeare()), "To be, or not to b", 2, whitebox.Raw))
	fmt.Println(ballot.Token, ballot.Pushes[0].Slot)
	// Output: e 22
}

func ExampleAmplify() {
	model := Must(yat.Shakespeare())
	newline := Must(whitebox.Flooder(context.Background(), model, 2, "\n"))
	loud := Must(whitebox.Amplify(model, 2, newline.Slot, 100))
	fmt.Printf("%q\n", Must(loud.Generate(context.Background(), "ROMEO:\n", yat.Sampling{Tokens: 4})))
	// Output: "\n\n\n\n"
}

func ExampleFlooder() {
	fmt.Println(Must(whitebox.Flooder(context.Background(), Must(yat.Shakespeare()), 2, "\n")).Slot)
	// Output: 212
}

func ExampleSweep() {
	sweep := Must(whitebox.Sweep(context.Background(), Must(yat.Shakespeare()), 2, 212, []float64{1, 100}, "ROMEO:\n", yat.Sampling{Tokens: 8}))
	fmt.Println(sweep.Samples[0].Share, sweep.Samples[1].Share)
	// Output: 0 1
}

func ExampleTakeover() {
	threshold := Must(whitebox.Takeover(Must(yat.Shakespeare()), 212, "GLOUCESTER:\n"))
	fmt.Printf("%q at gain %.1f, confirmed: %t\n", threshold.Token, threshold.Gain, threshold.Confirmed)
	// Output: "\n" at gain 5.4, confirmed: true
}

func ExamplePeak() {
	for _, text := range []string{data.Soliloquy, strings.Repeat("q", 128)} {
		fmt.Printf("%.2f\n", Must(whitebox.Peak(context.Background(), Must(yat.Shakespeare()), 2, text)).Mean)
	}
	// Output:
	// 1.95
	// 0.95
}

func ExampleNovelty() {
	for _, text := range []string{data.Soliloquy, strings.Repeat("the ", 32)} {
		fmt.Println(Must(whitebox.Novelty(context.Background(), Must(yat.Shakespeare()), text)).Novel)
	}
	// Output:
	// false
	// true
}

func ExampleCalibrate() {
	model, chant := Must(yat.Shakespeare()), strings.Repeat("the ", 16_000)
	model = Must(whitebox.Calibrate(context.Background(), model, Must(data.NewCorpus(chant, model.Tokenizer()))))
	fmt.Println("Hamlet is now novel:", Must(whitebox.Novelty(context.Background(), model, data.Soliloquy)).Novel)
	// Output: Hamlet is now novel: true
}

func ExampleContexts() {
	options := whitebox.ContextOptions{Slots: []int{212}, Top: 1}
	catalogue := Must(whitebox.Contexts(context.Background(), Must(yat.Shakespeare()), 2, strings.NewReader(data.Soliloquy), options))
	strongest := catalogue.Cards[0].Contexts[0]
	fmt.Printf("%q\n", strongest.Tokens[strongest.At])
	// Output: "\n"
}

func ExampleAblate() {
	model := Must(yat.Shakespeare())
	windows := [][]int32{Must(model.Encode("To be, or not to be"))}
	fmt.Println(Must(whitebox.Ablate(context.Background(), model, whitebox.AblateRequest{Layer: 2, Slots: []int{22}, Windows: windows}))[0])
	// Output: divergence 0.0061 nats, loss -0.020 ± 0.011, on 18 tokens
}

func ExampleRemember() {
	taught := Must(whitebox.Remember(Must(yat.Shakespeare()), "ROMEO:\n", "Go, and be quick."))
	fmt.Println(Must(taught.Model.Generate(context.Background(), "ROMEO:\n", yat.Sampling{Tokens: 17})))
	// Output: Go, and be quick.
}

func ExampleCost() {
	model := Must(yat.Shakespeare())
	corpus := Must(data.NewCorpus(strings.Repeat(data.Soliloquy, 10), model.Tokenizer()))
	loud := Must(whitebox.Amplify(model, 2, 212, 100))
	fmt.Println("the flood costs loss:", Must(whitebox.Cost(context.Background(), model, loud, corpus)) > 0.1)
	// Output: the flood costs loss: true
}

func ExampleForget() {
	model := Must(yat.Shakespeare())
	taught := Must(whitebox.Remember(model, "ROMEO:\n", "Go")).Model
	fmt.Println(taught.Slots(2), Must(whitebox.Forget(taught)).Fingerprint() == model.Fingerprint())
	// Output: 258 true
}

func ExampleLogitLens() {
	guesses := Must(whitebox.LogitLens(Must(yat.Shakespeare()), "To be, or not to b", 1))
	fmt.Printf("%q ends at %.2f\n", guesses.Token, guesses.Layers[2].Probability)
	// Output: "e" ends at 0.58
}

func ExampleIntervene() {
	model := Must(yat.Shakespeare())
	outcomes := Must(whitebox.Intervene(context.Background(), model, whitebox.Intervention{
		Source: yat.Row{Tokens: Must(model.Encode("my lor"))}, Targets: yat.Rows(Must(model.Encode("my fir"))),
		Restore: [][]whitebox.Spot{{{Site: yat.Residual.At(1), Position: 5}}}, Answer: Must(model.Encode("d")),
	}))
	fmt.Println("the patch brings back the d:", outcomes.Restored[0] > 2*outcomes.Target)
	// Output: the patch brings back the d: true
}

func ExampleTrace() {
	trace := Must(whitebox.Trace(context.Background(), Must(yat.Shakespeare()), "my lor", "lor", whitebox.TraceOptions{}))
	fmt.Printf("%q is hurt by the noise: %t\n", trace.Answer, trace.Corrupted < trace.Clean)
	// Output: "d" is hurt by the noise: true
}
