// Package lens reads a vector of the residual stream, such as a slot's value, as tokens and as words.
package lens

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Lens says how a vector is read as scores of tokens.
type Lens string

const (
	// Jacobian first takes a vector through the mean Jacobian of all later layers, and so gives its average effect on
	// ordinary text. Only the vector's direction counts, and each token's score is in units of the spread that it has
	// by chance in that layer. The lens is fitted on first use, and cached; see [FittedOn].
	Jacobian Lens = "jacobian"
	// Exact folds in the final norm. Up to one positive divisor for the whole stream,
	// a score is what the vector adds directly to the token's logit over the mean token's.
	Exact Lens = "exact"
	// Raw is the post's lens: the bare unembedding.
	Raw Lens = "raw"
)

// Default is [Jacobian] for a pretrained model, and else [Exact].
func Default(model *yat.Model) Lens {
	if model.Pretrained() {
		return Jacobian
	}
	return Exact
}

// For returns the lens or, if none is given, the model's [Default].
func (l Lens) For(model *yat.Model) (Lens, error) {
	if !slices.Contains([]Lens{"", Jacobian, Exact, Raw}, l) {
		return "", fmt.Errorf("unknown lens %q; use jacobian, exact or raw", l)
	}
	return cmp.Or(l, Default(model)), nil
}

// Scores reads vectors of the final stream through [Exact] or [Raw], with the mean token's score left in.
func (l Lens) Scores(ctx context.Context, model *yat.Model, vectors ...[]float32) ([][]float32, error) {
	if l != Raw && l != Exact && l != "" {
		return nil, fmt.Errorf("unknown lens %q; use exact or raw", l)
	}
	scores, err := unembed(model, unembedProgram{raw: l == Raw}, yat.Matrix(vectors...))
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	return scores.AllRows(), nil
}

// eachScores scores every token for a few vectors at a time, since all of a layer of GPT-2 would take 600 MB.
// The scores [rows, V] are on the device, and are padded past the count of vectors.
func (l Lens) eachScores(
	ctx context.Context, model *yat.Model, vectors []Vector, visit func(scores *yat.Tensor, count int) error,
) error {
	for some := range slices.Chunk(vectors, slices.Max(heights)) {
		scores, err := l.scores(ctx, model, some)
		if err == nil {
			err = visit(scores, len(some))
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (l Lens) scores(ctx context.Context, model *yat.Model, vectors []Vector) (*yat.Tensor, error) {
	finals, err := l.finals(ctx, model, vectors)
	if err != nil {
		return nil, err
	}
	if l != Jacobian {
		return unembed(model, unembedProgram{raw: l == Raw, centred: l != Raw}, finals)
	}
	layers := make([]int32, finals.Rows())
	for i, v := range vectors {
		layers[i] = int32(v.site.Layer)
	}
	weights, err := fitOf(model).weightsOf(ctx, layers[:len(vectors)])
	if err != nil {
		return nil, err
	}
	return unembed(model, unembedProgram{centred: true}, finals, append(weights, nn.IDs(layers))...)
}

// unembed scores every token for vectors [N, D] of the final stream.
func unembed(model *yat.Model, p unembedProgram, finals *yat.Tensor, more ...*yat.Tensor) (*yat.Tensor, error) {
	norm, head := headOf(model)
	p.norm = norm
	return yat.ApplyOne(model, p, slices.Concat(head, []*yat.Tensor{finals}, more)...)
}

// headOf returns a model's final norm as a part of a program, and the inputs that [bindHead] takes.
func headOf(model *yat.Model) (nn.Norm, []*yat.Tensor) {
	w := model.Weights()
	return w.FinalNorm.Bare(), append(nn.Tensors(w.FinalNorm.Fields(0)), w.Unembedding, model.MeanToken())
}

// A head is the final norm and the unembedding in a graph.
type head struct {
	// fold takes vectors through the norm, apart from its divisor and its bias.
	fold        func(*graph.Node) *graph.Node
	unembedding ops.Operand
	meanToken   *graph.Node
}

func bindHead(norm nn.Norm, in *ops.Inputs) head {
	return head{bindNorm(norm, in), in.Operand(), in.Next()}
}

// bindNorm takes a norm's tensors, and returns [nn.Norm.Linear].
func bindNorm(norm nn.Norm, in *ops.Inputs) func(*graph.Node) *graph.Node {
	f := nn.Forward{Inputs: nn.Bind(norm.Fields(0), in)}
	return func(v *graph.Node) *graph.Node { return f.NormLinear(norm, v) }
}

// An unembedProgram takes a head and the vectors. It may then take the tokens' weights [V] in each layer, and each
// vector's layer.
type unembedProgram struct {
	norm nn.Norm
	// raw leaves the norm out, and centred takes the mean token's score off.
	raw, centred bool
}

func (p unembedProgram) Build(in *ops.Inputs) []*graph.Node {
	h, vectors := bindHead(p.norm, in), in.Next()
	if !p.raw {
		vectors = h.fold(vectors)
	}
	scores := h.unembedding.Dots(vectors)
	if p.centred {
		scores = graph.Sub(scores, ops.Dots(vectors, h.meanToken))
	}
	if len(*in) > 0 {
		weights := graph.Stack(in.Nodes(len(*in)-1), 0)
		scores = graph.Mul(scores, graph.Gather(weights, graph.ConvertDType(in.Next(), dtypes.Int32)))
	}
	return []*graph.Node{scores}
}

// Foreseen takes the stream [1, D] after each layer, and returns the final stream as each foretells it, [layers, D].
// [Jacobian] carries a stream's departure from its mean through the later layers, and the other lenses skip them.
func (l Lens) Foreseen(ctx context.Context, model *yat.Model, streams []*yat.Tensor) (*yat.Tensor, error) {
	if l != Jacobian {
		return nn.Stacked(streams...), nil
	}
	f := fitOf(model)
	means, err := f.means(ctx)
	if err != nil {
		return nil, err
	}
	finals := make([]*yat.Tensor, len(streams))
	for layer, stream := range streams {
		jacobian, err := f.jacobian(ctx, yat.Residual.At(layer))
		if err != nil {
			return nil, err
		}
		number := nn.IDs([]int32{int32(layer)})
		finals[layer], err = yat.ApplyOne(model, foreseeProgram{}, jacobian, means, number, stream)
		if err != nil {
			return nil, err
		}
	}
	return nn.Stacked(finals...), nil
}

// A foreseeProgram takes a layer's Jacobian, every layer's mean, the layer's number and its stream.
type foreseeProgram struct{}

func (foreseeProgram) Build(in *ops.Inputs) []*graph.Node {
	jacobian, means, layer := in.Next(), in.Next(), graph.ConvertDType(in.Next(), dtypes.Int32)
	departure := graph.Sub(in.Next(), graph.Gather(means, layer))
	return []*graph.Node{graph.Add(ops.Dots(departure, jacobian), lastRow(means))}
}

func lastRow(matrix *graph.Node) *graph.Node { return graph.Slice(matrix, graph.AxisElem(-1)) }
