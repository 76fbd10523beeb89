package diff

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Reversion is what comes of putting so many of the leading slots back as the base has them.
type Reversion struct {
	Size int `json:"size"`
	// Share is how much of the gap that undoes, and Control is the same for as many of the changed slots, at random.
	Share   float64 `json:"share"`
	Control float64 `json:"control"`
}

// slotsOf lists the slots of the layers in which a blend's two models differ.
func slotsOf(blend *yat.Blend) (slots []Part) {
	for _, site := range blend.Shares {
		for index := 0; site.Kind == nn.SlotShares && index < blend.Units(site); index++ {
			slots = append(slots, Part{Layer: site.Layer, Index: index})
		}
	}
	return slots
}

func checkReversible(count, changed int) error {
	if changed == 0 {
		return errors.New("the two models have the same slots, so none can be put back")
	}
	return bounds.Check("the number of slots to put back", count, 1, changed)
}

// byLayer groups slots' indices.
func byLayer(slots []Part) map[int][]int {
	layers := map[int][]int{}
	for _, p := range slots {
		layers[p.Layer] = append(layers[p.Layer], p.Index)
	}
	return layers
}

// check runs the tuned model with slots put back. Where the models do not differ in a behaviour, it measures nothing.
func (d *Difference) check(ctx context.Context, blend *yat.Blend, b behaviour, r Request) ([]Reversion, error) {
	sizes := slices.DeleteFunc([]int{3, 30, 300, 3000}, func(size int) bool {
		return size > len(d.ranked)/2 || size < len(d.ranked)/2000
	})
	if r.Revert > 0 && !slices.Contains(sizes, r.Revert) {
		sizes = slices.Sorted(slices.Values(append(sizes, r.Revert)))
	}
	if len(sizes) == 0 || max(b.gap(), -b.gap()) < noGap {
		return nil, nil
	}
	random, rng := slotsOf(blend), rand.New(rand.NewPCG(r.Seed, 0))
	rng.Shuffle(len(random), func(i, j int) { random[i], random[j] = random[j], random[i] })
	e := yat.Experiment{Readouts: []yat.Readout{b.logOdds(d.tuned, 2*len(sizes))}}
	for _, size := range sizes {
		e.Rows = slices.Concat(e.Rows, b.reverting(d.ranked[:size]), b.reverting(random[:size]))
	}
	results, err := blend.Measure(ctx, e)
	if err != nil {
		return nil, err
	}
	trials := slices.Collect(slices.Chunk(results[0].Values(), len(b.places())))
	undone := func(trial int) float64 { return (b.inTuned() - vec.Mean(trials[trial])) / b.gap() }
	var reverted []Reversion
	for i, size := range sizes {
		reverted = append(reverted, Reversion{size, undone(2 * i), undone(2*i + 1)})
	}
	return reverted, nil
}

// reverting returns the behaviour's rows for a blend, in which some slots are the base's.
func (b behaviour) reverting(slots []Part) []yat.Row {
	var edits []yat.Edit
	for layer, indices := range byLayer(slots) {
		site := nn.SlotShares.At(layer)
		edits = append(edits, yat.Edit{Site: site, Position: yat.Everywhere, Only: indices, Scale: []float32{0}})
	}
	rows := b.rows()
	for i := range rows {
		rows[i].Edits = edits
	}
	return rows
}

// Revert returns the tuned model's patch that puts back the keys, gates and values of so many of the leading slots.
func (d *Difference) Revert(count int) (yat.Patch, error) {
	if err := checkReversible(count, len(d.ranked)); err != nil {
		return yat.Patch{}, err
	}
	c, layers := d.tuned.Config(), byLayer(d.ranked[:count])
	tuned, base := d.tuned.Weights(), d.base.Weights()
	var updates []yat.Update
	for _, layer := range slices.Sorted(maps.Keys(layers)) {
		slots := layers[layer]
		if added := slices.Max(slots); added >= c.Slots {
			return yat.Patch{}, fmt.Errorf("slot %d of layer %d is a memory that the base lacks; remove it with forget",
				added, layer)
		}
		before := base.Blocks[layer].Memories[0].SlotFields(c)
		for i, field := range tuned.Blocks[layer].Memories[0].SlotFields(c) {
			update := restoring(*field.Tensor, *before[i].Tensor, field.Role, slots)
			update.Name = fmt.Sprintf("layers.%d.memories.0.%s", layer, field.Local)
			updates = append(updates, update)
		}
	}
	return yat.NewPatch(d.tuned, updates, d.tuned.Written()), nil
}

// restoring returns the update that gives some slots their earlier part of a tensor.
func restoring(now, before *yat.Tensor, role nn.Role, slots []int) yat.Update {
	var lines [][]float32
	switch role {
	case nn.Bias:
		return yat.Update{Right: now.Edited(func(biases []float32) {
			for _, slot := range slots {
				biases[slot] = before.Values()[slot]
			}
		})}
	case nn.ValueMatrix:
		for _, slot := range slots {
			lines = append(lines, before.Row(slot))
		}
		return yat.Update{Rows: slots, Right: yat.Matrix(lines...)}
	}
	columns := yat.Filled(0, len(slots), now.Shape()[1])
	for i, slot := range slots {
		lines = append(lines, vec.Minus(before.Column(slot), now.Column(slot)))
		columns.Row(i)[slot] = 1
	}
	return yat.Update{Left: yat.Matrix(lines...), Right: columns}
}
