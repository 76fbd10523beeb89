// Package index finds what fires each slot in a text, and what removing the slot costs. The result is a card.
package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/stream"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
)

// Options say what an [Index] keeps. The zero value is 8 contexts for every slot of every layer.
type Options struct {
	Layers []int
	Slots  []int // in each of the layers
	Top    int
	// LossTokens is about how many tokens [Index.Measure] removes each slot on.
	LossTokens int
}

// An Index tallies what fires each slot as a text streams through a model, in memory
// that does not grow with the text. It is safe for concurrent use, so its cards can
// be read while it is being built.
type Index struct {
	model    *yat.Model
	scanning sync.Mutex
	mu       sync.RWMutex
	state    indexState
}

// indexState is what is saved.
type indexState struct {
	Keep       keeping
	LossTokens int
	Tallies    map[int]map[int]*tally // by layer, then slot
	Sample     [][]int32              // a uniform sample of the windows
	Offered    int                    // windows, to the sample
	Tokens     int
	Digest     uint64 // of the tokens so far
	Complete   bool
}

const (
	mostContexts      = 100
	defaultLossTokens = 4096
	mostLossTokens    = 1 << 20
)

// New returns an empty index.
func New(model *yat.Model, o Options) (*Index, error) {
	keep := keeping{Top: cmp.Or(o.Top, 8), Before: 12, After: 3}
	if keep.Top < 1 || keep.Top > mostContexts {
		return nil, fmt.Errorf("top is %d; it must be from 1 to %d", keep.Top, mostContexts)
	}
	if o.LossTokens < 0 || o.LossTokens > mostLossTokens {
		return nil, fmt.Errorf("the sample for the loss is %d tokens; it must be from 1 to %d",
			o.LossTokens, mostLossTokens)
	}
	if tokenizers.IsCharacterLevel(model.Tokenizer()) {
		keep.Before, keep.After = 36, 8
	}
	if len(o.Layers) == 0 {
		o.Layers = vec.Range(model.Config().Layers)
	}
	x := &Index{
		model: model,
		state: indexState{Keep: keep, LossTokens: o.LossTokens, Tallies: map[int]map[int]*tally{}},
	}
	for _, layer := range o.Layers {
		slots, err := yat.SlotsOrAll(model, layer, o.Slots)
		if err != nil {
			return nil, err
		}
		x.state.Tallies[layer] = map[int]*tally{}
		for _, slot := range slots {
			x.state.Tallies[layer][slot] = &tally{}
		}
	}
	return x, nil
}

// Tokens is how many have been read.
func (x *Index) Tokens() int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.state.Tokens
}

// Complete reports whether a scan has reached the end of the text.
func (x *Index) Complete() bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.state.Complete
}

// Layers lists the layers in the index.
func (x *Index) Layers() []int { return slices.Sorted(maps.Keys(x.state.Tallies)) }

var errOtherText = errors.New("the index was begun on another text; start a new index")

