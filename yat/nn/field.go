package nn

import (
	"strconv"

	"github.com/gomlx/gomlx/core/graph"
)

// A Role is what a parameter is for, whichever layer it is in.
type Role string

// The roles.
const (
	TokenTable       Role = "tokens"
	PositionTable    Role = "positions"
	UnembeddingTable Role = "unembedding"
	QKVMatrix        Role = "qkv"
	OutputMatrix     Role = "mix"
	KeyMatrix        Role = "keys"
	GateMatrix       Role = "gates"
	ValueMatrix      Role = "values"
	SkipMatrix       Role = "skip"
	KernelOffset     Role = "offset"
	KernelEpsilon    Role = "epsilon"
	Gain             Role = "gain"
	Bias             Role = "bias"
)

// A Field is the place of one tensor in [Weights].
type Field struct {
	Local  string // its name within its layer
	Layer  int    // −1 outside the layers
	Role   Role
	Shape  []int
	Tensor **Tensor
}

func field(name string, role Role, tensor **Tensor, shape ...int) Field {
	return Field{name, -1, role, shape, tensor}
}

// Name is the tensor's name in a model file.
func (f Field) Name() string {
	if f.Layer < 0 {
		return f.Local
	}
	return "layers." + strconv.Itoa(f.Layer) + "." + f.Local
}

// Tensors lists what the fields hold.
func Tensors(fields []Field) []*Tensor {
	tensors := make([]*Tensor, len(fields))
	for i, field := range fields {
		tensors[i] = *field.Tensor
	}
	return tensors
}

// Bind puts a placeholder in each field, and maps it to the node of the same index,
// for [Forward].Nodes. So two fields that held one tensor still get a node each.
func Bind(fields []Field, nodes []*graph.Node) map[*Tensor]*graph.Node {
	bound := map[*Tensor]*graph.Node{}
	for i, field := range fields {
		*field.Tensor = &Tensor{shape: nodes[i].Shape().Dimensions}
		bound[*field.Tensor] = nodes[i]
	}
	return bound
}

// Fields lists the tensors of a norm.
func (n *Norm) Fields(width int) []Field { return n.fields("norm", width) }

// A Layout is all that a block's graph depends on but its tensors. It is
// comparable, so it can be the key of a compiled program.
type Layout struct {
	Config
	Spec     AttentionSpec
	memories any // a memoryList
}

// A memoryList is linked through an interface, which == follows, as it would not a slice.
type memoryList struct {
	first         Memory // with no tensors
	decoder, skip bool
	rest          any
}

// Layout returns the layout of a block in a model of the given config.
func (b Block) Layout(c Config) Layout {
	layout := Layout{Config: c, Spec: b.AttentionSpec}
	for i := len(b.Memories) - 1; i >= 0; i-- {
		m := b.Memories[i]
		bare := Memory{Store: Store{Kind: m.Kind, K: m.K, Unbiased: m.Unbiased}, Splice: m.Splice, Standardised: m.Standardised}
		layout.memories = memoryList{bare, m.Decoder != nil, m.Skip != nil, layout.memories}
	}
	return layout
}

// Bind returns a block of this layout whose tensors are the first of inputs, in the
// order of [Block.Fields], with the forward pass that knows them and the other inputs.
func (l Layout) Bind(inputs []*graph.Node) (b Block, f *Forward, rest []*graph.Node) {
	b = l.block(l.Spec)
	for list, ok := l.memories.(memoryList); ok; list, ok = list.rest.(memoryList) {
		if list.decoder {
			list.first.Decoder = new(Tensor)
		}
		if list.skip {
			list.first.Skip = new(Tensor)
		}
		b.Memories = append(b.Memories, list.first)
	}
	fields := b.Fields(l.Config)
	unvisited := func(_ SiteKind, h *graph.Node, _ int) *graph.Node { return h }
	return b, &Forward{Config: l.Config, Nodes: Bind(fields, inputs), Visit: unvisited}, inputs[len(fields):]
}
