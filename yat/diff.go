package yat

import (
	"errors"
	"fmt"
	"slices"
)

// Diff returns the patch that turns base into edited. The patch holds edited's memories and only the rows
// that differ, so it is small after amplifying slots or heads. A tensor that mostly differs is shared, not copied.
func Diff(base, edited *Model) (Patch, error) {
	before := append(Bare(base).Parameters(), base.latentValues()...)
	after := append(Bare(edited).Parameters(), edited.latentValues()...)
	sameShape := func(a, b Parameter) bool { return slices.Equal(a.Shape(), b.Shape()) }
	if !slices.EqualFunc(before, after, sameShape) || base.config != edited.config {
		return Patch{}, errors.New("the two models differ in shape or in their autoencoders, " +
			"so no patch makes one from the other")
	}
	patch := NewPatch(base, nil, edited.Written())
	patch.Settings.NoStartToken = edited.lacksStart()
	for i, was := range before {
		is := after[i].Tensor
		if was.Equal(is) {
			continue
		}
		patch.Updates = append(patch.Updates, replacing(was, is))
		if was.Role == "" { // These are an autoencoder's values, so the base must have that autoencoder.
			patch.Base = base.weightsDigest()
			patch.Untaught = ""
		}
	}
	return patch, nil
}

// latentValues returns the values of the model's autoencoders, as parameters with an empty role.
func (m *Model) latentValues() (values []Parameter) {
	for layer, block := range m.weights.Blocks {
		for i, memory := range block.Memories {
			if memory.Replaces {
				name := fmt.Sprintf("layers.%d.memories.%d.values", layer, i)
				values = append(values, Parameter{Name: name, Tensor: memory.Values})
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
			u.Rows = append(u.Rows, row)
			rows = append(rows, is.Row(row))
		}
	}
	if len(rows) == 0 || 2*len(rows) > is.Rows() {
		return Update{Name: was.Name, Right: is}
	}
	u.Right = Matrix(rows...)
	return u
}
