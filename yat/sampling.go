package yat

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/engine"
	"github.com/yatbox/yatbox/internal/vec"
)

// Sampling says how text is generated. A field that is zero has no effect, so Sampling{Tokens: n} is greedy on any
// model. [Model.OwnSampling] gives the settings that a model's makers chose.
type Sampling struct {
	// Tokens is the most tokens to add.
	Tokens int `json:"tokens"`
	// ReasoningTokens, if set, is the most tokens of reasoning in a chat's reply. Tokens then counts only the answer.
	ReasoningTokens int `json:"reasoning_tokens,omitzero"`
	// Temperature divides the logits. Zero takes the likeliest token.
	Temperature float64 `json:"temperature"`
	// TopK draws only from so many of the likeliest tokens.
	TopK int `json:"top_k,omitzero"`
	// TopP draws only from the likeliest tokens that together hold this much of the probability.
	TopP float64 `json:"top_p,omitzero"`
	// MinP draws only from tokens that have at least this share of the likeliest one's probability.
	MinP float64 `json:"min_p,omitzero"`
	// RepetitionPenalty divides the positive logit of each token in the text so far, its prompt included, and
	// multiplies a negative one.
	RepetitionPenalty float64 `json:"repetition_penalty,omitzero"`
	// PresencePenalty comes off the logit of each token that has been added.
	PresencePenalty float64 `json:"presence_penalty,omitzero"`
	// FrequencyPenalty comes off it once for each time that it has been added.
	FrequencyPenalty float64 `json:"frequency_penalty,omitzero"`
	// Seed fixes the random draws.
	Seed uint64 `json:"seed"`
	// Paired gives every row the same draws, so that rows differ only where their prompts or edits make them.
	Paired bool `json:"paired,omitzero"`
	// Endless goes on past the model's end tokens. Otherwise a row stops before the first.
	Endless bool `json:"endless,omitzero"`
	// Likeliest is how many tokens [Model.Write] lists beside each one that it draws.
	Likeliest int `json:"likeliest,omitzero"`

	room int // if set by [Sampling.Within], the most tokens of all
}

// MaxGenerated is the most tokens that one call adds to a row.
const MaxGenerated = 1 << 20

func (s Sampling) check() error {
	within := func(x, most float64) bool { return 0 <= x && x <= most } // NaN is not.
	switch penalties := s.PresencePenalty + s.FrequencyPenalty; {
	case !within(s.Temperature, math.MaxFloat64):
		return fmt.Errorf("the temperature is %g; it must be 0 or a positive number", s.Temperature)
	case s.TopK < 0:
		return fmt.Errorf("top-k is %d; it must be a positive number, or 0 for all tokens", s.TopK)
	case !within(s.TopP, 1):
		return fmt.Errorf("top-p is %g; it must be from 0 to 1", s.TopP)
	case !within(s.MinP, 1):
		return fmt.Errorf("min-p is %g; it must be from 0 to 1", s.MinP)
	case s.RepetitionPenalty != 0 && !(0.01 <= s.RepetitionPenalty && s.RepetitionPenalty <= 100):
		return fmt.Errorf("the repetition penalty is %g; it must be from 0.01 to 100, and 1 is none",
			s.RepetitionPenalty)
	case !within(math.Abs(penalties), math.MaxFloat32):
		return fmt.Errorf("a penalty is %g; it must be a finite number", penalties)
	}
	return cmp.Or(
		bounds.Check("the number of tokens", s.Tokens, 1, MaxGenerated),
		bounds.Check("the number of tokens of reasoning", s.ReasoningTokens, 0, MaxGenerated),
		bounds.Check("the number of likeliest tokens", s.Likeliest, 0, 100),
	)
}

// A sampler holds what changes as one row is generated. The rules themselves are in [Sampling.choose].
type sampler struct {
	Sampling
	rng     *rand.Rand
	uniform float64 // for the next token
	// drawable is the number of tokens that have a text. Any later ids only pad the model's vocabulary.
	drawable int
	// added has an entry for every token of the text so far, with the number of times that it was drawn.
	added map[int32]int
}

// sampler returns the sampler for the row of an index, which starts with a prompt.
func (m *Model) sampler(s Sampling, row int, prompt []int32) *sampler {
	stream := uint64(row)
	if s.Paired {
		stream = math.MaxUint64
	}
	added := map[int32]int{}
	for _, token := range prompt {
		added[token] = 0
	}
	return &sampler{s, rand.New(rand.NewPCG(s.Seed, stream)), 0, m.tokenizer.Size(), added}
}

