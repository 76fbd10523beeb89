package yat

import (
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

// WithoutDirections returns the model with the span of some directions projected out of its embeddings and of all that
// writes to the stream, so that the stream never has a part along them. Their lengths do not matter.
//
// The projection goes into the matrices, which then are in float32, and a tied embedding is untied. Where a norm
// follows attention or the FFN, no matrix can hold it, so each gets two slots for each direction, which subtract it.
func (m *Model) WithoutDirections(directions ...[]float32) (*Model, error) {
	basis, err := orthonormal(directions, m.config.Width)
	if err != nil {
		return nil, err
	}
	// A server is asked for the same directions again and again, and those requests should share one copy.
	if last, ok := m.Memo().Load(removalKey{}); ok && last.(removal).basis.Equal(basis) {
		return m.reshaped(last.(removal).weights), nil
	}
	weights, err := projected(m.weights, basis)
	if err != nil {
		return nil, err
	}
	m.Memo().Store(removalKey{}, removal{basis, weights})
	return m.reshaped(weights), nil
}

type removalKey struct{}

type removal struct {
	basis   *Tensor
	weights *Weights
}

// reshaped returns the model with edited weights whose config may differ from its own.
func (m *Model) reshaped(weights *Weights) *Model {
	edited := m.holding(weights)
	edited.config = weights.Config
	edited.attachments = m.attachmentsFor(weights)
	return edited
}

// orthonormal returns a basis of the directions' span, in rows.
func orthonormal(directions [][]float32, width int) (*Tensor, error) {
	const dependent = 1e-4 // of a direction's length, at or under which the rest is rounding
	var basis [][]float32
	for _, direction := range directions {
		if len(direction) != width {
			return nil, fmt.Errorf("a direction to remove has %d numbers, and the model's stream has %d",
				len(direction), width)
		}
		if !Matrix(direction).Finite() || vec.Norm(direction) == 0 {
			return nil, fmt.Errorf("a direction to remove needs %d finite numbers, not all zero", width)
		}
		rest := unit(direction)
		vec.ProjectOut(rest, basis)
		if vec.Norm(rest) > dependent {
			vec.ProjectOut(rest, basis) // This removes what rounding left.
			basis = append(basis, unit(rest))
		}
	}
	if len(basis) == 0 || len(basis) == width {
		return nil, fmt.Errorf("the directions span %d of the stream's %d dimensions; remove from 1 to %d",
			len(basis), width, width-1)
	}
	return Matrix(basis...), nil
}

// unit divides in float64, since the reciprocal of a tiny length overflows float32.
func unit(x []float32) []float32 {
	length, scaled := vec.Norm(x), make([]float32, len(x))
	for i := range x {
		scaled[i] = float32(float64(x[i]) / length)
	}
	return scaled
}

func projected(original *Weights, basis *Tensor) (*Weights, error) {
	w := original.Clone()
	w.Config.Tied = false
	writers := []**Tensor{&w.Tokens, &w.Positions}
	for i := range w.Blocks {
		block := &w.Blocks[i]
		unprojected := 0 // how many of the first memories need no change
		if w.Config.OutputNorms {
			block.Memories = slices.Insert(block.Memories, 1,
				projector(basis, AttentionOutput), projector(basis, FFNOutput))
			unprojected = 3
		} else {
			writers = append(writers, &block.Mix.Weight, &block.Mix.Bias)
		}
		for j := unprojected; j < len(block.Memories); j++ {
			own := &block.Memories[j]
			writers = append(writers, &own.Values, &own.Bias, &own.Decoder, &own.Skip)
		}
	}
	writers = slices.DeleteFunc(writers, func(t **Tensor) bool { return *t == nil })
	size := 0
	for _, t := range writers {
		size += 4 * (*t).Size()
	}
	if err := memory.Check("a float32 copy of the matrices that write to the stream", size); err != nil {
		return nil, fmt.Errorf("%w; remove the direction from a smaller model", err)
	}
	directions := basis.AllRows()
	for _, t := range writers {
		*t = (*t).Edited(func(values []float32) {
			for row := range slices.Chunk(values, w.Config.Width) {
				vec.ProjectOut(row, directions)
			}
		})
	}
	return w, nil
}

// projector returns slots that take a basis out of a site, as max(s, 0) − max(−s, 0) = s.
func projector(basis *Tensor, site nn.SiteKind) Memory {
	opposite := nn.NewTensor(vec.Scaled(basis.Values(), -1), basis.Shape()...)
	keys := nn.Stacked(basis, opposite).Transposed()
	return Memory{
		Store:  nn.Store{Kind: nn.ReLU, Unbiased: true, Keys: keys, Values: nn.Stacked(opposite, basis)},
		Splice: nn.Splice{Reads: site, Writes: site},
	}
}

// isProjector reports whether a memory is one of those.
func isProjector(memory Memory) bool { return memory.Reads == memory.Writes && !memory.Replaces }
