package yat

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/vec"
)

// Sampling says how text is generated.
type Sampling struct {
	// Tokens is the most tokens to add.
	Tokens int `json:"tokens"`
	// Temperature divides the logits. Zero takes the likeliest token.
	Temperature float64 `json:"temperature"`
	// TopP draws only from the likeliest tokens that together hold this much of the probability. Zero draws from all.
	TopP float64 `json:"top_p,omitzero"`
	// PresencePenalty comes off the logit of each token that has been added, and FrequencyPenalty for each time that it has.
	PresencePenalty  float64 `json:"presence_penalty,omitzero"`
	FrequencyPenalty float64 `json:"frequency_penalty,omitzero"`
	// Seed fixes the random draws.
	Seed uint64 `json:"seed"`
	// Paired gives every row the same draws, so that rows differ only where
	// their prompts or edits make them.
	Paired bool `json:"paired,omitzero"`
	// Endless goes on past the model's end tokens. Otherwise a row stops before the first.
	Endless bool `json:"endless,omitzero"`
	// Likeliest is how many tokens [Model.Write] lists beside each one that it draws.
	Likeliest int `json:"likeliest,omitzero"`
}

// MaxGenerated is the most tokens that one call adds to a row.
const MaxGenerated = 1 << 20

func (s Sampling) check() error {
	switch penalties := s.PresencePenalty + s.FrequencyPenalty; {
	case !(s.Temperature >= 0) || math.IsInf(s.Temperature, 0):
		return fmt.Errorf("the temperature is %g; it must be 0 or a positive number", s.Temperature)
	case !(s.TopP >= 0 && s.TopP <= 1):
		return fmt.Errorf("top-p is %g; it must be from 0 to 1", s.TopP)
	case !(math.Abs(penalties) < math.MaxFloat32):
		return fmt.Errorf("a penalty is %g; it must be a finite number", penalties)
	}
	return cmp.Or(bounds.Check("the number of tokens", s.Tokens, 1, MaxGenerated), bounds.Check("the number of likeliest tokens", s.Likeliest, 0, 100))
}

// A sampler draws one row's tokens.
type sampler struct {
	Sampling
	rng   *rand.Rand
	times map[int32]int // how often each token has been drawn
}

func (s Sampling) sampler(row int) *sampler {
	stream := uint64(row)
	if s.Paired {
		stream = math.MaxUint64
	}
	return &sampler{s, rand.New(rand.NewPCG(s.Seed, stream)), map[int32]int{}}
}

func (s *sampler) draw(logits []float32) int32 {
	if s.PresencePenalty == 0 && s.FrequencyPenalty == 0 {
		return s.choose(logits)
	}
	logits = slices.Clone(logits)
	for token, times := range s.times {
		logits[token] -= float32(s.PresencePenalty + s.FrequencyPenalty*float64(times))
	}
	token := s.choose(logits)
	s.times[token]++
	return token
}

func (s *sampler) choose(logits []float32) int32 {
	if s.Temperature > 0 {
		probabilities, remaining := vec.Softmax(logits, s.Temperature), s.rng.Float64()
		if s.TopP > 0 && s.TopP < 1 {
			remaining *= keepLikeliest(probabilities, s.TopP)
		}
		for token, probability := range probabilities {
			if remaining -= probability; remaining < 0 {
				return int32(token)
			}
		}
	}
	return int32(vec.ArgMax(logits))
}

// keepLikeliest zeroes all but the fewest probabilities that reach a share, and returns their sum.
func keepLikeliest(probabilities []float64, share float64) (kept float64) {
	var order []int
	floor := (1 - share) / float64(len(probabilities)) // All that are below it can't hold the rest, so most need no sorting.
	for token, probability := range probabilities {
		if probability < floor {
			probabilities[token] = 0
		} else {
			order = append(order, token)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(probabilities[b], probabilities[a]) })
	for _, token := range order {
		if kept >= share {
			probabilities[token] = 0
		}
		kept += probabilities[token]
	}
	return kept
}
