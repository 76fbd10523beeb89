package train

import (
	"math"

	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// GPT2 is a preset for GPUs: a Yat model of GPT-2's shape, with rotary positions, RMSNorm and no biases.
func GPT2() (yat.Config, Recipe) {
	config := yat.Config{
		Layers: 12, Width: 768, Heads: 12, Context: 1024, FFN: yat.Yat, Slots: 3072, NormEpsilon: 1e-6,
		RMSNorm: true, Rotary: nn.Rotary{Width: 64, Base: 10_000}, NoQKVBias: true, NoMixBias: true,
	}
	recipe := Fast().For(config)
	recipe.Steps = 20_000
	return config, recipe
}

// WithHeads returns a config with another number of heads. Rotary positions turn all of each.
func WithHeads(config yat.Config, heads int) yat.Config {
	config.Heads = heads
	if config.Rotary != (nn.Rotary{}) {
		config.Rotary.Width = config.HeadWidth() / 2 * 2
	}
	return config
}

// WithWidth returns a config at another width, with slots in proportion and heads of about the size that they had.
func WithWidth(config yat.Config, width int) yat.Config {
	scaled := func(n int) int { return max(n*min(width, nn.MaxWidth)/config.Width, 1) }
	config.Slots = scaled(config.Slots)
	heads := scaled(config.Heads)
	for width%heads != 0 {
		heads--
	}
	config.Width = width
	return WithHeads(config, heads)
}

// For returns a recipe that was tuned on the post's architecture, as [Fast] and
// [Prototype] were, with the rates, the start and the batch that suit another size.
// It aims to keep the tokens in a step, and what a step does to the stream, as they were.
func (r Recipe) For(config yat.Config) Recipe {
	tuned := yat.PostConfig().WithFFN(config.FFN)
	root := func(is, was int) float64 { return math.Sqrt(float64(max(is, 1)) / float64(was)) }
	wider := root(config.Width, tuned.Width)
	deeper := root(config.Layers, tuned.Layers)
	moreSlots := root(config.Slots, tuned.Slots)

	r.Batch = min(max(r.Batch*tuned.Context/max(config.Context, 1), 1), maxBatch)
	r.AdamRate /= wider * math.Sqrt(moreSlots)
	r.AttentionRate /= deeper
	r.ValueRate /= wider * moreSlots * deeper
	if r.Pull == 0 {
		r.Start.Keys /= wider // Free keys keep their length.
	} else {
		r.KeyRate *= root(max(config.Width, config.Slots), tuned.Slots) // Pulled keys grow with the inputs.
	}
	return r
}

// memoryFor estimates the bytes that training takes on a CPU.
func memoryFor(config yat.Config, vocabulary int, recipe Recipe) int {
	const (
		programs     = 500 << 20
		copies       = 14 // of the weights, in moments, updates and checkpoints
		shardsAtOnce = 2
	)
	parameters := config.Size(vocabulary)
	shards := shardsOf(recipe.Batch, config.Context, cpuShardTokens)
	gradients := min(shards, shardsHeld(parameters, shardsAtOnce)+1)
	tokens := min(shards, shardsAtOnce) * recipe.Batch / shards * config.Context
	activations := float64(tokens) * float64(numbersPerToken(config, vocabulary, true))
	return int(min(programs+4*(float64(parameters*(gradients+copies))+activations), 1<<62))
}

// numbersPerToken estimates the activations that a token keeps for the backward pass, with or without
// attention's scores.
func numbersPerToken(config yat.Config, vocabulary int, scores bool) int {
	perLayer := 20*config.Width + 6*config.Slots
	if scores {
		perLayer += 3 * config.Heads * config.Context
	}
	return config.Layers*perLayer + 4*vocabulary
}
