package yat

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
)

// Diff returns the patch that makes edited from base, to rounding. It holds
// edited's memories and every row of a matrix that differs, so it is small when
// few rows do, as after amplifying slots or heads.
func Diff(base, edited *Model) (Patch, error) {
	before, beforeErr := base.without(added)
	after, afterErr := edited.without(added)
	if err := cmp.Or(beforeErr, afterErr); err != nil {
		return Patch{}, err
	}
	updates, err := updatesBetween(before.Parameters(), after.Parameters())
	if err != nil {
		return Patch{}, err
	}
	latents, err := updatesBetween(base.latentValues(), edited.latentValues())
	if err != nil {
		return Patch{}, err
	}
	patch, err := NewPatch(base, append(updates, latents...), edited.Written())
	if len(latents) > 0 { // Such a patch means nothing without its autoencoders.
		patch.Base, patch.Untaught = base.Fingerprint(), ""
	}
	return patch, err
}

func (m *Model) latentValues() (values []Parameter) {
	for layer, block := range m.Weights().Blocks {
		for i, memory := range block.Memories {
			if memory.Autoencoder() {
				values = append(values, Parameter{Name: fmt.Sprintf("layers.%d.memories.%d.values", layer, i), Tensor: memory.Values})
			}
		}
	}
	return values
}

var errUnlike = errors.New("the two models differ in shape or in their autoencoders, so no patch makes one from the other")

func updatesBetween(before, after []Parameter) (updates []Update, err error) {
	if len(before) != len(after) {
		return nil, errUnlike
	}
	for i, was := range before {
		switch is := after[i]; {
		case !slices.Equal(was.Shape(), is.Shape()):
			return nil, errUnlike
		case was.Tensor == is.Tensor || slices.Equal(was.Values(), is.Values()):
		case len(was.Shape()) != 2:
			return nil, fmt.Errorf("%s differs, and a patch changes only matrices; save the whole model", was.Name)
		default:
			updates = append(updates, rowUpdate(was, is.Tensor))
		}
	}
	return updates, nil
}

func rowUpdate(was Parameter, is *Tensor) Update {
	var picks, changes [][]float32
	for row := range is.Rows() {
		if !slices.Equal(was.Row(row), is.Row(row)) {
			pick := make([]float32, is.Rows())
			pick[row] = 1
			picks, changes = append(picks, pick), append(changes, vec.Minus(is.Row(row), was.Row(row)))
		}
	}
	return Update{Name: was.Name, Left: Matrix(picks...), Right: Matrix(changes...)}
}
