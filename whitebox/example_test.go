package whitebox_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/index"
	"github.com/yatbox/yatbox/yat"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func ExampleRead() {
	model := must(yat.Shakespeare())
	fmt.Println(must(whitebox.Read(model, 2, whitebox.ReadOptions{Slots: []int{220}, Top: 3})))
	// Output: layer 2 slot 220  writes "T" "S" "M"
}

func ExampleWriters() {
	model := must(yat.Shakespeare())
	fmt.Println(must(whitebox.Writers(model, 2, "e", 1, whitebox.ReadOptions{Top: 1})))
	// Output: layer 2 slot 88   writes "e"
}

func ExampleAttribute() {
	why := must(whitebox.Attribute(must(yat.Shakespeare()), "To be, or not to b"))
	fmt.Printf("%q, most of all from %s\n", why.Token, why.Largest(1)[0].Name)
	// Output: "e", most of all from ffn2.slot22
}

func ExampleVote() {
	votes := must(whitebox.Vote(must(yat.Shakespeare()), "To be, or not to b", 2, whitebox.Raw))
	fmt.Println(votes.Token, votes.Pushes[0].Slot)
	// Output: e 22
}

func ExampleAmplify() {
	model := must(yat.Shakespeare())
	newline := must(whitebox.Flooder(context.Background(), model, 2, "\n"))
	loud := must(whitebox.Amplify(model, 2, newline.Slot, 100))
	fmt.Printf("%q\n", must(loud.Generate(context.Background(), "ROMEO:\n", yat.Sampling{Tokens: 4})))
	// Output: "\n\n\n\n"
}

func ExampleFlooder() {
	fmt.Println(must(whitebox.Flooder(context.Background(), must(yat.Shakespeare()), 2, "\n")).Slot)
	// Output: 212
}

func ExampleSweep() {
	model := must(yat.Shakespeare())
	gains := []float64{1, 100}
	sweep := must(whitebox.Sweep(context.Background(), model, 2, 212, gains, "ROMEO:\n", yat.Sampling{Tokens: 8}))
	fmt.Println(sweep.Samples[0].Share, sweep.Samples[1].Share)
	// Output: 0 1
}

func ExampleTakeover() {
	threshold := must(whitebox.Takeover(must(yat.Shakespeare()), 212, "GLOUCESTER:\n"))
	fmt.Printf("%q at gain %.1f, confirmed: %t\n", threshold.Token, threshold.Gain, threshold.Confirmed)
	// Output: "\n" at gain 5.4, confirmed: true
}

func ExamplePeak() {
	for _, text := range []string{data.Soliloquy, strings.Repeat("q", 128)} {
		fmt.Printf("%.2f\n", must(whitebox.Peak(context.Background(), must(yat.Shakespeare()), 2, text)).Mean)
	}
	// Output:
	// 1.95
	// 0.95
}

func ExampleNovelty() {
	for _, text := range []string{data.Soliloquy, strings.Repeat("the ", 32)} {
		fmt.Println(must(whitebox.Novelty(context.Background(), must(yat.Shakespeare()), text)).Novel)
	}
	// Output:
	// false
	// true
}

func ExampleCalibrate() {
	model, chant := must(yat.Shakespeare()), strings.Repeat("the ", 16_000)
	model = must(whitebox.Calibrate(context.Background(), model, must(data.NewCorpus(chant, model.Tokenizer()))))
	fmt.Println("Hamlet is now novel:", must(whitebox.Novelty(context.Background(), model, data.Soliloquy)).Novel)
	// Output: Hamlet is now novel: true
}

func ExampleContexts() {
	options := whitebox.ContextOptions{Slots: []int{212}, Top: 1}
	text := strings.NewReader(data.Soliloquy)
	catalogue := must(whitebox.Contexts(context.Background(), must(yat.Shakespeare()), 2, text, options))
	strongest := catalogue.Cards[0].Contexts[0]
	fmt.Printf("%q\n", strongest.Tokens[strongest.At])
	// Output: "\n"
}

