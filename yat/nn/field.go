package nn

import (
	"strconv"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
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
	MixerGateMatrix  Role = "mixer_gate"
	ConvolutionTaps  Role = "convolution"
	KeyMatrix        Role = "keys"
	GateMatrix       Role = "gates"
	ValueMatrix      Role = "values"
	RouterMatrix     Role = "router"
	SkipMatrix       Role = "skip"
	KernelOffset     Role = "offset"
	KernelEpsilon    Role = "epsilon"
	Gain             Role = "gain"
	Bias             Role = "bias"
)

// Split lists the axes along which several devices divide a matrix of this role, the better first. It is nil for a
// small tensor, of which each device has a copy.
//
// A device gets some heads or slots, with all that they read and write. So only the stream passes between devices.
func (r Role) Split() []int {
	switch r {
	case QKVMatrix, KeyMatrix, GateMatrix, SkipMatrix:
		return []int{1, 0}
	case OutputMatrix, ValueMatrix, TokenTable, PositionTable, UnembeddingTable:
		return []int{0, 1}
	}
	return nil
}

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

// Bind puts a placeholder in each field, and maps it to the next of a program's inputs, for [Forward].Inputs.
// So two fields that held one tensor still get an input each.
func Bind(fields []Field, in *ops.Inputs) map[*Tensor]ops.Operand {
	bound := map[*Tensor]ops.Operand{}
	for _, field := range fields {
		input := in.Operand()
		*field.Tensor = &Tensor{shape: input.Shape()}
		bound[*field.Tensor] = input
	}
	return bound
}

// Fields lists the tensors of a norm.
func (n *Norm) Fields(width int) []Field { return n.fields("norm", width) }

// A Layout is all that a block's graph depends on, other than its tensors. It is comparable, so it can be part of
// an [ops.Program].
type Layout struct {
	Config
	Spec     AttentionSpec
	memories ops.List[memoryLayout]

	twinMixer, twinFFN bool
}

type memoryLayout struct {
	bare          Memory // with no tensors
	decoder, skip bool
}

// Layout returns the layout of a block in a model of the given config.
func (b Block) Layout(c Config) Layout {
	memories := make([]memoryLayout, len(b.Memories))
	for i, m := range b.Memories {
		bare := Memory{Kind: m.Kind, K: m.K, Unbiased: m.Unbiased, Splice: m.Splice, Standardised: m.Standardised}
		bare.Routing = m.Routing
		memories[i] = memoryLayout{bare, m.Decoder != nil, m.Skip != nil}
	}
	return Layout{c, b.AttentionSpec, ops.ListOf(memories...), b.Twin.Mixer != nil, b.Twin.FFN != nil}
}

// Bind returns a block of this layout, and a forward pass that knows its tensors. Those are the next of a program's
// inputs, in the order of [Block.Fields].
func (l Layout) Bind(in *ops.Inputs) (Block, *Forward) {
	b := l.block(l.Spec)
	for m := range l.memories.All() {
		if m.decoder {
			m.bare.Decoder = new(Tensor)
		}
		if m.skip {
			m.bare.Skip = new(Tensor)
		}
		b.Memories = append(b.Memories, m.bare)
	}
	if l.twinMixer {
		b.Twin.Mixer = new(b.Mixer)
	}
	if l.twinFFN {
		b.Twin.FFN = new(b.Memories[0].Store)
	}
	inputs := Bind(b.Fields(l.Config), in)
	return b, &Forward{Config: l.Config, Inputs: inputs, Visit: Unvisited}
}

// Unvisited is the Visit of a [Forward] that neither reads nor edits any site.
func Unvisited(_ SiteKind, h *graph.Node, _ int) *graph.Node { return h }
