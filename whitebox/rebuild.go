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
	return fmt.Sprintf("relative error %.2f with %d slots, and %.0e with all %d",
		r.Errors[some-1], some, r.Errors[len(r.Errors)-1], len(r.Slots))
}

// Rebuild adds up an FFN's bias and its slots' values, each times its activation, on
// the host, and compares the running sum with the output of the compiled model.
func Rebuild(ctx context.Context, model *yat.Model, r RebuildRequest) (*Rebuilt, error) {
	run, err := r.run(ctx, model, yat.FFNOutput.At(r.Layer))
	if err != nil {
		return nil, err
	}
	output := run.at(yat.FFNOutput.At(r.Layer))
	writes, biases := run.written(r.Layer, model.Weights().Blocks[r.Layer])
	longestFirst := func(a, b slotWrite) int { return cmp.Compare(vec.Norm(b.vector), vec.Norm(a.vector)) }
	slices.SortStableFunc(writes, longestFirst)
	missing := vec.Minus(output, biases)
	rebuilt := &Rebuilt{}
	for _, write := range writes {
		vec.AddScaled(missing, -1, write.vector)
		rebuilt.Slots = append(rebuilt.Slots, write.slot)
		rebuilt.Errors = append(rebuilt.Errors, vec.Norm(missing)/cmp.Or(vec.Norm(output), 1))
	}
	return rebuilt, nil
}
