package yat

import (
	"context"
	"slices"
	"sync"

	"github.com/yatbox/yatbox/data/names"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

// This file turns triggers into edits. A fact's slot and a direction's slot are fired by a row's tokens, and not by
// their layer's input; see [nn.Trigger]. Passes, gradients and generation all ask a [dispatcher] for those edits, and
// then run a model that has no triggers.

// triggers is what a model keeps about its triggers. It is shared by all copies of the model with the same weights.
type triggers struct {
	memories  []triggered
	dropped   func() *Model // the model without its triggered memories
	silent    func() *Model // the model with those slots at zero, for edits to fire
	unsteered func() *Model // the model with its facts, and without its directions
	bare      func() *Model // the model with no added memory of any kind
	// mentions decides whether a name that is found in the text really fires. It may run the bare model.
	mentions *mentionFilter
}

// A triggered is a memory with a trigger, and its place in the model.
type triggered struct {
	nn.Located
	layer int
}

func hasTrigger(memory Memory) bool { return memory.Names != nil || memory.Steering != nil }

func newTriggers(m *Model) *triggers {
	t := &triggers{mentions: newMentionFilter(m.tokenizer)}
	for layer, block := range m.weights.Blocks {
		for _, memory := range block.Located() {
			if hasTrigger(memory.Memory) {
				t.memories = append(t.memories, triggered{memory, layer})
			}
		}
	}
	t.dropped = sync.OnceValue(func() *Model { return m.without(hasTrigger) })
	t.silent = sync.OnceValue(m.withoutTriggers)
	t.bare = sync.OnceValue(func() *Model { return Bare(m) })
	t.unsteered = sync.OnceValue(func() *Model { return m.without(steers) })
	return t
}

// withoutTriggers returns the model with the same slots, of which the triggered ones fire only by edits.
func (m *Model) withoutTriggers() *Model {
	weights := m.weights.Clone()
	for _, block := range weights.Blocks {
		for i := range block.Memories {
			block.Memories[i].Trigger = nn.Trigger{}
		}
	}
	return m.holding(weights)
}

// Gated reports whether the model has a direction with a gate. A prompt's last token decides whether
// a gate steers all of its tokens, so the first tokens of a row can't then be run and cached without the rest.
func Gated(m *Model) bool {
	return slices.ContainsFunc(m.triggers().memories, func(t triggered) bool { return t.Gated() })
}

// WithGatesRead evaluates each gate on a prompt, and returns the model with the gates frozen at those results. A pass
// over the prompt and its continuation is then steered just as generation from the prompt is.
func WithGatesRead(ctx context.Context, m *Model, prompt []int32) (*Model, error) {
	weights := m.weights.Clone()
	for _, direction := range m.triggers().memories {
		if !direction.Gated() {
			continue
		}
		open, err := m.gateIsOpen(ctx, direction.Trigger, Rows(prompt))
		if err != nil {
			return nil, err
		}
		fixed := &weights.Blocks[direction.layer].Memories[direction.Index]
		fixed.Steering = &nn.Steering{Name: direction.Steering.Name}
		if !open[0] {
			fixed.Strength = Filled(0, 1)
		}
	}
	return m.holding(weights), nil
}

// A dispatcher gives the rows of one pass, or of one generation, the edits that a model's triggers call for.
type dispatcher struct {
	model *Model
	// runs is the model to run with those edits. It has no triggers.
	runs *Model
	// bySlot says that this model has the triggered slots, and that the edits fire them. Otherwise it lacks them, and
	// the edits add their values to the FFN's output, so that a token which fires nothing costs nothing.
	bySlot bool
}

// dispatcher returns the dispatcher for some rows, of which the caller will read some sites.
func (m *Model) dispatcher(rows []Row, read []Site) dispatcher {
	t := m.triggers()
	if len(t.memories) == 0 {
		return dispatcher{model: m, runs: m}
	}
	for _, memory := range t.memories {
		if m.slotsAreVisible(memory.layer, rows, read) {
			return dispatcher{model: m, runs: t.silent().On(m.runtime), bySlot: true}
		}
	}
	return dispatcher{model: m, runs: t.dropped().On(m.runtime)}
}

// slotsAreVisible reports whether a layer's triggered slots must really be in the model. They must if the layer's slots
// are recorded or edited, or if an added autoencoder reads or replaces what they write.
func (m *Model) slotsAreVisible(layer int, rows []Row, read []Site) bool {
	slotSites := Sites([]int{layer}, nn.MemoryInputs, nn.SlotShares, nn.Preactivation, Slots)
	showsSlots := func(site Site) bool { return slices.Contains(slotSites, site) }
	editsSlots := func(row Row) bool {
		return slices.ContainsFunc(row.Edits, func(edit Edit) bool { return showsSlots(edit.Site) })
	}
	seesOutput := func(memory Memory) bool { return memory.Replaces || memory.Reads == FFNOutput }
	return slices.ContainsFunc(read, showsSlots) || slices.ContainsFunc(rows, editsSlots) ||
		slices.ContainsFunc(m.weights.Blocks[layer].Memories[1:], seesOutput)
}

// A firing is one triggered slot at one position, or [Everywhere].
type firing struct {
	memory         *triggered
	slot, position int
}

func (d dispatcher) edits(firings []firing) (edits []Edit) {
	for _, f := range firings {
		activation := float32(1)
		if f.memory.Steering != nil {
			activation = f.memory.Strength.Values()[0]
		}
		edit := Edit{Position: f.position}
		if d.bySlot {
			edit.Site = nn.Preactivation.At(f.memory.layer)
			edit.Only = []int{f.memory.First + f.slot}
			edit.Shift = []float32{activation}
		} else {
			edit.Site = f.memory.Writes.At(f.memory.layer)
			edit.Shift = vec.Scaled(f.memory.Values.Row(f.slot), float64(activation))
		}
		edits = append(edits, edit)
	}
	return edits
}

// start reads rows that will run from a layer on. It returns them with the triggers' edits before their own, so that
// their own edits act on what the triggers add. It also returns a follower for each row, for any tokens that come next.
//
// Directions become edits that apply everywhere, and their gates are settled here, once.
func (d dispatcher) start(ctx context.Context, rows []Row, from int) ([]Row, []follower, error) {
	followers := make([]follower, len(rows))
	if d.runs == d.model {
		return rows, followers, nil
	}
	firings, err := d.directions(ctx, rows, from)
	if err != nil {
		return nil, nil, err
	}
	edited := slices.Clone(rows)
	for i, row := range rows {
		followers[i] = d.follower(from)
		for position, token := range row.Tokens {
			fired, err := followers[i].read(ctx, token)
			if err != nil {
				return nil, nil, err
			}
			if position >= row.First() {
				firings[i] = append(firings[i], fired...)
			}
		}
		switch {
		case len(firings[i]) == 0:
		case i > 0 && row.EditedLike(rows[i-1]) && slices.Equal(firings[i], firings[i-1]):
			edited[i].Edits = edited[i-1].Edits // The engine sends shared edits once.
		default:
			edited[i].Edits = slices.Concat(d.edits(firings[i]), row.Edits)
		}
	}
	return edited, followers, nil
}

// directions returns the directions that steer each row, from a layer on.
func (d dispatcher) directions(ctx context.Context, rows []Row, from int) ([][]firing, error) {
	firings := make([][]firing, len(rows))
	memories := d.model.triggers().memories
	for i := range memories {
		direction := &memories[i]
		if direction.Steering == nil || direction.layer < from || direction.Strength.Values()[0] == 0 {
			continue
		}
		open, err := d.model.gateIsOpen(ctx, direction.Trigger, rows)
		if err != nil {
			return nil, err
		}
		for row := range rows {
			if open[row] {
				firings[row] = append(firings[row], firing{direction, 0, Everywhere})
			}
		}
	}
	return firings, nil
}

// gateIsOpen reads a direction's probe on each row's prompt, with no direction steering. Without a gate, it is open.
func (m *Model) gateIsOpen(ctx context.Context, direction nn.Trigger, rows []Row) ([]bool, error) {
	open := slices.Repeat([]bool{true}, len(rows))
	if !direction.Gated() || len(rows) == 0 {
		return open, nil
	}
	// An experiment has many rows in succession with one prompt, which is run once.
	var prompts [][]int32
	promptOf := make([]int, len(rows))
	for i, row := range rows {
		prompt := m.Window(direction.Steering.Prompt(row.Tokens))
		if i == 0 || !slices.Equal(prompt, prompts[len(prompts)-1]) {
			prompts = append(prompts, prompt)
		}
		promptOf[i] = len(prompts) - 1
	}
	streams, err := m.triggers().unsteered().On(m.runtime).lastStreams(ctx, direction.Steering.ProbeLayer, prompts)
	if err != nil {
		return nil, err
	}
	probe, threshold := direction.Probe.Column(0), float64(direction.ProbeThreshold.Values()[0])
	for i, prompt := range promptOf {
		open[i] = vec.Dot(streams.Row(prompt), probe) > threshold
	}
	return open, nil
}

// lastStreams returns the stream after a layer at the last token of each sequence, [B, D].
func (m *Model) lastStreams(ctx context.Context, layer int, sequences [][]int32) (*Tensor, error) {
	site := Residual.At(layer)
	recording, err := m.Run(ctx, Pass{Rows: Rows(sequences...), Record: []Site{site}, LastOnly: true})
	if err != nil {
		return nil, err
	}
	return recording.Last(site), nil
}

// A follower finds the facts' names in one row as it grows. Its zero value finds none.
type follower struct {
	dispatcher
	memories []*triggered
	scanners []*names.Scanner // one for each of those memories
}

func (d dispatcher) follower(from int) follower {
	f := follower{dispatcher: d}
	memories := d.model.triggers().memories
	for i, memory := range memories {
		if memory.Names != nil && memory.layer >= from {
			f.memories = append(f.memories, &memories[i])
			f.scanners = append(f.scanners, memory.Names.Scanner())
		}
	}
	return f
}

// next returns the edits that the row's new token gets. Earlier tokens get none, so their cache holds.
func (f follower) next(ctx context.Context, token int32) ([]Edit, error) {
	fired, err := f.read(ctx, token)
	return f.edits(fired), err
}

func (f follower) read(ctx context.Context, token int32) (fired []firing, err error) {
	for i, memory := range f.memories {
		mention, found := f.scanners[i].Next(f.model.tokenizer.Decode(token))
		if !found {
			continue
		}
		fires, err := f.model.fires(ctx, memory.layer, mention)
		if err != nil {
			return nil, err
		}
		if fires {
			fired = append(fired, firing{memory, mention.Subject, mention.Position})
		}
	}
	return fired, nil
}
