package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/ordinary"
	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A Match is a slot that a text fires.
type Match struct {
	Layer int `json:"layer"`
	Slot  int `json:"slot"`
	// Activation is what the slot reaches at the text's last token in three of four sentences.
	Activation float64 `json:"activation"`
	// Strength is the size of that, in units of the slot's root mean square on ordinary text.
	Strength float64 `json:"strength"`
}

// Sign is the one that the slot fires with.
func (m Match) Sign() int { return cmp.Compare(m.Activation, 0) }

func (m Match) String() string {
	return fmt.Sprintf("%-9s  %+10.2f  %8.1f", fmt.Sprint(m.Layer, ":", m.Slot), m.Activation, m.Strength)
}

// Matches are the slots that a text fires, the strongest first.
type Matches struct {
	Text  string  `json:"text"` // as it was put into the sentences
	Slots []Match `json:"slots"`
}

func (m *Matches) String() string {
	if len(m.Slots) == 0 {
		return fmt.Sprintf("no slot fires on %q", m.Text)
	}
	return fmt.Sprintf("slots that fire on %q\nslot       activation  strength\n%s", m.Text, show.Lines(m.Slots))
}

// leastStrength makes a match. Of normal activations, 1 in 370 would reach it in one sentence.
const leastStrength = 3

// AsWord returns a text's tokens as it would follow another word: after a space if it starts with a letter or a
// digit, and with no space at its end.
func AsWord(model *yat.Model, text string) ([]int32, error) {
	if text == "" {
		return nil, errors.New("the text is empty; give a word or a phrase")
	}
	text = cmp.Or(strings.TrimRight(text, " "), text)
	return tokenizers.Continuation(model.Tokenizer(), data.Spaced("the", text))
}

// FiredBy finds the slots that a word or a phrase fires, in every layer. It needs no corpus. It puts the text at the
// 16 places of an ordinary passage where the model expects it most, and holds what each slot reaches at most of them
// against its usual size. So it finds neither a slot that fires on all text, nor one that answers to one sentence.
func FiredBy(ctx context.Context, model *yat.Model, text string) (*Matches, error) {
	sought, err := AsWord(model, text)
	if err != nil {
		return nil, err
	}
	matches := &Matches{Text: strings.Join(model.Pieces(sought), "")}
	if most := model.TextWindow() - 1; len(sought) > most {
		return nil, fmt.Errorf("the text is %d tokens; give at most %d", len(sought), most)
	}
	passage, err := ordinary.Tokens(ctx, model)
	if err != nil {
		return nil, err
	}
	usual, err := readPassage(ctx, model, passage, sought)
	if err != nil {
		return nil, err
	}
	fired, err := lastActivations(ctx, model, usual.sentences(model, sought))
	if err != nil {
		return nil, err
	}
	for layer, block := range model.Weights().Blocks {
		activations := yat.Matrix(fired[layer]...)
		for slot, size := range usual.sizes(layer) {
			reached := mostlyReached(activations.Column(slot))
			if memory, _ := block.Locate(slot); reached < 0 && !memory.Signed() {
				continue // An ungated slot's dip below zero is no firing.
			}
			match := Match{layer, slot, reached, math.Abs(reached) / size}
			if match.Strength >= leastStrength {
				matches.Slots = append(matches.Slots, match)
			}
		}
	}
	slices.SortStableFunc(matches.Slots, func(a, b Match) int { return cmp.Compare(b.Strength, a.Strength) })
	return matches, nil
}

// mostlyReached returns the activation furthest from 0 that three quarters of some reach, all with one sign.
func mostlyReached(activations []float32) float64 {
	slices.Sort(activations)
	lower := activations[len(activations)/4]
	upper := activations[len(activations)-1-len(activations)/4]
	return float64(max(lower, 0) + min(upper, 0))
}

// A baseline is what the model does on an ordinary passage.
type baseline struct {
	tokens []int32
	// losses are those that the sought text's first token would have after each of the tokens.
	losses []float32
	// squares sums each slot's squared activations, by layer, over count tokens. It leaves out the sought text's last
	// token, in case the passage has it.
	squares [][]float64
	count   int
}

func allSlots(model *yat.Model) []yat.Site {
	return yat.Sites(vec.Range(model.Config().Layers), yat.Slots)
}

func readPassage(ctx context.Context, model *yat.Model, passage, sought []int32) (*baseline, error) {
	b := &baseline{tokens: passage}
	for layer := range model.Config().Layers {
		b.squares = append(b.squares, make([]float64, model.Slots(layer)))
	}
	for window := range slices.Chunk(passage, model.TextWindow()) {
		recording, err := yat.RunText(ctx, model, [][]int32{window}, append(allSlots(model), model.Output()))
		if err != nil {
			return nil, err
		}
		scores, err := model.Score(ctx, recording[model.Output()], [][]int32{slices.Repeat(sought[:1], len(window))})
		if err != nil {
			return nil, err
		}
		b.losses = append(b.losses, scores[0].Loss...)
		for position := model.Sink() - len(model.Start()); position < len(window); position++ {
			if window[position] == sought[len(sought)-1] {
				continue
			}
			b.count++
			for layer, squares := range b.squares {
				for slot, activation := range recording[yat.Slots.At(layer)][0].Row(position) {
					squares[slot] += float64(activation) * float64(activation)
				}
			}
		}
	}
	return b, nil
}

// sizes returns the root mean square of each slot of a layer. A sparse slot may be silent on all of the passage, so
// none is taken to be under a tenth of the layer's mean.
func (b *baseline) sizes(layer int) (sizes []float64) {
	for _, squares := range b.squares[layer] {
		sizes = append(sizes, math.Sqrt(squares/float64(max(b.count, 1))))
	}
	least := max(stat.Mean(sizes, nil)/10, math.SmallestNonzeroFloat32)
	for slot := range sizes {
		sizes[slot] = max(sizes[slot], least)
	}
	return sizes
}

// sentences returns rows that end with the sought tokens, after the stretches of the passage that they best follow.
func (b *baseline) sentences(model *yat.Model, sought []int32) (rows []yat.Row) {
	const count, longestOpening = 16, 8
	length := min(longestOpening, model.TextWindow()-len(sought), len(b.tokens))
	ends := vec.Range(len(b.tokens) + 1)[length:]
	slices.SortStableFunc(ends, func(i, j int) int { return cmp.Compare(b.losses[i-1], b.losses[j-1]) })
	for _, end := range ends[:min(count, len(ends))] {
		rows = append(rows, yat.Row{Tokens: slices.Concat(model.Start(), b.tokens[end-length:end], sought)})
	}
	return rows
}

// lastActivations returns the slots' activations at the end of each row, by layer and then by row.
func lastActivations(ctx context.Context, model *yat.Model, rows []yat.Row) ([][][]float32, error) {
	sites := allSlots(model)
	fired := make([][][]float32, len(sites))
	for some := range slices.Chunk(rows, max(2*model.TextWindow()/len(rows[0].Tokens), 1)) {
		recording, err := model.Run(ctx, yat.Pass{Rows: some, Record: sites})
		if err != nil {
			return nil, err
		}
		for layer, site := range sites {
			fired[layer] = append(fired[layer], recording.Last(site).AllRows()...)
		}
	}
	return fired, nil
}
