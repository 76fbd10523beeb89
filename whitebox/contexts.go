package whitebox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/yat"
)

// A Context is a stretch of text around a token that fired a slot.
type Context struct {
	Tokens      []string  `json:"tokens"`
	Activations []float32 `json:"activations"`
	At          int       `json:"at"`       // the index in Tokens of the strongest
	Position    int       `json:"position"` // of that token in the corpus
}

// Peak is the activation that put the context on its card.
func (c Context) Peak() float32 { return c.Activations[c.At] }

func (c Context) String() string {
	return fmt.Sprintf("%8.3f  %q → %q", c.Peak(), strings.Join(c.Tokens[:c.At+1], ""), strings.Join(c.Tokens[c.At+1:], ""))
}

// A Card is what fires a slot, what it writes, and what it is worth.
type Card struct {
	Slot
	// Contexts are the strongest, by the size of the activation, one to a window.
	Contexts []Context `json:"contexts"`
	// FiringRate is the share of tokens at which the size is Threshold or more.
	// A Yat slot is never quite off, so Threshold is about a tenth of the maximum.
	FiringRate float64 `json:"firing_rate"`
	Threshold  float64 `json:"threshold"`
	// Histogram counts tokens by size, in bins of BinWidth from 0.
	Histogram []int   `json:"histogram"`
	BinWidth  float64 `json:"bin_width"`
	// LossRise is the change in mean loss when the slot is removed.
	LossRise float64 `json:"loss_rise"`
}

func (c Card) String() string {
	return fmt.Sprintf("%s\nfires on %.2f%% of tokens; loss %+.5f without it\n%s\n", c.Slot, 100*c.FiringRate, c.LossRise, lines(c.Contexts))
}

// A Catalogue is the cards of a layer's slots on one corpus.
type Catalogue struct {
	Layer  int `json:"layer"`
	Tokens int `json:"tokens"`
	// LossTokens is the size of the random sample that LossRise was measured on.
	LossTokens int    `json:"loss_tokens"`
	Cards      []Card `json:"slots"`
}

func (c *Catalogue) String() string {
	return fmt.Sprintf("%s\nfrom %d tokens; losses from a sample of %d", lines(c.Cards), c.Tokens, c.LossTokens)
}

// ContextOptions say what [Contexts] keeps. The zero value is 8 contexts for every slot.
type ContextOptions struct {
	Slots []int
	Top   int
	// LossTokens is about how many tokens each slot's removal is measured on. The
	// default is 4,096, or fewer where that would take more than a few minutes.
	LossTokens int
	// Progress, if set, is told how many tokens have been read.
	Progress func(tokens int)
}

const (
	mostContexts   = 100
	contextsWindow = 128
)

// Contexts streams a text of any size through the model, in memory that does not
// grow with it, and returns a card for each slot of a layer.
func Contexts(ctx context.Context, model *yat.Model, layer int, text io.Reader, o ContextOptions) (*Catalogue, error) {
	top := cmp.Or(o.Top, 8)
	if top < 1 || top > mostContexts {
		return nil, fmt.Errorf("top is %d; it must be from 1 to %d", top, mostContexts)
	}
	reading, err := Read(model, layer, ReadOptions{Slots: o.Slots})
	if err != nil {
		return nil, err
	}
	catalogue := &Catalogue{Layer: layer}
	tallies := make([]tally, len(reading.Slots))
	sample := newReservoir(cmp.Or((max(o.LossTokens, 0)+contextsWindow-1)/contextsWindow, lossWindows(model, layer, len(tallies))))

	var readErr error
	windows := textWindows(model, text, &readErr)
	err = model.Stream(ctx, yat.Slots.At(layer), windows, func(window []int32, slots *yat.Tensor) {
		for i := range tallies {
			tallies[i].add(model, window, slots.Column(reading.Slots[i].Slot), catalogue.Tokens, top)
		}
		sample.offer(window)
		if catalogue.Tokens += len(window); o.Progress != nil {
			o.Progress(catalogue.Tokens)
		}
	})
	if err := cmp.Or(readErr, err); err != nil {
		return nil, err
	}
	if len(sample.windows) == 0 {
		return nil, errors.New("the text is too short; give at least two tokens")
	}
	rises, err := Ablate(ctx, model, layer, o.Slots, sample.windows)
	if err != nil {
		return nil, err
	}
	for i, slot := range reading.Slots {
		slot.Key, slot.Gate, slot.Value = nil, nil, nil
		catalogue.Cards = append(catalogue.Cards, tallies[i].card(slot, catalogue.Tokens, rises[i]))
	}
	for _, window := range sample.windows {
		catalogue.LossTokens += len(window) - 1
	}
	return catalogue, nil
}

// textWindows cuts a stream of text into windows. It ends early by setting *failure.
func textWindows(model *yat.Model, text io.Reader, failure *error) iter.Seq[[]int32] {
	length := min(model.Span(), contextsWindow-len(model.Start()))
	return func(yield func([]int32) bool) {
		var pending []int32
		read := 0
		for piece, err := range data.Stream(text) {
			var tokens []int32
			if err == nil {
				tokens, err = model.Tokenizer().Encode(piece)
			}
			if err != nil {
				if unknown, ok := errors.AsType[*data.UnknownCharError](err); ok {
					unknown.Position += read
				}
				*failure = err
				return
			}
			read += len(tokens)
			for pending = append(pending, tokens...); len(pending) >= length; pending = pending[length:] {
				if !yield(slices.Clone(pending[:length])) {
					return
				}
			}
		}
		if len(pending) > 0 {
			yield(pending)
		}
	}
}

// lossWindows is how many windows each ablation can run on, for all of them to
// take a few seconds on a character model and a few minutes on a GPT-2 layer.
func lossWindows(model *yat.Model, layer, slots int) int {
	const multiplications, most = 1e12, 32
	c := model.Config()
	perToken := c.Width * ((c.Layers-layer)*(4*c.Width+2*model.Slots(layer)) + model.Tokenizer().Size())
	return min(max(multiplications/(perToken*contextsWindow*slots), 1), most)
}

// A reservoir is a uniform sample of the windows offered to it.
type reservoir struct {
	windows [][]int32
	offered int
	rng     *rand.Rand
}

func newReservoir(size int) *reservoir {
	return &reservoir{windows: make([][]int32, 0, size), rng: rand.New(rand.NewPCG(0, 0))}
}

func (r *reservoir) offer(window []int32) {
	if len(window) < 2 {
		return
	}
	r.offered++
	if len(r.windows) < cap(r.windows) {
		r.windows = append(r.windows, window)
	} else if i := r.rng.IntN(r.offered); i < len(r.windows) {
		r.windows[i] = window
	}
}
