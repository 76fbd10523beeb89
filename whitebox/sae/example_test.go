package sae_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/yat"
)

func ExampleTrain() {
	model := Must(yat.Shakespeare())
	corpus := Must(data.NewCorpus(strings.Repeat(data.Soliloquy, 3), model.Tokenizer()))
	trained := Must(sae.Train(context.Background(), model, corpus, sae.Options{Latents: 64, K: 4, Tokens: 1024}))
	fmt.Println(Must(sae.Splice(model, trained.SAE)).Slots(2), "slots, of which", trained.L0, "latents fire")
	// Output: 320 slots, of which 4 latents fire
}