func ExampleAblate() {
	model := must(yat.Shakespeare())
	windows := [][]int32{must(model.Encode("To be, or not to be"))}
	request := index.AblateRequest{Layer: 2, Slots: []int{22}, Windows: windows}
	fmt.Println(must(whitebox.Ablate(context.Background(), model, request))[0])
	// Output: divergence 0.0061 nats, loss -0.020 ± 0.011, on 18 tokens
}

func ExampleRemember() {
	taught := must(whitebox.Remember(must(yat.Shakespeare()), "ROMEO:\n", "Go, and be quick."))
	fmt.Println(must(taught.Model.Generate(context.Background(), "ROMEO:\n", yat.Sampling{Tokens: 17})))
	// Output: Go, and be quick.
}

func ExampleCost() {
	model := must(yat.Shakespeare())
	corpus := must(data.NewCorpus(strings.Repeat(data.Soliloquy, 10), model.Tokenizer()))
	loud := must(whitebox.Amplify(model, 2, 212, 100))
	fmt.Println("the flood costs loss:", must(whitebox.Cost(context.Background(), model, loud, corpus)) > 0.1)
	// Output: the flood costs loss: true
}

func ExampleForget() {
	model := must(yat.Shakespeare())
	taught := must(whitebox.Remember(model, "ROMEO:\n", "Go")).Model
	fmt.Println(taught.Slots(2), must(whitebox.Forget(taught)).Fingerprint() == model.Fingerprint())
	// Output: 258 true
}

func ExampleLogitLens() {
	guesses := must(whitebox.LogitLens(must(yat.Shakespeare()), "To be, or not to b", 1))
	fmt.Printf("%q ends at %.2f\n", guesses.Token, guesses.Layers[2].Probability)
	// Output: "e" ends at 0.58
}

func ExampleIntervene() {
	model := must(yat.Shakespeare())
	outcomes := must(whitebox.Intervene(context.Background(), model, whitebox.Intervention{
		Source: yat.Row{Tokens: must(model.Encode("my lor"))}, Targets: yat.Rows(must(model.Encode("my fir"))),
		Restore: [][]whitebox.Spot{{{Site: yat.Residual.At(1), Position: 5}}}, Answer: must(model.Encode("d")),
	}))
	fmt.Println("the patch brings back the d:", outcomes.Restored[0] > 2*outcomes.Target)
	// Output: the patch brings back the d: true
}

func ExampleTrace() {
	model := must(yat.Shakespeare())
	trace := must(whitebox.Trace(context.Background(), model, "my lor", "lor", whitebox.TraceOptions{}))
	fmt.Printf("%q is hurt by the noise: %t\n", trace.Answer, trace.Corrupted < trace.Clean)
	// Output: "d" is hurt by the noise: true
}

func ExampleAttributeAt() {
	query := whitebox.Query{Prompt: "To be, or not to be", Position: new(17)}
	request := whitebox.AttributeRequest{Query: query, Token: "e", Versus: "u"}
	why := must(whitebox.AttributeAt(context.Background(), must(yat.Shakespeare()), request))
	fmt.Println(why.Subject(), "after", why.Prompt)
	// Output: logit of "e" − logit of "u" after "To be, or not to b"
}

func ExampleIndex() {
	index := must(whitebox.NewIndex(must(yat.Shakespeare()), whitebox.IndexOptions{}))
	if err := index.Scan(context.Background(), strings.NewReader(data.Soliloquy), nil); err != nil {
		log.Fatal(err)
	}
	card := must(index.CardsAt(context.Background(), 2, 212))[0]
	fmt.Printf("%d layers; slot 212 writes %q\n", len(index.Layers()), card.Writes[0].Token)
	// Output: 3 layers; slot 212 writes "\n"
}

func ExampleSteer() {
	request := whitebox.SteerRequest{
		Layer:    2,
		Slot:     88,
		Levels:   []float64{1000},
		Prompt:   "ROMEO:\n",
		Sampling: yat.Sampling{Tokens: 4},
	}
	fmt.Println(must(whitebox.Steer(context.Background(), must(yat.Shakespeare()), request)).Samples[0].Text)
	// Output: eeee
}
