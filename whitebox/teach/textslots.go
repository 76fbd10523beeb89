package teach

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/teach/internal/prompts"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A prediction is one token of a text, with the window of tokens that the model sees before it.
type prediction struct {
	window []int32
	digest [sha256.Size]byte // of the window
	slid   bool              // The window has lost the text's start.
	target int32
}

// predictions returns one for each token of a text's continuation. In a chat, the end token is one more.
func (l Lesson) predictions(model *yat.Model) (all []prediction, err error) {
	frame, err := textFrameOf(model, l.Setting)
	if err != nil {
		return nil, l.refused(err)
	}
	pair, err := frame.Pair(model, l.Context, l.Continuation)
	if err != nil {
		return nil, l.refused(err)
	}
	tokens := pair.Prompt
	for _, target := range slices.Concat(pair.Answer, frame.End) {
		window := model.Window(tokens)
		digest := sha256.Sum256(memory.Recast[byte](window))
		all = append(all, prediction{window: window, digest: digest, slid: len(window) < len(tokens), target: target})
		tokens = append(tokens, target)
	}
	return all, nil
}

// targets has the tokens that texts want after each window, by the window's digest, with one lesson for each token.
type targets map[[sha256.Size]byte][]target

type target struct {
	token  int32
	lesson *Lesson
}

func (t targets) add(l *Lesson, predictions []prediction) {
	for _, p := range predictions {
		if !slices.ContainsFunc(t[p.digest], func(other target) bool { return other.token == p.target }) {
			t[p.digest] = append(t[p.digest], target{p.target, l})
		}
	}
}

// contradiction returns an error if some text wants another token after one of a lesson's windows.
func (t targets) contradiction(l *Lesson, predictions []prediction) error {
	for _, p := range predictions {
		for _, other := range t[p.digest] {
			switch {
			case other.token == p.target:
			case other.lesson == l:
				return l.refused(fmt.Errorf("it has the same %d tokens twice and goes on differently, "+
					"and the model sees no further back; shorten the repeat", len(p.window)))
			default:
				return fmt.Errorf("%.60q after %.60q goes on differently from %.60q after %.60q in %s; keep one",
					l.Continuation, l.Context, other.lesson.Continuation, other.lesson.Context,
					other.lesson.placeFrom(l))
			}
		}
	}
	return nil
}

// A textPlan gives a slot to each distinct prediction that the texts ask for.
type textPlan struct {
	// pairs cover the texts. One serves a text for as long as its window does not slide.
	pairs []prompts.Pair
	names []string // of each pair's memory
	// slotOf has the slot of each token of the pairs' answers, in order.
	slotOf []int
	slots  []textSlot
	// reach is the squared distance within which a slot fires, relative to its key's squared length.
	reach float64
}

type textSlot struct {
	target int32
	gain   float64
	saved  []float32 // its value, if it has been solved for before
	// These are the last layer's states just before the target: the FFN's input, and the stream before and after it.
	key, middle, output []float32
}

func (l *ledger) planTexts(model *yat.Model) (*textPlan, error) {
	p := &textPlan{}
	slots := map[[sha256.Size]byte]int{}
	wanted := targets{}
	for i := range l.entries {
		e := &l.entries[i]
		if e.isFact() {
			continue
		}
		predictions, err := e.predictions(model)
		if err != nil {
			return nil, err
		}
		wanted.add(&e.Lesson, predictions)
		if err := wanted.contradiction(&e.Lesson, predictions); err != nil {
			return nil, err
		}
		e.Slots = nil
		for step, next := range predictions {
			slot, shared := slots[next.digest]
			if !shared {
				slot = len(p.slots)
				slots[next.digest] = slot
				p.slots = append(p.slots, textSlot{target: next.target, gain: 1})
			}
			if step < len(e.values) && p.slots[slot].saved == nil {
				p.slots[slot].saved = e.values[step]
			}
			if step < len(e.Gains) && e.Gains[step] != 1 {
				p.slots[slot].gain = e.Gains[step]
			}
			if step == 0 || next.slid {
				p.pairs = append(p.pairs, prompts.Pair{Prompt: next.window})
				p.names = append(p.names, e.Name)
			}
			pair := &p.pairs[len(p.pairs)-1]
			pair.Answer = append(pair.Answer, next.target)
			p.slotOf = append(p.slotOf, slot)
			e.Slots = append(e.Slots, slot)
		}
		if len(p.slots) > MaxTextSlots {
			return nil, fmt.Errorf("the model's texts would come to more than %d tokens; forget some", MaxTextSlots)
		}
	}
	return p, nil
}

