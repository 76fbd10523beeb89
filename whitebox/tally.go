package whitebox

import (
	"math"
	"slices"
	"sort"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/yat"
)

// A tally is the running statistics of one slot.
type tally struct {
	contexts []Context // the strongest first
	// The largest activation isn't known ahead, so bins merge in pairs as it grows.
	counts   [256]int
	binWidth float32
}

func size(activation float32) float32 { return max(activation, -activation) }

// add takes in a window that starts at an offset of the corpus.
func (t *tally) add(model *yat.Model, window []int32, activations []float32, offset, top int) {
	at := 0
	for i, activation := range activations {
		if size(activation) > size(activations[at]) {
			at = i
		}
	}
	peak := size(activations[at])
	if peak == 0 || peak > math.MaxFloat32/2 || peak != peak {
		t.counts[0] += len(window)
		return
	}
	t.widenTo(peak)
	for _, activation := range activations {
		t.counts[int(size(activation)/t.binWidth)]++
	}
	place := sort.Search(len(t.contexts), func(i int) bool { return size(t.contexts[i].Peak()) < peak })
	if place == top {
		return
	}
	before, after := 12, 3
	if _, chars := model.Tokenizer().(*data.Chars); chars {
		before, after = 36, 8
	}
	from, to := max(at-before, 0), min(at+after+1, len(window))
	context := Context{model.Pieces(window[from:to]), slices.Clone(activations[from:to]), at - from, offset + at}
	t.contexts = slices.Insert(t.contexts, place, context)
	t.contexts = t.contexts[:min(len(t.contexts), top)]
}

func (t *tally) widenTo(peak float32) {
	for t.binWidth = max(t.binWidth, 0x1p-40); peak >= t.binWidth*float32(len(t.counts)); t.binWidth *= 2 {
		merged := mergeBins(t.counts[:], 2)
		clear(t.counts[copy(t.counts[:], merged):])
	}
}

func mergeBins(counts []int, by int) []int {
	merged := make([]int, (len(counts)+by-1)/by)
	for bin, count := range counts {
		merged[bin/by] += count
	}
	return merged
}

func (t *tally) card(slot Slot, tokens int, lossRise float64) Card {
	card := Card{Slot: slot, Contexts: t.contexts, LossRise: lossRise, Histogram: []int{tokens}}
	if len(t.contexts) == 0 {
		card.Contexts = []Context{}
		return card
	}
	const merge = 8
	last := int(size(t.contexts[0].Peak()) / t.binWidth)
	first := max((last+5)/10, 1)
	for _, count := range t.counts[first:] {
		card.FiringRate += float64(count) / float64(tokens)
	}
	card.Threshold = float64(first) * float64(t.binWidth)
	card.Histogram, card.BinWidth = mergeBins(t.counts[:last+1], merge), merge*float64(t.binWidth)
	return card
}
