package engine

import (
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/yat/nn"
)

// checkMemory refuses a model, or unreduced readouts, that can't be held.
func (x *execution) checkMemory() error {
	const surelyFits = 256 << 20
	longest := len(slices.MaxFunc(x.Rows, func(a, b nn.Row) int { return len(a.Tokens) - len(b.Tokens) }).Tokens)
	bytes := 0
	for _, r := range x.readers {
		if r.Reduce == nil {
			bytes += 4 * r.count * x.WidthOf(r.Readout, longest)
		}
	}
	if err := x.checkCard(bytes); err != nil || bytes <= surelyFits {
		return err
	}
	if err := memory.Check("what the experiment reads", bytes); err != nil {
		return fmt.Errorf("%w; %s", err, readLess)
	}
	return nil
}

const readLess = "reduce it, or read fewer rows, positions or sites"

// checkCard refuses, before any weight is sent, a model that does not fit on a GPU with so many bytes of results.
func (m Model) checkCard(results int) error {
	room := m.Device.MemoryBytes
	if room == 0 {
		return nil
	}
	gibibytes := func(bytes int) float64 { return float64(bytes) / (1 << 30) }
	weights := m.bytesOnEach()
	switch {
	case weights > room:
		return fmt.Errorf("the model needs %.1f GiB, and the GPU has %.1f GiB; "+
			"use more GPUs, a quantized GGUF file, a smaller model, or --backend go",
			gibibytes(weights), gibibytes(room))
	case weights+results > room:
		return fmt.Errorf("what the experiment reads needs %.1f GiB, and the GPU has %.1f GiB beside the model; %s",
			gibibytes(results), gibibytes(room-weights), readLess)
	}
	return nil
}

// bytesOnEach is about how much of the weights each device holds.
func (m Model) bytesOnEach() int { return weightBytes(m.Weights) / m.Device.Count() }

func weightBytes(w *nn.Weights) (bytes int) {
	for _, t := range nn.Tensors(w.Fields(0)) {
		bytes += t.Bytes()
	}
	return bytes
}

// CacheRoom is the most bytes that the state of a decoder's sequences should take. On a GPU that is under half of what
// the weights leave, since a cache is held twice while it grows.
func (m Model) CacheRoom() int {
	if m.Device.MemoryBytes == 0 {
		return m.Device.CacheBytes
	}
	return (m.Device.MemoryBytes - m.bytesOnEach()) / 3
}
