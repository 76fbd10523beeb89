package train

import (
	"math"
	"math/rand/v2"
	"regexp"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// Start is the spread of the random weights that training starts from. Biases
// start at 0, gains at 1, and the kernel at b = 0.5 and ε = 1.
type Start struct {
	// Tokens, QKV, Mix and Unembedding are standard deviations in units of 1/√width.
	Tokens      float64 `json:"tokens"`
	QKV         float64 `json:"qkv"`
	Mix         float64 `json:"mix"`
	Unembedding float64 `json:"unembedding"`
	// Keys and Values are plain standard deviations.
	Keys   float64 `json:"keys"`
	Values float64 `json:"values"`
	// Waves is the amplitude of sines and cosines in half of each position's
	// embedding. With zero, positions start as noise of 1/√width.
	Waves float64 `json:"waves"`
}

// Model returns an untrained model.
func (s Start) Model(config yat.Config, tokenizer data.Tokenizer, seed uint64) (*yat.Model, error) {
	rng := rand.New(rand.NewPCG(seed, math.MaxUint64))
	unit := 1 / math.Sqrt(float64(config.Width))
	spread := map[string]float64{
		"tokens": s.Tokens * unit, "positions": unit, "unembedding": s.Unembedding * unit,
		"qkv.weight": s.QKV * unit, "mix.weight": s.Mix * unit,
		"keys": s.Keys, "gates": s.Keys, "values": s.Values,
	}
	return yat.New(config, tokenizer, func(p yat.Parameter, shape []int) (*yat.Tensor, error) {
		role := roleOf(p.Name)
		switch {
		case role == "offset":
			return yat.Unsoftplus(0.5), nil
		case role == "epsilon":
			return yat.Unsoftplus(1), nil
		case role == "positions" && s.Waves != 0:
			return waves(config.Context, config.Width, s.Waves), nil
		case strings.HasSuffix(role, "gain"):
			return yat.Filled(1, shape...), nil
		}
		return yat.NewTensor(vec.Normal(rng, vec.Size(shape), spread[role]), shape...), nil
	})
}

var place = regexp.MustCompile(`^layers\.\d+\.(memories\.\d+\.)?`)

// roleOf is a tensor's name without its layer and memory.
func roleOf(name string) string { return place.ReplaceAllString(name, "") }

// waves lets attention tell near from far at once, which noise has to learn first.
func waves(context, width int, amplitude float64) *yat.Tensor {
	const fastest, slowest = 2.5, 0.02
	count := width / 4
	values := make([]float32, context*width)
	for position := range context {
		for i := range count {
			frequency := fastest * math.Pow(slowest/fastest, float64(i)/float64(max(count-1, 1)))
			sin, cos := math.Sincos(frequency * float64(position))
			values[position*width+i], values[position*width+count+i] = float32(amplitude*sin), float32(amplitude*cos)
		}
	}
	return yat.NewTensor(values, context, width)
}