// solve returns the memory that makes the model write the texts, or nil if there are none. A slot's value is the
// shift that its token needs, over the kernel's height at its key. No slot reaches another's key, so that is exact.
func (p *textPlan) solve(ctx context.Context, model *yat.Model) (*yat.Placed, error) {
	// This ε, relative to the keys' mean squared length, is a thousand times float32's error in a distance.
	const sharpness, kernelOffset = 3e-4, 0.5
	if len(p.slots) == 0 {
		return nil, nil
	}
	report := progress.Of(ctx, "remembering")
	report(0, len(p.slots))
	if err := p.readStates(ctx, model); err != nil {
		return nil, err
	}
	epsilon := 0.0
	for _, slot := range p.slots {
		epsilon += sharpness * vec.Dot(slot.key, slot.key) / float64(len(p.slots))
	}
	var values [][]float32
	for batch := range slices.Chunk(p.slots, shiftsAtOnce) {
		shifts, err := shiftsToTargets(ctx, model, batch)
		if err != nil {
			return nil, err
		}
		for i, slot := range batch {
			score := vec.Dot(slot.key, slot.key) + kernelOffset
			values = append(values, vec.Scaled(shifts[i], slot.gain*epsilon/(score*score)))
		}
		report(len(values), len(p.slots))
	}
	return p.memory(model, values, nn.Unsoftplus(kernelOffset), nn.Unsoftplus(epsilon)), nil
}

// rekey returns the memory with the texts' saved values and kernel, keyed on the states that the model has now.
func (p *textPlan) rekey(ctx context.Context, model *yat.Model, saved *yat.Placed) (*yat.Placed, error) {
	var values [][]float32
	for _, slot := range p.slots {
		if slot.saved == nil {
			return nil, errDamagedRecords
		}
		values = append(values, slot.saved)
	}
	if values == nil {
		return nil, nil
	}
	if err := p.readStates(ctx, model); err != nil {
		return nil, err
	}
	return p.memory(model, values, saved.Offset, saved.Epsilon), nil
}

func (p *textPlan) memory(model *yat.Model, values [][]float32, kernelOffset, epsilon *yat.Tensor) *yat.Placed {
	var keys [][]float32
	for _, slot := range p.slots {
		keys = append(keys, slot.key)
	}
	return &yat.Placed{Layer: model.LastLayer(), Memory: yat.Memory{
		Kind: nn.Local, Splice: nn.BesideFFN, Keys: yat.Matrix(keys...).Transposed(), Values: yat.Matrix(values...),
		Offset: kernelOffset, Epsilon: epsilon, Threshold: nn.NewTensor(thresholdsOf(keys, p.reach), len(keys)),
	}}
}

// failing names the texts with a token that the taught model does not put first.
//
// Texts' slots change nothing before the last FFN, so only that is run again, on rows packed with the states that
// were read. A row for each window would take quadratic time.
func (p *textPlan) failing(ctx context.Context, taught *yat.Model) (names []string, err error) {
	last, length := taught.LastLayer(), taught.TextWindow()
	var top []int32
	for batch := range slices.Chunk(p.slots, length) {
		row := yat.Row{Tokens: make([]int32, length), Input: yat.Filled(0, length, taught.Config().Width)}
		var wanted []int32
		for i, slot := range batch {
			position := length - len(batch) + i
			row.Edits = append(row.Edits,
				yat.Replace(yat.Middle.At(last), position, slot.middle),
				yat.Replace(yat.FFNInput.At(last), position, slot.key))
			wanted = append(wanted, slot.target)
		}
		pass := yat.Pass{Rows: []yat.Row{row}, From: last, Record: []yat.Site{taught.Output()}}
		recording, err := taught.Run(ctx, pass)
		if err != nil {
			return nil, err
		}
		scores, err := taught.Score(ctx, recording[taught.Output()], [][]int32{wanted})
		if err != nil {
			return nil, err
		}
		top = append(top, scores[0].Top...)
	}
	fails := func(slot int) bool { return top[slot] != p.slots[slot].target }
	slots := p.slotOf
	for i, pair := range p.pairs {
		if slices.ContainsFunc(slots[:len(pair.Answer)], fails) {
			names = append(names, p.names[i])
		}
		slots = slots[len(pair.Answer):]
	}
	return slices.Compact(names), nil
}
