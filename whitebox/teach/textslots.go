package teach

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/teach/internal/subject"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A textPlan gives a slot to each distinct prediction that the texts ask for.
type textPlan struct {
	cues    []subject.Cue
	names   []string        // of each cue's memory
	slots   []int           // for each token of the cues' answers
	targets []int32         // of each slot
	gains   map[int]float64 // of the slots that were scaled
	// What enters the last FFN before each target, and the stream there.
	keys, middles [][]float32
}

func (l *ledger) planTexts(model *yat.Model) (p *textPlan, err error) {
	p = &textPlan{gains: map[int]float64{}}
	slots, wanted := map[[sha256.Size]byte]int{}, rivals{}
	for i := range l.entries {
		e := &l.entries[i]
		if e.isFact() {
			continue
		}
		predictions, err := e.predictions(model)
		wanted.add(&e.Lesson, predictions)
		if err := cmp.Or(err, wanted.contradiction(&e.Lesson, predictions)); err != nil {
			return p, err
		}
		e.Slots = nil
		for step, next := range predictions {
			slot, repeated := slots[next.digest]
			if !repeated {
				slot = len(p.targets)
				slots[next.digest], p.targets = slot, append(p.targets, next.target)
			}
			if step < len(e.Gains) && e.Gains[step] != 1 {
				p.gains[slot] = e.Gains[step]
			}
			// One row serves a text for as long as its window does not slide.
			if step == 0 || next.slid {
				p.cues, p.names = append(p.cues, subject.Cue{}), append(p.names, e.Name)
			}
			cue := &p.cues[len(p.cues)-1]
			cue.Tokens, cue.Answer = next.window, append(cue.Answer, next.target)
			p.slots, e.Slots = append(p.slots, slot), append(e.Slots, slot)
		}
		if len(p.targets) > MaxTextSlots {
			return p, fmt.Errorf("the model's texts would come to more than %d tokens; forget some", MaxTextSlots)
		}
	}
	return p, nil
}

// write keys each slot on the last FFN's input just before its token.
func (p *textPlan) write(ctx context.Context, model *yat.Model, report func(done, total int)) (*yat.Placed, error) {
	if len(p.cues) == 0 {
		return nil, nil
	}
	keySite, middle := yat.FFNInput.At(model.LastLayer()), yat.Middle.At(model.LastLayer())
	var keys, shifts [][]float32
	next, longest, reach := 0, 0, leastReach
	p.middles = nil
	for some := range subject.Batches(p.cues) {
		pass := yat.Pass{Record: []yat.Site{keySite, middle, model.Output()}, LastOnly: subject.Single(some)}
		for _, cue := range some {
			pass.Rows = append(pass.Rows, yat.Row{Tokens: cue.Tokens})
		}
		recording, err := model.Run(ctx, pass)
		if err != nil {
			return nil, err
		}
		if length := len(slices.MaxFunc(some, func(a, b subject.Cue) int { return len(a.Tokens) - len(b.Tokens) }).Tokens); length > longest {
			further, err := reachFor(ctx, model, pass, keySite, recording[keySite])
			if longest, reach = length, max(reach, further); err != nil {
				return nil, err
			}
		}
		var streams [][]float32
		for i, cue := range some {
			inputs, outputs := recording[keySite][i], recording[model.Output()][i]
			for position := inputs.Rows() - len(cue.Answer); position < inputs.Rows(); position++ {
				if p.slots[next] == len(keys) {
					keys, streams = append(keys, slices.Clone(inputs.Row(position))), append(streams, outputs.Row(position))
					p.middles = append(p.middles, slices.Clone(recording[middle][i].Row(position)))
				}
				next++
			}
		}
		for part := range slices.Chunk(streams, aimedTogether) {
			aimed, err := aim(ctx, model, part, p.targets[len(shifts):])
			if err != nil {
				return nil, err
			}
			shifts = append(shifts, aimed...)
			report(len(shifts), len(p.targets))
		}
	}
	for slot, gain := range p.gains {
		vec.Scale(shifts[slot], gain)
	}
	p.keys = keys
	return &yat.Placed{Layer: model.LastLayer(), Memory: localMemory(keys, shifts, thresholdsOf(keys, reach))}, nil
}

// failing names the texts with a token that the taught model does not put first. The new slots change nothing before
// the last FFN, so only that is run again, on full rows of the states that write found. A row for each would be quadratic.
func (p *textPlan) failing(ctx context.Context, taught *yat.Model) (names []string, err error) {
	if len(p.cues) == 0 {
		return nil, nil
	}
	last, length := taught.LastLayer(), taught.TextWindow()
	var top []int32
	for slots := range slices.Chunk(vec.Range(len(p.targets)), length) {
		row := yat.Row{Tokens: make([]int32, length), Input: yat.Filled(0, length, taught.Config().Width)}
		for i, slot := range slots {
			at := length - len(slots) + i
			row.Edits = append(row.Edits, yat.Replace(yat.Middle.At(last), at, p.middles[slot]), yat.Replace(yat.FFNInput.At(last), at, p.keys[slot]))
		}
		recording, err := taught.Run(ctx, yat.Pass{Rows: []yat.Row{row}, From: last, Record: []yat.Site{taught.Output()}})
		if err != nil {
			return nil, err
		}
		scores, err := taught.Score(ctx, recording[taught.Output()], [][]int32{p.targets[slots[0]:][:len(slots)]})
		if err != nil {
			return nil, err
		}
		top = append(top, scores[0].Top...)
	}
	slots := p.slots
	for i, cue := range p.cues {
		if slices.ContainsFunc(slots[:len(cue.Answer)], func(slot int) bool { return top[slot] != p.targets[slot] }) {
			names = append(names, p.names[i])
		}
		slots = slots[len(cue.Answer):]
	}
	return slices.Compact(names), nil
}

// localMemory returns the memory whose output at each key is that key's shift: the
// representer theorem, run backwards. No slot reaches another's key, so the Gram
// matrix is diagonal.
func localMemory(keys, shifts [][]float32, thresholds []float32) yat.Memory {
	// This ε, relative to the keys' squared length, is a thousand times float32's error in a distance.
	const sharpness, offset = 3e-4, 0.5
	matrix := yat.Matrix(keys...)
	epsilon := sharpness * vec.Dot(matrix.Values(), matrix.Values()) / float64(len(keys))
	for i, key := range keys {
		square := vec.Dot(key, key)
		vec.Scale(shifts[i], epsilon/((square+offset)*(square+offset)))
	}
	return yat.Memory{
		Kind: nn.Local, Splice: nn.BesideFFN, Keys: matrix.Transposed(), Values: yat.Matrix(shifts...),
		Offset: nn.Unsoftplus(offset), Epsilon: nn.Unsoftplus(epsilon), Threshold: nn.NewTensor(thresholds, len(keys)),
	}
}
