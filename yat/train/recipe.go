// Package train trains a transformer from scratch, with checkpoints that resume exactly.
package train

import (
	"errors"
	"fmt"

	"github.com/yatbox/yatbox/yat"
)

// A Recipe is how a model is started and optimized.
type Recipe struct {
	Steps int `json:"steps"`
	Batch int `json:"batch"`
	// Warmup and Decay are the shares of the steps over which every rate rises
	// from zero and falls back to it, in straight lines.
	Warmup float64 `json:"warmup"`
	Decay  float64 `json:"decay"`

	// AdamRate, Beta1 and Beta2 are for the tensors that Muon does not take.
	AdamRate float64 `json:"adam_rate"`
	Beta1    float64 `json:"beta1"`
	Beta2    float64 `json:"beta2"`
	// AttentionRate and KeyRate are Muon's, for attention's matrices and the FFN's
	// keys. Zero leaves those to Adam.
	AttentionRate float64 `json:"attention_rate"`
	KeyRate       float64 `json:"key_rate"`
	Momentum      float64 `json:"momentum"`
	// ValueRate is Muon's for the FFN's values. [Fast] leaves them to Adam: Muon trains them
	// a little faster, but blurs them so that no slot writes one token clearly.
	ValueRate float64 `json:"value_rate,omitempty"`
	// Pull moves each Yat key, after every step, this share of the way to the inputs that
	// activated it most, and gives it their length. It follows the rates' schedule.
	Pull float64 `json:"pull,omitempty"`

	WeightDecay float64 `json:"weight_decay"`
	Dropout     float64 `json:"dropout"`
	Start       Start   `json:"start"`
}

// Post is the post's recipe: 4,500 steps of AdamW at a constant rate.
func Post() Recipe {
	return Recipe{
		Steps: 4500, Batch: 48, AdamRate: 3e-4, Beta1: 0.9, Beta2: 0.999, WeightDecay: 0.01,
		Start: Start{Tokens: 1, QKV: 1, Mix: 1, Unembedding: 1, Keys: 0.02, Values: 0.02},
	}
}

// Fast is the default recipe. It reaches the post's loss on the same
// architecture from a small fraction of the tokens, with Muon and a better start.
func Fast() Recipe {
	return Recipe{
		Steps: 540, Batch: 8, Warmup: 0.05, Decay: 0.95,
		AdamRate: 0.012, Beta1: 0.7, Beta2: 0.95,
		AttentionRate: 0.028, KeyRate: 0.1, Momentum: 0.86,
		// Longer keys train as fast, but then on some seeds a repeated letter has a higher peak weight than real text.
		Start: Start{Tokens: 3.3, QKV: 0.35, Unembedding: 1, Keys: 0.08, Waves: 1},
	}
}

// Prototype trains a Yat model whose keys lie among real inputs, so that each can be
// read as a piece of the training text. The model is saved with those pieces.
func Prototype() Recipe {
	recipe := Fast()
	recipe.Steps = 800
	recipe.Pull = 0.05
	// Keys are as long as inputs, and so weights are hundreds of times those of Fast.
	recipe.KeyRate = 0.6
	recipe.ValueRate = 0.002
	recipe.Start.Keys = 1
	recipe.Start.Epsilon = 0.2
	return recipe
}

// rateAt is the factor on every rate at a step, counted from 0.
func (r Recipe) rateAt(step int) float64 {
	rising := float64(step+1) / max(r.Warmup*float64(r.Steps), 1)
	falling := float64(r.Steps-step) / max(r.Decay*float64(r.Steps), 1)
	return min(rising, falling, 1)
}

const maxSteps, maxBatch = 10_000_000, 4096

func (r Recipe) validate(config yat.Config) error {
	if r.Pull != 0 && config.FFN != yat.Yat {
		return fmt.Errorf("only Yat keys can be prototypes, since a %s key is a direction and not a point; "+
			"use recipe fast", config.FFN)
	}
	if r.Pull != 0 && r.KeyRate == 0 {
		return errors.New("keys that are pulled need a rate of their own; set KeyRate")
	}
	if r.Steps < 1 || r.Steps > maxSteps {
		return fmt.Errorf("the number of steps is %d; it must be from 1 to %d", r.Steps, maxSteps)
	}
	if r.Batch < 1 || r.Batch > maxBatch {
		return fmt.Errorf("the batch is %d; it must be from 1 to %d", r.Batch, maxBatch)
	}
	for _, share := range []float64{r.Beta1, r.Beta2, r.Momentum, r.Dropout, r.Pull} {
		if !(share >= 0 && share < 1) {
			return fmt.Errorf("the betas, momentum, dropout and pull must be at least 0 and below 1, and one is %g",
				share)
		}
	}
	return nil
}
