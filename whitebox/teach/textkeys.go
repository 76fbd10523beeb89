package teach

import (
	"context"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/teach/internal/prompts"
	"github.com/yatbox/yatbox/yat"
)

// A text slot's reach is a squared distance, relative to its key's squared length. On most models two runs of one
// text lie about 10⁻¹² apart, and texts that differ 120 tokens back lie 10⁻⁶ or more apart. Some models, such as
// Pythia, magnify rounding far more, and need a longer reach.
const leastReach, mostReach = 1e-8, 1e-4

// readStates runs the texts, and gives each slot the last layer's states before its target. It also sets the reach.
func (p *textPlan) readStates(ctx context.Context, model *yat.Model) error {
	keySite, middleSite := yat.FFNInput.At(model.LastLayer()), yat.Middle.At(model.LastLayer())
	sites := []yat.Site{keySite, middleSite, model.Output()}
	p.reach = leastReach
	slots := p.slotOf
	longest := 0
	for batch := range prompts.Batches(p.pairs) {
		recording, err := prompts.Record(ctx, model, batch, sites)
		if err != nil {
			return err
		}
		length := 0
		for i, pair := range batch {
			length = max(length, len(pair.Prompt)+len(pair.Answer))
			for position := range pair.Answer {
				slot := &p.slots[slots[position]]
				slot.key = slices.Clone(recording[keySite][i].Row(position))
				slot.middle = slices.Clone(recording[middleSite][i].Row(position))
				slot.output = slices.Clone(recording[model.Output()][i].Row(position))
			}
			slots = slots[len(pair.Answer):]
		}
		if length > longest { // Rounding grows with a row's length, so shorter batches need not be measured.
			longest = length
			reach, err := reachFor(ctx, model, batch, sites, recording[keySite])
			if err != nil {
				return err
			}
			p.reach = max(p.reach, reach)
		}
	}
	return nil
}

// reachFor returns a reach well beyond the distance that rounding moves some recorded keys, so that a slot still
// fires in another batch or on another backend. It measures that by rounding the embeddings differently.
// The keys are those of the first site. The others are recorded again only so that no new program is compiled.
func reachFor(
	ctx context.Context, model *yat.Model, pairs []prompts.Pair, sites []yat.Site, keys []*yat.Tensor,
) (float64, error) {
	const margin, rounding = 1000, 0x1p-21
	nudge := yat.Edit{Site: yat.Input.At(0), Position: yat.Everywhere}
	for d := range model.Config().Width {
		nudge.Scale = append(nudge.Scale, 1+rounding*float32(d%2))
	}
	recording, err := prompts.Record(ctx, model, pairs, sites, nudge)
	if err != nil {
		return 0, err
	}
	reach := leastReach
	for i, nudged := range recording[sites[0]] {
		for position, key := range keys[i].AllRows() {
			moved := vec.Minus(key, nudged.Row(position))
			reach = max(reach, margin*vec.Dot(moved, moved)/vec.Dot(key, key))
		}
	}
	return min(reach, mostReach), nil
}

// thresholdsOf turns a reach into a squared distance for each key. None goes more than halfway to another key.
func thresholdsOf(keys [][]float32, reach float64) []float32 {
	thresholds := make([]float32, len(keys))
	for i, key := range keys {
		square := vec.Dot(key, key)
		// This is the squared diameter of the slot's ball, which must hold no other key.
		diameter := float32(4 * reach * square)
		for j := 0; reach > leastReach && j < len(keys); j++ {
			if j != i {
				diameter = squaredDistanceUpTo(diameter, key, keys[j])
			}
		}
		thresholds[i] = max(diameter/4, float32(leastReach*square))
	}
	return thresholds
}

// squaredDistanceUpTo stops at a limit, which most pairs of keys pass within their first few entries.
func squaredDistanceUpTo(limit float32, a, b []float32) (distance float32) {
	for d := 0; d < len(a) && distance < limit; d++ {
		distance += (a[d] - b[d]) * (a[d] - b[d])
	}
	return min(distance, limit)
}
