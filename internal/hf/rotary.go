package hf

import (
	"cmp"
	"math"

	"github.com/yatbox/yatbox/yat/nn"
)

const originalContext = "original_max_position_embeddings"

// usualRotary reads the rotary positions from the keys that most families have.
func (s *settings) usualRotary(headWidth int) nn.Rotary {
	return s.rotary(headWidth, setting(s, "rope_theta", 10000.0), setting(s, "partial_rotary_factor", 1.0), s.rope())
}

// rope is the rope_scaling of published files, or else transformers 5's rope_parameters.
func (s *settings) rope() *settings {
	if scaling := s.within("rope_scaling"); len(scaling.values) > 0 {
		return scaling
	}
	return s.within("rope_parameters")
}

// rotary returns the rotary positions. It starts from the base and the turned share of a head that the family's
// older keys give, and each of the objects may then override them.
func (s *settings) rotary(headWidth int, base, share float64, ropes ...*settings) (r nn.Rotary) {
	for _, rope := range ropes {
		base = setting(rope, "rope_theta", base)
		share = setting(rope, "partial_rotary_factor", share)
		r = cmp.Or(s.scaling(rope), r)
	}
	r.Width = int(float64(headWidth) * share)
	r.Base = base
	return r
}

func ropeType(rope *settings) string {
	return setting(rope, "rope_type", setting(rope, "type", "default"))
}

// scaling returns the fields of the rotary positions that stretch them over a longer context.
func (s *settings) scaling(rope *settings) nn.Rotary {
	context := setting(s, "max_position_embeddings", 0)
	original := setting(s, originalContext, setting(rope, originalContext, context))
	stretch := setting(rope, "factor", float64(context)/float64(max(original, 1)))
	switch ropeType(rope) {
	case "default":
	case "linear":
		return nn.Rotary{Factor: setting(rope, "factor", -1.0)}
	case "llama3":
		return nn.Rotary{
			Factor:   setting(rope, "factor", -1.0),
			Low:      setting(rope, "low_freq_factor", 0.0),
			High:     setting(rope, "high_freq_factor", 0.0),
			Original: original,
		}
	case "yarn":
		return nn.Rotary{
			YaRN:      true,
			Unrounded: !setting(rope, "truncate", true),
			Factor:    stretch,
			Low:       cmp.Or(setting(rope, "beta_slow", 0.0), 1),
			High:      cmp.Or(setting(rope, "beta_fast", 0.0), 32),
			Original:  original,
			Gain:      setting(rope, "attention_factor", yarnGain(rope, stretch)),
		}
	case "longrope":
		gain := math.Sqrt(1 + math.Log(max(stretch, 1))/math.Log(float64(max(original, 2))))
		return nn.Rotary{
			Short:    setting(rope, "short_factor", nn.FactorsOf([]float32{0})),
			Long:     setting(rope, "long_factor", nn.Factors("")),
			Original: original,
			Gain:     setting(rope, "attention_factor", gain),
		}
	default:
		rope.refuse("rope_type", "use a model whose rope_type is default, linear, llama3, yarn or longrope")
	}
	return nn.Rotary{}
}

func yarnGain(rope *settings, factor float64) float64 {
	gain := func(scale float64) float64 { return 0.1*scale*math.Log(max(factor, 1)) + 1 }
	own, all := setting(rope, "mscale", 0.0), setting(rope, "mscale_all_dim", 0.0)
	if own == 0 || all == 0 {
		return gain(1)
	}
	return gain(own) / gain(all)
}

// ropeScaling writes what [settings.scaling] reads, in the older form, which every version of transformers reads.
func ropeScaling(r nn.Rotary) object {
	switch {
	case r.Long != "":
		return object{
			"rope_type":        "longrope",
			"short_factor":     r.Short,
			"long_factor":      r.Long,
			"attention_factor": r.Gain,
			originalContext:    r.Original,
		}
	case r.YaRN:
		return object{
			"rope_type":        "yarn",
			"factor":           r.Factor,
			"beta_slow":        r.Low,
			"beta_fast":        r.High,
			"truncate":         !r.Unrounded,
			"attention_factor": r.Gain,
			originalContext:    r.Original,
		}
	case r.Factor == 0:
		return nil
	case r.Original == 0:
		return object{"rope_type": "linear", "factor": r.Factor}
	}
	return object{
		"rope_type":        "llama3",
		"factor":           r.Factor,
		"low_freq_factor":  r.Low,
		"high_freq_factor": r.High,
		originalContext:    r.Original,
	}
}

// turnedShare is the share of each head that the rotary positions turn.
func turnedShare(c nn.Config) float64 { return float64(c.Rotary.Width) / float64(c.HeadWidth()) }
