package hf

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/yatbox/yatbox/yat/nn"
)

// These tensors have the factor by which each rotary pair is slowed: in Llama 3, and in LongRoPE.
const (
	ropeFactors  = "rope_freqs.weight"
	shortFactors = "rope_factors_short.weight"
	longFactors  = "rope_factors_long.weight"
)

// ggufScaling returns a file's scaling of positions in the words of config.json's rope_scaling, or nil for none.
// It takes LongRoPE's factors out of the checkpoint.
func ggufScaling(own *settings, c checkpoint) (object, error) {
	scaling := object{}
	for theirs, ours := range map[string]string{
		"original_context_length": originalContext,
		"attn_factor":             "attention_factor",
		"yarn_attn_factor":        "attention_factor",
		"yarn_beta_fast":          "beta_fast",
		"yarn_beta_slow":          "beta_slow",
		"yarn_truncate":           "truncate",
	} {
		if value := own.values["rope.scaling."+theirs]; value != nil {
			scaling[ours] = value
		}
	}
	if c.has(shortFactors) && c.has(longFactors) {
		short, shortErr := c[shortFactors].whole()
		long, longErr := c[longFactors].whole()
		delete(c, shortFactors)
		delete(c, longFactors)
		return with(scaling, object{"rope_type": "longrope", "short_factor": short, "long_factor": long}),
			cmp.Or(shortErr, longErr)
	}
	kind := setting(own, "rope.scaling.type", "linear")
	factor := setting(own, "rope.scaling.factor", setting(own, "rope.scale_linear", 0.0))
	if factor == 0 || kind == "none" {
		return nil, nil
	}
	return with(scaling, object{"rope_type": kind, "factor": factor}), nil
}

var errRopeFactors = errors.New(ropeFactors + " does not scale positions as Llama 3 does; " +
	"open the model's Hugging Face folder instead")

// withRopeFactors recovers Llama 3's scaling of positions from the factors, which are all that GGUF keeps of it.
//
// That scaling leaves a pair alone if it turns more than High times in the original context, and slows it by the
// whole Factor if it turns less than Low times. Between those, the unscaled share of its frequency is a straight line
// in its turns. So the steepest step from one pair to the next lies on that line.
func withRopeFactors(r nn.Rotary, stored entry) (nn.Rotary, error) {
	tensor, err := stored.whole()
	if err != nil || tensor.Size() != r.Width/2 || r.Factor != 0 {
		return r, cmp.Or(err, errRopeFactors)
	}
	factors := tensor.Values()
	r.Factor = float64(slices.Max(factors))
	if slices.Min(factors) == slices.Max(factors) && r.Factor > 0 { // This is linear scaling.
		return r, nil
	}
	r.Original = 8192 // Any other would only scale Low and High.
	turns := func(pair int) float64 {
		return float64(r.Original) * math.Pow(r.Base, -2*float64(pair)/float64(r.Width)) / (2 * math.Pi)
	}
	unscaled := func(pair int) float64 { return (r.Factor/float64(factors[pair]) - 1) / (r.Factor - 1) }
	steepest := 0.0
	for pair := 1; pair < len(factors); pair++ {
		slope := (unscaled(pair-1) - unscaled(pair)) / (turns(pair-1) - turns(pair))
		if slope > steepest {
			steepest = slope
			low := turns(pair) - unscaled(pair)/slope
			r.Low = math.Round(1e5*low) / 1e5
			r.High = math.Round(1e5*(low+1/slope)) / 1e5
		}
	}
	for pair := range factors {
		fitted := min(max((turns(pair)-r.Low)/(r.High-r.Low), 0), 1)
		if !(math.Abs(fitted-unscaled(pair)) < 1e-4) {
			return r, errRopeFactors
		}
	}
	return r, nil
}