// nextDraw takes the next token's random number, and says what the device can do with it.
func (s *sampler) nextDraw() engine.Draw {
	s.uniform = s.rng.Float64()
	if s.needsLogits() {
		return engine.Draw{}
	}
	return engine.Draw{Temperature: s.Temperature, Uniform: s.uniform}
}

// needsLogits reports whether the host must choose. The device knows only of the temperature.
func (s Sampling) needsLogits() bool {
	penalises := cmp.Or(s.RepetitionPenalty, 1) != 1 || s.PresencePenalty != 0 || s.FrequencyPenalty != 0
	truncates := s.TopK > 0 || 0 < s.TopP && s.TopP < 1 || s.MinP > 0
	return penalises || s.Temperature > 0 && truncates
}

// settle returns the device's choice, or the host's if it must choose.
func (s *sampler) settle(choice engine.Choice) engine.Choice {
	if s.needsLogits() {
		logits := choice.Logits.Row(0)
		token := s.choose(logits[:min(len(logits), s.drawable)], s.added, s.uniform)
		choice.LogProbability += float64(logits[token] - logits[choice.Token])
		choice.Token = token
	}
	s.added[choice.Token]++
	return choice
}

// choose returns the next token, given a uniform number in [0, 1). It is a pure function, and takes its steps in
// transformers' order: the penalties, the temperature, top-k, top-p and min-p.
func (s Sampling) choose(logits []float32, added map[int32]int, uniform float64) int32 {
	logits = s.penalised(logits, added)
	if s.Temperature > 0 {
		weights := vec.Softmax(logits, s.Temperature)
		keepTopK(weights, s.TopK)
		keepTopP(weights, s.TopP)
		keepMinP(weights, s.MinP)
		remaining := uniform * floats.Sum(weights)
		for token, weight := range weights {
			remaining -= weight
			if remaining < 0 {
				return int32(token)
			}
		}
	}
	return int32(vec.ArgMax(logits))
}

// penalised returns the logits after the three penalties, and leaves its argument as it is.
func (s Sampling) penalised(logits []float32, added map[int32]int) []float32 {
	repetition := float32(cmp.Or(s.RepetitionPenalty, 1))
	if repetition == 1 && s.PresencePenalty == 0 && s.FrequencyPenalty == 0 {
		return logits
	}
	logits = slices.Clone(logits)
	for token, times := range added {
		if int(token) >= len(logits) { // A prompt given as ids may hold one that is only padding.
			continue
		}
		if logits[token] > 0 {
			logits[token] /= repetition
		} else {
			logits[token] *= repetition
		}
		if times > 0 {
			logits[token] -= float32(s.PresencePenalty + s.FrequencyPenalty*float64(times))
		}
	}
	return logits
}

// keepTopK zeroes the weights below the kth largest. Those that tie with it stay.
func keepTopK(weights []float64, k int) {
	const few = 1024 // Up to here, picking the top is faster than sorting all.
	switch {
	case k <= 0 || k >= len(weights):
	case k <= few:
		zeroBelow(weights, weights[vec.Top(weights, k)[k-1]])
	default:
		zeroBelow(weights, slices.Sorted(slices.Values(weights))[len(weights)-k])
	}
}

// keepTopP zeroes all but the fewest weights that reach a share of their sum.
func keepTopP(weights []float64, share float64) {
	if share <= 0 || share >= 1 {
		return
	}
	total := floats.Sum(weights)
	// The weights under this floor can't add up to the part that is dropped, so most need no sorting.
	zeroBelow(weights, total*(1-share)/float64(len(weights)))
	var order []int
	for token, weight := range weights {
		if weight > 0 {
			order = append(order, token)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(weights[b], weights[a]) })
	kept := 0.0
	for _, token := range order {
		if kept >= share*total {
			weights[token] = 0
		}
		kept += weights[token]
	}
}

// keepMinP zeroes the weights below a share of the largest.
func keepMinP(weights []float64, share float64) {
	if share > 0 {
		zeroBelow(weights, share*slices.Max(weights))
	}
}

func zeroBelow(weights []float64, floor float64) {
	for token, weight := range weights {
		if weight < floor {
			weights[token] = 0
		}
	}
}
