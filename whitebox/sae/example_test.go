package sae_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/yat"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func ExampleTrain() {
	model := must(yat.Shakespeare())
	corpus := must(data.NewCorpus(strings.Repeat(data.Soliloquy, 3), model.Tokenizer()))
	trained := must(sae.Train(context.Background(), model, corpus, sae.Options{Latents: 64, K: 4, Tokens: 1024}))
	fmt.Println(must(sae.Splice(model, trained.SAE)).Slots(2), "slots, of which", trained.L0, "latents fire")
	// Output: 320 slots, of which 4 latents fire
}
