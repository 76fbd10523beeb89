package whitebox

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A RebuildRequest names an FFN, and the token at which to rebuild its output.
type RebuildRequest struct {
	Query
	Layer int `json:"layer"`
}

// Rebuilt is an FFN's output, summed slot by slot with the longest write first.
type Rebuilt struct {
	Slots []int `json:"slots"`
	// Errors[i] is the length of what is missing after Slots[i], as a share of the output's.
	Errors []float64 `json:"errors"`
}

func (r *Rebuilt) String() string {
	some := min(100, len(r.Slots))
	return fmt.Sprintf("relative error %.2f with %d slots, and %.0e with all %d", r.Errors[some-1], some, r.Errors[len(r.Errors)-1], len(r.Slots))
}

// Rebuild adds up an FFN's bias and its slots' values, each times its activation, on
// the host, and compares the running sum with the output of the compiled model.
func Rebuild(ctx context.Context, model *yat.Model, r RebuildRequest) (*Rebuilt, error) {
	row, _, err := r.row(model)
	if err != nil {
		return nil, err
	}
	fired, written := yat.Slots.At(r.Layer), yat.FFNOutput.At(r.Layer)
	recording, err := model.Run(ctx, yat.Pass{Rows: []yat.Row{row}, Record: []yat.Site{fired, written}})
	if err != nil {
		return nil, err
	}
	activations, output := recording.Last(fired).Row(0), recording.Last(written).Row(0)
	rebuilt, missing, out := &Rebuilt{}, slices.Clone(output), readoutOf(model)
	lengths := make([]float64, len(activations))
	for first, memory := range out.Blocks[r.Layer].Reading(yat.FFNInput) {
		for i := range memory.Slots() {
			rebuilt.Slots, lengths[first+i] = append(rebuilt.Slots, first+i), float64(size(activations[first+i]))*vec.Norm(memory.Values.Row(i))
		}
		if memory.Bias != nil {
			vec.AddScaled(missing, -1, memory.Bias.Values())
		}
	}
	slices.SortStableFunc(rebuilt.Slots, func(u, v int) int { return cmp.Compare(lengths[v], lengths[u]) })
	for _, slot := range rebuilt.Slots {
		memory, index := out.slot(r.Layer, slot)
		vec.AddScaled(missing, -float64(activations[slot]), memory.Values.Row(index))
		rebuilt.Errors = append(rebuilt.Errors, vec.Norm(missing)/cmp.Or(vec.Norm(output), 1))
	}
	return rebuilt, nil
}
