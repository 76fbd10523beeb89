package lens

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// sampledDirections is how many directions give a token's spread to within about 3%.
const sampledDirections = 512

// weightsOf returns the tokens' weights in every layer. Only those of the listed layers are real, so that no others
// need be made.
func (f *Fit) weightsOf(ctx context.Context, layers []int32) ([]*yat.Tensor, error) {
	layers = slices.Compact(slices.Sorted(slices.Values(layers)))
	var all []*yat.Tensor
	for n, layer := range layers {
		weights, err := f.weights(ctx, int(layer), func() { progress.Of(ctx, "weighing tokens")(n+1, len(layers)) })
		if err != nil {
			return nil, err
		}
		if all == nil {
			all = slices.Repeat([]*yat.Tensor{weights}, f.model.Config().Layers)
		}
		all[layer] = weights
	}
	return all, nil
}

// weights returns, for each token, 1 over the spread that its score has by chance in a layer. That is its spread over
// the layer's slots or over random directions, whichever is larger. Without the first, a few rare tokens would top
// every slot's list. Without the second, punctuation would stand out in a random direction.
func (f *Fit) weights(ctx context.Context, layer int, made func()) (*yat.Tensor, error) {
	// Parts are made one at a time, so those that this one reads come first.
	if _, err := f.jacobian(ctx, yat.Residual.At(layer)); err != nil {
		return nil, err
	}
	means, err := f.means(ctx)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprint("token-weights-", layer)
	return f.part(ctx, name, func() error {
		squares, err := f.meanSquares(ctx, layer)
		if err != nil {
			return err
		}
		logits, err := f.model.Logits(ctx, means.Slice(means.Rows()-1, means.Rows()))
		if err != nil {
			return err
		}
		weights, err := yat.ApplyOne(f.model, weightsProgram{}, append(squares, logits)...)
		if err != nil {
			return err
		}
		f.keep(name, weights)
		made()
		return nil
	})
}

// meanSquares returns the squares of the tokens' spreads in a layer, some of the vocabulary at a time.
func (f *Fit) meanSquares(ctx context.Context, layer int) (squares []*yat.Tensor, err error) {
	values := f.sampledValues(layer)
	ofSlots, err := finalsThrough(ctx, f.model, f, values)
	if err != nil {
		return nil, err
	}
	config := f.model.Config()
	random := vec.Normal(rand.New(rand.NewPCG(0x1e45, 0)), sampledDirections*config.Width, 1)
	directions := AddedAfter(layer, nn.NewTensor(random, sampledDirections, config.Width))
	ofRandom, err := finalsThrough(ctx, f.model, f, directions)
	if err != nil {
		return nil, err
	}

	const numbersAtOnce = 16 << 20
	vocabulary := f.model.Vocabulary()
	steps := 1 + vocabulary*config.Width/numbersAtOnce
	norm, head := headOf(f.model)
	p := squaresProgram{norm, (vocabulary + steps - 1) / steps, len(values)}
	for step := range steps {
		first := nn.IDs([]int32{int32(step * p.tokens)})
		some, err := yat.ApplyOne(f.model, p, slices.Concat(head, []*yat.Tensor{first, ofSlots, ofRandom})...)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		squares = append(squares, some)
	}
	return squares, nil
}

// sampledValues returns the values of a layer's slots. A wide model or a mixture of experts has too many, and gives an
// even sample.
func (f *Fit) sampledValues(layer int) (values []Vector) {
	config, stride := f.model.Config(), 1
	if config.Width > wide || config.Routing.Routed() {
		stride = max(config.Slots/sampledDirections, 1)
	}
	block := f.model.Weights().Blocks[layer]
	for slot := 0; slot < config.Slots; slot += stride {
		values = append(values, ValueOf(block, layer, slot))
	}
	return values
}

// A squaresProgram takes a head, a first token, and what so many slots and the random directions add to the final
// stream. For so many tokens it gives the larger of the two mean squares of their scores.
type squaresProgram struct {
	norm          nn.Norm
	tokens, slots int
}

func (p squaresProgram) Build(in *ops.Inputs) []*graph.Node {
	h, first := bindHead(p.norm, in), graph.ConvertDType(graph.Reshape(in.Next()), dtypes.Int32)
	ids := graph.Add(graph.Iota(first.Graph(), shapes.Make(dtypes.Int32, p.tokens), 0), first)
	tokens := graph.Sub(h.unembedding.Rows(graph.MinScalar(ids, h.unembedding.Shape()[0]-1)), h.meanToken)
	meanSquare := func(finals *graph.Node, count int) *graph.Node {
		vectors := h.fold(finals)
		squares := graph.Square(ops.Dots(tokens, vectors))
		if count > vectors.Shape().Dim(1) { // The vectors' second moments are then the smaller matrix.
			squares = graph.Mul(ops.Dots(tokens, graph.MatMul(graph.Transpose(vectors, 0, 1), vectors)), tokens)
		}
		return graph.DivScalar(graph.ReduceSum(squares, 1), count)
	}
	return []*graph.Node{graph.Max(meanSquare(in.Next(), p.slots), meanSquare(in.Next(), sampledDirections))}
}

// A weightsProgram takes the mean squares, and then the logits [1, V] at the mean stream. It lowers the weights of the
// tokens that are least likely there. Those are scraps such as "ividual", which training hardly touched and which all
// move together.
type weightsProgram struct{}

func (weightsProgram) Build(in *ops.Inputs) []*graph.Node {
	const share, damping = 0.15, 0.4
	squares, logits := graph.Concatenate(in.Nodes(len(*in)-1), 0), in.Next()
	vocabulary := logits.Shape().Dim(1)
	weights := graph.Rsqrt(graph.MaxScalar(graph.Slice(squares, graph.AxisRange(0, vocabulary)), 1e-30))
	lowest, _ := ops.Top(graph.Neg(logits), 1+int(share*float64(vocabulary)))
	unused := graph.LessThan(graph.Reshape(logits, -1), graph.Neg(graph.ReduceAllMin(lowest)))
	return []*graph.Node{graph.Where(unused, graph.MulScalar(weights, damping), weights)}
}