// Scan reads a text from its start. It passes over what the index holds already,
// so a scan that was stopped, or saved and loaded, goes on where it was.
//
// Between small batches, with no lock held, report is told how many tokens have been
// read. The total is 0 unless text is an [io.Seeker]. It may be nil.
func (x *Index) Scan(ctx context.Context, text io.Reader, report func(done, total int)) error {
	x.scanning.Lock()
	defer x.scanning.Unlock()
	if report != nil {
		ctx = progress.With(ctx, func(_ string, done, total int) { report(done, total) })
	}
	width := 0
	for _, layer := range x.Layers() {
		width += x.model.Slots(layer)
	}
	var passed indexState
	cutter := stream.Cutter{Model: x.model, Length: x.model.TextWindow(), Width: width}
	for windows, err := range cutter.Windows(ctx, text) {
		if err != nil {
			return err
		}
		for ; len(windows) > 0 && passed.Tokens < x.state.Tokens; windows = windows[1:] {
			passed.count(windows[0])
		}
		if len(windows) == 0 {
			continue
		}
		if passed.Digest != x.state.Digest || x.state.Complete {
			return errOtherText
		}
		if err := x.add(ctx, windows); err != nil {
			return err
		}
		passed.Tokens, passed.Digest = x.state.Tokens, x.state.Digest
	}
	if passed.Digest != x.state.Digest {
		return errOtherText
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.state.Complete = true
	return nil
}

// count takes a window into the number of tokens and their FNV digest.
func (s *indexState) count(window []int32) {
	for _, token := range window {
		s.Digest = (s.Digest ^ uint64(token+1)) * 0x100000001b3
	}
	s.Tokens += len(window)
}

// Add takes in a few windows of [yat.Model.TextWindow] tokens or fewer, for a text that comes as tokens.
func (x *Index) Add(ctx context.Context, windows ...[]int32) error {
	x.scanning.Lock()
	defer x.scanning.Unlock()
	length := x.model.TextWindow()
	if slices.ContainsFunc(windows, func(window []int32) bool { return len(window) < 1 || len(window) > length }) {
		return fmt.Errorf("a window must have from 1 to %d tokens", length)
	}
	return x.add(ctx, windows)
}

func (x *Index) add(ctx context.Context, windows [][]int32) error {
	recording, err := yat.RunText(ctx, x.model, windows, yat.Sites(x.Layers(), yat.Slots))
	if err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	s, blocks, length := &x.state, x.model.Weights().Blocks, x.model.TextWindow()
	sunk := x.model.Sink() - len(x.model.Start())
	var layers sync.WaitGroup
	for layer, tallies := range s.Tallies {
		layers.Go(func() {
			column, width, fired := make([]float32, length), x.model.Slots(layer), recording[yat.Slots.At(layer)]
			for _, slot := range slices.Sorted(maps.Keys(tallies)) { // in order, for the cache's sake
				t, offset := tallies[slot], s.Tokens
				memory, _ := blocks[layer].Locate(slot)
				for i, window := range windows {
					values := fired[i].Values()
					for position := range window {
						column[position] = values[position*width+slot]
					}
					clear(column[:sunk])
					t.add(window, column[:len(window)], offset, memory.Signed(), s.Keep)
					offset += len(window)
				}
			}
		})
	}
	layers.Wait()
	room := max((cmp.Or(s.LossTokens, defaultLossTokens)+length/2)/length, 1)
	for _, window := range windows {
		s.offer(window, room)
		s.count(window)
	}
	return nil
}

// offer is a step of reservoir sampling. The draw depends on the window's number
// alone, so a resumed scan keeps the same sample.
func (s *indexState) offer(window []int32, room int) {
	if len(window) < 2 {
		return
	}
	s.Offered++
	if len(s.Sample) < room {
		s.Sample = append(s.Sample, slices.Clone(window))
	} else if i := rand.New(rand.NewPCG(uint64(s.Offered), 0)).IntN(s.Offered); i < room {
		s.Sample[i] = slices.Clone(window)
	}
}

// held checks that some slots are in the index. No slots means all that are.
func (x *Index) held(layer int, slots []int) ([]int, error) {
	if _, err := yat.SlotsOrAll(x.model, layer, slots); err != nil {
		return nil, err
	}
	tallies := x.state.Tallies[layer]
	if tallies == nil || slices.ContainsFunc(slots, func(slot int) bool { return tallies[slot] == nil }) {
		return nil, fmt.Errorf("the index lacks those slots of layer %d; name them in its options", layer)
	}
	if len(slots) == 0 {
		return slices.Sorted(maps.Keys(tallies)), nil
	}
	return slots, nil
}

// Tallies is [Index.Cards] without what the slots write, which is most of its cost.
func (x *Index) Tallies(layer int, slots ...int) ([]Card, error) {
	slots, err := x.held(layer, slots)
	if err != nil {
		return nil, err
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	cards := make([]Card, len(slots))
	for i, slot := range slots {
		cards[i] = x.state.Tallies[layer][slot].card(x.model, lens.Slot{Layer: layer, Slot: slot}, x.state.Tokens)
	}
	return cards, nil
}

// Cards is [Index.CardsAt] with no way to stop it.
func (x *Index) Cards(layer int, slots ...int) ([]Card, error) {
	return x.CardsAt(context.Background(), layer, slots...)
}

// CardsAt returns the cards of some slots of a layer, or of all, from the text so far.
// A card has an effect only after [Index.Measure].
func (x *Index) CardsAt(ctx context.Context, layer int, slots ...int) ([]Card, error) {
	cards, err := x.Tallies(layer, slots...)
	if err != nil {
		return nil, err
	}
	r := lens.Request{Layer: &layer}
	for _, card := range cards {
		r.Slots = append(r.Slots, card.Slot.Slot)
	}
	reading, err := lens.Read(ctx, x.model, r)
	if err != nil {
		return nil, err
	}
	for i, slot := range reading.Brief().Slots {
		cards[i] = cards[i].Labelled(slot)
	}
	return cards, nil
}
