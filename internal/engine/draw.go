package engine

import (
	"math"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Draw says how the device chooses a row's next token. At a temperature of zero it takes the likeliest. Otherwise
// it takes the first token at which the cumulative probability exceeds Uniform, a number in [0, 1).
type Draw struct{ Temperature, Uniform float64 }

// A Choice is what a row drew.
type Choice struct {
	Token int32
	// LogProbability is the model's own, whatever the temperature.
	LogProbability float64
	// Logits [1, V] are still on the device, for a caller who must choose by other rules.
	Logits *nn.Tensor
	// Err is set if the row's logits are not finite. Other rows are not affected.
	Err error
}

// A drawProgram takes logits [B, V] and, if any row samples, each row's temperature and uniform number [B, 2].
// It gives each row's token and the logarithm of its probability, [B, 2].
type drawProgram struct {
	drawable int // Later ids only pad the vocabulary.
	samples  bool
}

func (p drawProgram) Build(in *ops.Inputs) []*Node { return []*Node{p.draw(in.Next(), in)} }

func (p drawProgram) draw(logits *Node, in *ops.Inputs) *Node {
	usable := SliceAxis(logits, 1, AxisRange(0, min(p.drawable, logits.Shape().Dim(1))))
	token := InsertAxes(ArgMax(usable, -1, dtypes.Int32), -1)
	if p.samples {
		settings := Split(in.Next(), 1, 2)
		token = sampled(usable, settings[0], settings[1], token)
	}
	shifted := Sub(logits, ReduceAndKeep(logits, ReduceMax, -1))
	logProbability := Sub(ops.PickInRows(shifted, token), Log(ReduceAndKeep(Exp(shifted), ReduceSum, -1)))
	return Concatenate([]*Node{ConvertDType(token, dtypes.Float32), logProbability}, 1)
}

// sampled finds the block of tokens in which the cumulative weight passes its target, and then the token in that
// block. So no running sum is longer than a block, or than the number of blocks.
func sampled(logits, temperature, uniform, likeliest *Node) *Node {
	const size, coldest = 256, 1e-30
	rows, tokens := logits.Shape().Dim(0), logits.Shape().Dim(1)
	blocks := (tokens + size - 1) / size
	weights := Exp(Div(Sub(logits, ops.PickInRows(logits, likeliest)), MaxScalar(temperature, coldest)))
	weights = Pad(weights, ScalarZero(logits.Graph(), logits.DType()), PadAxis{}, PadAxis{End: blocks*size - tokens})
	inBlocks := Reshape(weights, rows, blocks, size)

	sums := ReduceSum(inBlocks, -1)
	block, rest := passing(sums, Mul(uniform, ReduceAndKeep(sums, ReduceSum, -1)))
	within, _ := passing(Reshape(ops.PickInRows(inBlocks, block), rows, size), rest)
	token := Add(MulScalar(block, size), within)

	// Rounding can carry the target past the last token that has any weight.
	zero := ZerosLike(temperature)
	hasWeight := GreaterThan(ops.PickInRows(weights, token), zero)
	return Where(And(GreaterThan(temperature, zero), hasWeight), token, likeliest)
}

// passing returns the first index [B, 1] at which the running sum of weights [B, K] exceeds a target, and what is
// left of the target before that index.
func passing(weights, target *Node) (index, rest *Node) {
	below := ConvertDType(LessOrEqual(CumSum(weights, -1), target), weights.DType())
	index = ConvertDType(ReduceAndKeep(below, ReduceSum, -1), dtypes.Int32)
	rest = Sub(target, ReduceAndKeep(Mul(weights, below), ReduceSum, -1))
	return MinScalar(index, weights.Shape().Dim(1)-1), rest
}

// addDraws adds the rows' settings to a call if any of them samples, and returns the program that takes them.
func addDraws(c *call, draws []Draw, drawable int) drawProgram {
	p := drawProgram{drawable: drawable}
	settings := make([]float32, 0, 2*len(draws))
	for _, draw := range draws {
		settings = append(settings, float32(min(draw.Temperature, math.MaxFloat32)), float32(draw.Uniform))
		p.samples = p.samples || draw.Temperature > 0
	}
	if p.samples {
		c.own(device.Upload(c.runtime.Device, settings, len(draws), 2))
	}
	return p
}

// Choose draws a token from each row of logits [B, V]. Only the first so many ids are drawable.
func (m Model) Choose(logits *nn.Tensor, draws []Draw, drawable int) ([]Choice, error) {
	height, width := padded(len(draws), 2), logits.Shape()[1]
	c, g := m.newCall(), m.newGatherer()
	defer c.release()
	defer g.release()
	c.own(g.gather([]placement{{0, logits}}, width, height, width))
	program := addDraws(c, padTo(draws, height), drawable)
	return choicesOf(c.one(program), logits)
}

// choicesOf reads and releases the output of a [drawProgram].
func choicesOf(drawn device.Array, logits *nn.Tensor) ([]Choice, error) {
	defer device.Release(drawn)
	values, err := drawn.Floats()
	if err != nil {
		return nil, err
	}
	choices := make([]Choice, logits.Rows())
	for i := range choices {
		token, logProbability := values[2*i], values[2*i+1]
		choices[i] = Choice{Token: int32(token), LogProbability: float64(logProbability), Logits: logits.Slice(i, i+1)}
		if !isFinite(logProbability) {
			choices[i].Err = ErrNotFinite
		}
	}
	return choices, nil
}

func isFinite(x float32) bool { return math.Abs(float64(x)) <= math.MaxFloat32 }
