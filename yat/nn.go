package yat

import "github.com/yatbox/yatbox/yat/nn"

// These are package [nn]'s, which documents them. They are here so that a program needs one import.
type (
	Tensor      = nn.Tensor      // an immutable float32 array
	Config      = nn.Config      // the shape of a transformer
	Weights     = nn.Weights     // all that it has learned
	Block       = nn.Block       // the weights of one layer
	Norm        = nn.Norm        // a LayerNorm or an RMSNorm
	Linear      = nn.Linear      // a matrix and a bias
	Memory      = nn.Memory      // slots, in their place in a layer
	Kind        = nn.Kind        // how a memory compares its input with its keys
	Site        = nn.Site        // a place that a run can record or edit
	SiteKind    = nn.SiteKind    // such a place, in any layer
	Edit        = nn.Edit        // a change to a site during one run
	Row         = nn.Row         // a sequence, with its edits
	Past        = nn.Past        // attention's keys and values at a row's first tokens
	Pass        = nn.Pass        // rows to run, and sites to record
	Recording   = nn.Recording   // what a pass recorded
	Backward    = nn.Backward    // a pass, and a metric to differentiate
	Place       = nn.Place       // a position in a row
	Derivatives = nn.Derivatives // sites, and the metric's gradient at each
)

// The kinds of memory; see [nn.Kind].
const (
	Yat       = nn.Yat
	ReLU      = nn.ReLU
	GELU      = nn.GELU
	ExactGELU = nn.ExactGELU
	SwiGLU    = nn.SwiGLU
	Sparse    = nn.Sparse
	JumpReLU  = nn.JumpReLU
	Nearest   = nn.Nearest
	Local     = nn.Local
)

// The sites of a layer, in the order in which they are computed; see [nn.SiteKind].
const (
	Input           = nn.Input
	Queries         = nn.Queries
	Keys            = nn.Keys
	Values          = nn.Values
	Pattern         = nn.Pattern
	Heads           = nn.Heads
	AttentionOutput = nn.AttentionOutput
	Middle          = nn.Middle
	FFNInput        = nn.FFNInput
	Preactivation   = nn.Preactivation
	Slots           = nn.Slots
	FFNOutput       = nn.FFNOutput
	Residual        = nn.Residual
)

// Everywhere is the Position of an [Edit] that applies to a whole row.
const Everywhere = nn.Everywhere

// MaxSlots is the most slots in one memory.
const MaxSlots = nn.MaxSlots

// FFNKinds lists the kinds that a transformer can be trained with.
func FFNKinds() []Kind { return nn.FFNKinds() }

// NewTensor takes ownership of values. It panics if they don't fill the shape.
func NewTensor(values []float32, shape ...int) *Tensor { return nn.NewTensor(values, shape...) }

// Matrix returns the matrix with the given rows, of which there is at least one.
func Matrix(rows ...[]float32) *Tensor { return nn.Matrix(rows...) }

// Filled returns a tensor with one value everywhere.
func Filled(value float32, shape ...int) *Tensor { return nn.Filled(value, shape...) }

// Unsoftplus returns the scalar whose softplus is the given positive value.
func Unsoftplus(positive float64) *Tensor { return nn.Unsoftplus(positive) }
