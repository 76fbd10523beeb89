package hf

import (
	"slices"

	"github.com/yatbox/yatbox/yat/nn"
)

// An Origin is a model as it was opened. An export compares the edited model with it.
type Origin struct {
	weights *nn.Weights
	// gguf has its files, if it came from those.
	gguf []*ggufFile
	// base is how PEFT can open it, if it came from a folder and had no adapter.
	base *adapterBase
}

type adapterBase struct{ name, revision, modelType string }

// intact returns an error if a file that an export reads has changed since it was opened.
func (m Model) intact() error {
	tensors := nn.Tensors(m.Weights.Fields(0))
	if m.Origin != nil {
		tensors = append(tensors, nn.Tensors(m.Origin.weights.Fields(0))...)
	}
	return nn.Intact(tensors...)
}

// A change is one tensor of an export, in two models.
type change struct{ before, after *sink }

// changes lists the tensors that differ between two models of one shape. Only the first may be tied while the other
// is not.
func (f family) changes(before, after *nn.Weights, present checkpoint) (all []change) {
	before = before.Clone()
	before.Config.Tied = after.Config.Tied
	old := f.sinks(before, present)
	for i, s := range f.sinks(after, present) {
		if !slices.EqualFunc(old[i].shares, s.shares, share.equal) {
			all = append(all, change{old[i], s})
		}
	}
	return all
}

func (s share) equal(other share) bool {
	if s.tensor == other.tensor {
		return true
	}
	for i := range s.rows {
		if !slices.Equal(s.row(i), other.row(i)) {
			return false
		}
	}
	return true
}
