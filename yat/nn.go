package yat

import "github.com/yatbox/yatbox/yat/nn"

// What it takes to run and edit a model is here, so that a program needs one import. Package nn documents it.

// Tensor is an immutable float32 array.
type Tensor = nn.Tensor

// Config is the shape of a transformer.
type Config = nn.Config

// Weights is all that a transformer has learned.
type Weights = nn.Weights

// Memory is slots, in their place in a layer.
type Memory = nn.Memory

// Kind is how a memory compares its input with its keys.
type Kind = nn.Kind

// Site is a place that a run can record or edit.
type Site = nn.Site

// SiteKind is a place that every layer has.
type SiteKind = nn.SiteKind

// Edit is a change to a site during one run.
type Edit = nn.Edit

// Row is a sequence, with its edits.
type Row = nn.Row

// Past is attention's keys and values at a row's first tokens.
type Past = nn.Past

// Experiment is rows to run, and what to read of them.
type Experiment = nn.Experiment

// Readout is what to read at one site, and how to reduce it.
type Readout = nn.Readout

// Span is some positions of a row.
type Span = nn.Span

// Source is where an edit copies from.
type Source = nn.Source

// Pass is rows to run, and sites to record.
type Pass = nn.Pass

// Recording is what a pass recorded.
type Recording = nn.Recording

// The kinds of FFN that can be trained; see [nn.Kind].
const (
	Yat    = nn.Yat
	ReLU   = nn.ReLU
	GELU   = nn.GELU
	SwiGLU = nn.SwiGLU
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

// Matrix returns the matrix with the given rows, of which there is at least one.
func Matrix(rows ...[]float32) *Tensor { return nn.Matrix(rows...) }

// Filled returns a tensor with one value everywhere.
func Filled(value float32, shape ...int) *Tensor { return nn.Filled(value, shape...) }
