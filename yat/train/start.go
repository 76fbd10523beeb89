package train

import (
	"cmp"
	"math"
	"math/rand/v2"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// Start is the spread of the random weights that training starts from. Biases
// start at 0, gains at 1, and the kernel's b at 0.5.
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
	// Epsilon is the kernel's ε, 1 unless set.
	Epsilon float64 `json:"epsilon,omitempty"`
}

// Model returns an untrained model.
func (s Start) Model(config yat.Config, tokenizer data.Tokenizer, seed uint64) (*yat.Model, error) {
	rng := rand.New(rand.NewPCG(seed, math.MaxUint64))
	unit := 1 / math.Sqrt(float64(config.Width))
	spread := map[nn.Role]float64{
		nn.TokenTable: s.Tokens * unit, nn.PositionTable: unit, nn.UnembeddingTable: s.Unembedding * unit,
		nn.QKVMatrix: s.QKV * unit, nn.OutputMatrix: s.Mix * unit,
		nn.KeyMatrix: s.Keys, nn.GateMatrix: s.Keys, nn.ValueMatrix: s.Values,
	}
	return yat.New(config, tokenizer, func(p yat.Parameter, shape []int) (*yat.Tensor, error) {
		switch {
		case p.Role == nn.KernelOffset:
			return nn.Unsoftplus(0.5), nil
		case p.Role == nn.KernelEpsilon:
			return nn.Unsoftplus(cmp.Or(s.Epsilon, 1)), nil
		case p.Role == nn.PositionTable && s.Waves != 0:
			return waves(config.Context, config.Width, s.Waves), nil
		case p.Role == nn.Gain:
			return yat.Filled(1, shape...), nil
		}
		return nn.NewTensor(vec.Normal(rng, vec.Size(shape), spread[p.Role]), shape...), nil
	})
}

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
	return nn.NewTensor(values, context, width)
}
