package yat

import (
	"errors"
	"fmt"
	"slices"
)

// Diff returns the patch that makes edited from base. It holds edited's memories, and each row of a
// tensor that differs, so it is small after amplifying slots or heads. It copies no tensor that mostly differs.
func Diff(base, edited *Model) (Patch, error) {
	before, after := append(Bare(base).Parameters(), base.latentValues()...), append(Bare(edited).Parameters(), edited.latentValues()...)
	if !slices.EqualFunc(before, after, func(a, b Parameter) bool { return slices.Equal(a.Shape(), b.Shape()) }) || base.config != edited.config {
		return Patch{}, errors.New("the two models differ in shape or in their autoencoders, so no patch makes one from the other")
	}
	patch := NewPatch(base, nil, edited.Written())
	patch.Settings.NoStartToken = edited.lacksStart()
	for i, was := range before {
		if is := after[i].Tensor; !was.Equal(is) {
			if patch.Updates = append(patch.Updates, replacing(was, is)); was.Role == "" { // It means nothing without its autoencoder.
				patch.Base, patch.Untaught = base.weightsDigest(), ""
			}
		}
	}
	return patch, nil
}

// latentValues have no role.
func (m *Model) latentValues() (values []Parameter) {
	for layer, block := range m.weights.Blocks {
		for i, memory := range block.Memories {
			if memory.Replaces {
				values = append(values, Parameter{Name: fmt.Sprintf("layers.%d.memories.%d.values", layer, i), Tensor: memory.Values})
			}
		}
	}
	return values
}

func replacing(was Parameter, is *Tensor) Update {
	u := Update{Name: was.Name}
	var rows [][]float32
	for row := 0; len(is.Shape()) == 2 && row < is.Rows(); row++ {
		if !slices.Equal(was.Row(row), is.Row(row)) {
			u.Rows, rows = append(u.Rows, row), append(rows, is.Row(row))
		}
	}
	if len(rows) == 0 || 2*len(rows) > is.Rows() {
		return Update{Name: was.Name, Right: is}
	}
	u.Right = Matrix(rows...)
	return u
}
