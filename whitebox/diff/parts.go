package diff

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// FromRest is the source of a part that is no one slot, head or embedding.
const FromRest whitebox.Source = "rest"

// A Part is how much of a gap comes from the change in one slot or head, by any path, or from the change in many.
type Part struct {
	whitebox.Part
	// Words are what a slot writes at the explained tokens, beyond what it wrote there in the base.
	Words lens.Words `json:"words,omitempty"`
}

// A Layer is how much of a gap comes from one layer.
type Layer struct {
	Layer int     `json:"layer"`
	Heads float64 `json:"heads"`
	Slots float64 `json:"slots"`
}

// list fills in the parts: so many slots, a third as many heads, and then the totals of all else.
func (d *Difference) list(s *split, largest int) {
	c := d.tuned.Config()
	var heads []Part
	for layer := range c.Layers {
		ofHeads, ofSlots := s.shares[nn.HeadShares.At(layer)], s.shares[nn.SlotShares.At(layer)]
		d.Layers = append(d.Layers, Layer{layer, vec.Sum(ofHeads), vec.Sum(ofSlots)})
		heads = append(heads, partsOf(whitebox.FromHead, layer, ofHeads)...)
		d.ranked = append(d.ranked, partsOf(whitebox.FromSlot, layer, ofSlots)...)
	}
	leading := func(parts []Part, count int) (leaders []Part, others float64) {
		sign := math.Copysign(1, d.Gap)
		slices.SortStableFunc(parts, func(a, b Part) int { return cmp.Compare(sign*b.Value, sign*a.Value) })
		count = min(count, len(parts))
		return slices.Clone(parts[:count]), total(parts[count:])
	}
	slots, otherSlots := leading(d.ranked, largest)
	heads, otherHeads := leading(heads, (largest+2)/3)
	for i, p := range slots {
		slots[i].Name = fmt.Sprintf("ffn%d.slot%d", p.Layer, p.Index)
		slots[i].Expert = c.ExpertOf(p.Index)
	}
	for i, p := range heads {
		heads[i].Name = fmt.Sprintf("attn%d.head%d", p.Layer, p.Index)
	}
	d.Parts = slices.Concat(slots, heads, []Part{
		{Name: "other slots", Value: otherSlots, Source: FromRest},
		{Name: "other heads", Value: otherHeads, Source: FromRest},
		{Name: "embeddings", Value: s.embeddings, Source: whitebox.FromEmbedding},
		{Name: "unembedding, norms and biases", Value: s.other, Source: FromRest},
	})
	d.Sum = total(d.Parts)
	d.Points = s.points
}

func partsOf(source whitebox.Source, layer int, values []float32) []Part {
	parts := make([]Part, len(values))
	for i, value := range values {
		parts[i] = Part{Value: float64(value), Source: source, Layer: layer, Index: i}
	}
	return parts
}

func total(parts []Part) (sum float64) {
	for _, p := range parts {
		sum += p.Value
	}
	return sum
}

// read puts the listed slots into words. It uses the base's lens, which all of the base's fine-tunes then share.
func (d *Difference) read(ctx context.Context, reader lens.Lens, b behaviour) error {
	const mostWords = 3
	slots := d.Parts[:slices.IndexFunc(d.Parts, func(p Part) bool { return p.Source != whitebox.FromSlot })]
	if len(slots) == 0 {
		return nil
	}
	after, err := meanWrites(ctx, d.tuned, b, slots)
	if err != nil {
		return err
	}
	before, err := meanWrites(ctx, d.base, b, slots)
	if err != nil {
		return err
	}
	var changes []lens.Vector
	for i, p := range slots {
		changes = append(changes, lens.AddedAfter(p.Layer, yat.Matrix(vec.Minus(after[i], before[i])))...)
	}
	written, err := reader.Writes(ctx, d.base, changes, 1, mostWords)
	for i := range written {
		slots[i].Words = written[i].Words
	}
	return err
}

// meanWrites returns what each of some slots adds to the stream, on average over a behaviour's places. That is zero for
// a slot that the model lacks.
func meanWrites(ctx context.Context, model *yat.Model, b behaviour, slots []Part) (writes [][]float32, err error) {
	e, places := yat.Experiment{Rows: b.rows()}, b.logOdds(model, 1).At
	readoutOf := map[int]int{}
	for _, p := range slots {
		if _, known := readoutOf[p.Layer]; !known {
			readoutOf[p.Layer] = len(e.Readouts)
			e.Readouts = append(e.Readouts, yat.Readout{Site: yat.Slots.At(p.Layer), At: places, Reduce: nn.Mean()})
		}
	}
	means, err := model.Measure(ctx, e)
	if err != nil {
		return nil, err
	}
	blocks := model.Weights().Blocks
	for _, p := range slots {
		write := make([]float32, model.Config().Width)
		if activations := means[readoutOf[p.Layer]].Values(); p.Index < len(activations) {
			vec.AddScaled(write, float64(activations[p.Index]), blocks[p.Layer].Direction(p.Index))
		}
		writes = append(writes, write)
	}
	return writes, nil
}
