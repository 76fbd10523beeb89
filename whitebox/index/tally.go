package index

import (
	"math"
	"slices"
	"sort"

	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
)

// A tally is the running statistics of one slot. Its fields are exported to be saved.
type tally struct {
	Positive, Negative []excerpt // the strongest first
	// Counts holds the tokens by size of activation, but for bin 0, which is the rest.
	// The largest activation isn't known ahead, so bins merge in pairs as it grows.
	Counts   [256]uint32
	BinWidth float32
	Effect   Effect
}

// An excerpt is a [Context] before its tokens are spelt.
type excerpt struct {
	Tokens       []int32
	Activations  []float32
	At, Position int
}

func (e excerpt) size() float32 { return vec.Abs(e.Activations[e.At]) }

// A keeping says how many excerpts to keep, and how many tokens around their peak.
type keeping struct{ Top, Before, After int }

// add takes in a window that starts at an offset of the corpus.
func (t *tally) add(window []int32, activations []float32, offset int, gated bool, keep keeping) {
	high, low := 0, 0
	for i, activation := range activations {
		switch {
		case !(vec.Abs(activation) < math.MaxFloat32/2):
			return
		case activation > activations[high]:
			high = i
		case activation < activations[low]:
			low = i
		}
	}
	peak := activations[high]
	if gated {
		peak = max(peak, -activations[low])
	}
	if peak <= 0 {
		return
	}
	t.widenTo(peak)
	perBin := 1 / t.BinWidth // exact, as the width is a power of two
	for _, activation := range activations {
		if gated || activation > 0 { // An ungated slot's dip below zero is no firing.
			t.Counts[uint8(vec.Abs(activation)*perBin)]++
		}
	}
	if activations[high] > 0 {
		t.Positive = keep.offer(t.Positive, window, activations, high, offset)
	}
	if activations[low] < 0 && gated {
		t.Negative = keep.offer(t.Negative, window, activations, low, offset)
	}
}

func strongest(excerpts []excerpt) float32 {
	if len(excerpts) == 0 {
		return 0
	}
	return excerpts[0].size()
}

func (k keeping) offer(kept []excerpt, window []int32, activations []float32, at, offset int) []excerpt {
	if len(kept) == k.Top && kept[k.Top-1].size() >= vec.Abs(activations[at]) {
		return kept
	}
	place := sort.Search(len(kept), func(i int) bool { return kept[i].size() < vec.Abs(activations[at]) })
	from, to := max(at-k.Before, 0), min(at+k.After+1, len(window))
	return slices.Insert(kept[:min(len(kept), k.Top-1)],
		place, excerpt{slices.Clone(window[from:to]), slices.Clone(activations[from:to]), at - from, offset + at})
}

func (t *tally) widenTo(peak float32) {
	if t.BinWidth == 0 {
		_, exponent := math.Frexp(float64(max(peak, 0x1p-40)))
		t.BinWidth = float32(math.Ldexp(1, exponent)) / float32(len(t.Counts))
	}
	for ; peak >= t.BinWidth*float32(len(t.Counts)); t.BinWidth *= 2 {
		half := len(t.Counts) / 2
		for bin := range half {
			t.Counts[bin] = t.Counts[2*bin] + t.Counts[2*bin+1]
		}
		clear(t.Counts[half:])
	}
}

// sides returns the sign of the strongest activation, and the excerpts of that sign and of the other.
func (t *tally) sides() (sign int, own, opposite []excerpt) {
	if strongest(t.Negative) > strongest(t.Positive) {
		return -1, t.Negative, t.Positive
	}
	return 1, t.Positive, t.Negative
}

// card is all of a slot's card but what it writes, after so many tokens.
func (t *tally) card(model *yat.Model, slot lens.Slot, tokens int) Card {
	card := Card{Slot: slot, Effect: t.Effect, Tokens: tokens, Histogram: []int{tokens}}
	sign, own, opposite := t.sides()
	card.Sign = sign
	card.Contexts = contextsOf(model, own)
	if len(own) == 0 {
		return card
	}
	card.OppositeContexts = contextsOf(model, opposite)
	const merge = 8
	last := min(int(strongest(own)/t.BinWidth), len(t.Counts)-1)
	first := max((last+5)/10, 1)
	card.Threshold, card.BinWidth = float64(first)*float64(t.BinWidth), merge*float64(t.BinWidth)
	card.Histogram = append(card.Histogram, make([]int, last/merge)...)
	for bin := 1; bin <= last; bin++ {
		count := int(t.Counts[bin])
		card.Histogram[0] -= count
		card.Histogram[bin/merge] += count
		if bin >= first {
			card.FiringRate += float64(count) / float64(tokens)
		}
	}
	return card
}

func contextsOf(model *yat.Model, excerpts []excerpt) []Context {
	contexts := make([]Context, len(excerpts))
	for i, e := range excerpts {
		contexts[i] = Context{e.spelt(model), slices.Clone(e.Tokens), slices.Clone(e.Activations), e.At, e.Position}
	}
	return contexts
}

// spelt returns each token's text. A character that spans tokens goes whole to the one that fires the slot most.
func (e excerpt) spelt(model *yat.Model) []string {
	texts := make([]string, len(e.Tokens))
	for c := range show.Characters(model.Pieces(e.Tokens)) {
		owner := c.First
		for i := c.First; i <= c.Last; i++ {
			if e.Activations[i]/e.Activations[e.At] > e.Activations[owner]/e.Activations[e.At] {
				owner = i
			}
		}
		texts[owner] += c.Text
	}
	return texts
}
