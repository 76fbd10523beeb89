package teach

import (
	"context"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/cache"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/teach/internal/subject"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A factPlan gives a slot to each subject.
type factPlan struct {
	layer   int
	centre  []float32 // of ordinary inputs; it stays as it is, so that one subject's slot never moves another's
	slots   []*subject.Slot
	cues    []subject.Cue
	names   []string // of each cue's memory
	owners  []*subject.Slot
	scaled  map[*subject.Slot]bool // No repair may undo their gains.
	journal cache.Journal
}

// subjectsAtOnce fills the backend's batches, and is few enough to lose to a kill.
const subjectsAtOnce = 128

// FactLayer is the layer that facts go in by default: that of the model's other
// facts, or else a third of the way up.
func FactLayer(model *yat.Model) int {
	for _, placed := range model.Written().Memories {
		if placed.Kind == nn.Nearest {
			return placed.Layer
		}
	}
	return model.Config().Layers / 3
}

func (l *ledger) planFacts(model *yat.Model, change revision) (*factPlan, error) {
	p := &factPlan{layer: FactLayer(model), scaled: map[*subject.Slot]bool{}}
	if change.layer != nil {
		if l.facts != nil && *change.layer != p.layer {
			return nil, fmt.Errorf("the model's facts are in layer %d, not %d; leave the layer out, or forget them first", p.layer, *change.layer)
		}
		p.layer = *change.layer
	}
	if l.facts != nil {
		p.centre = l.facts.Centre.Values()
	}
	indices := map[string]int{}
	for i := range l.entries {
		e := &l.entries[i]
		if !e.isFact() {
			continue
		}
		cue, err := subject.Pose(model, e.Context, e.Subject, e.Continuation)
		if err != nil {
			return nil, e.refused(err)
		}
		if _, seen := indices[e.Subject]; !seen {
			slot := &subject.Slot{Subject: e.Subject}
			p.scaled[slot] = e.Gains != nil && !change.subjects[e.Subject]
			if !change.subjects[e.Subject] {
				old := e.Slots[0]
				slot.Key, slot.Threshold, slot.Value = l.facts.Keys.Column(old), l.facts.Threshold.Values()[old], l.facts.Values.Row(old)
			}
			indices[e.Subject], p.slots = len(p.slots), append(p.slots, slot)
		}
		slot := p.slots[indices[e.Subject]]
		if !p.scaled[slot] { // A new value starts afresh.
			e.Gains = nil
		}
		slot.Cues, e.Slots = append(slot.Cues, cue), []int{indices[e.Subject]}
		p.cues, p.names, p.owners = append(p.cues, cue), append(p.names, e.Name), append(p.owners, slot)
	}
	return p, model.CheckLayer(p.layer)
}

// write solves each new subject on the model without any facts, so that its slot
// does not depend on what else is taught.
func (p *factPlan) write(ctx context.Context, model *yat.Model, change revision) (_ *yat.Placed, err error) {
	if len(p.slots) == 0 {
		return nil, nil
	}
	if p.centre == nil || change.moved {
		if p.centre, err = subject.Centre(ctx, model, p.layer); err != nil {
			return nil, err
		}
	}
	stale := slices.DeleteFunc(slices.Clone(p.slots), func(s *subject.Slot) bool { return s.Key != nil && !change.moved })
	if len(stale) > subjectsAtOnce {
		inputs := []any{"slots", model.Fingerprint(), p.layer, p.centre}
		for _, slot := range stale {
			inputs = append(inputs, *slot)
		}
		p.journal = cache.OpenJournal(inputs...)
	}
	done, report, width := 0, progress.Of(ctx, "teaching"), len(p.centre)
	for some := range slices.Chunk(stale, subjectsAtOnce) {
		report(done, len(stale))
		solved, err := p.journal.Part(done, func() (*yat.Tensor, error) { return p.solved(ctx, model, some) })
		if err != nil {
			return nil, err
		}
		for i, slot := range some {
			slot.Key, slot.Value, slot.Threshold = solved.Row(i)[:width], solved.Row(i)[width:2*width], solved.Row(i)[2*width]
		}
		done += len(some)
	}
	report(done, len(stale))
	return p.memory(), nil
}

// solved returns a row for each slot: its key, its value and its threshold. Slots that have values keep them.
func (p *factPlan) solved(ctx context.Context, model *yat.Model, slots []*subject.Slot) (*yat.Tensor, error) {
	if err := subject.FindKeys(ctx, model, p.layer, p.centre, slots); err != nil {
		return nil, err
	}
	empty := slices.DeleteFunc(slices.Clone(slots), func(s *subject.Slot) bool { return s.Value != nil })
	values, err := subject.FindValues(ctx, model, p.layer, empty)
	if err != nil {
		return nil, err
	}
	for i, slot := range empty {
		slot.Value = values[i]
	}
	rows := make([][]float32, len(slots))
	for i, slot := range slots {
		rows[i] = slices.Concat(slot.Key, slot.Value, []float32{slot.Threshold})
	}
	return yat.Matrix(rows...), nil
}

// failing returns the slots of the failed facts that this revision may touch.
// The others stay as they are, so that teaching one subject changes no other.
func (p *factPlan) failing(failed []string, change revision) (slots []*subject.Slot) {
	for i, slot := range p.owners {
		if slices.Contains(failed, p.names[i]) && (change.moved || change.subjects[slot.Subject]) && !p.scaled[slot] && !slices.Contains(slots, slot) {
			slots = append(slots, slot)
		}
	}
	return slots
}

// repair searches on from the slots' values, on the model with all of its facts.
// A prompt may fire a second slot, as "New York Times" fires that of "New York".
func (p *factPlan) repair(ctx context.Context, model *yat.Model, slots []*subject.Slot, report func(done, total int)) (*yat.Placed, error) {
	done := 0
	for some := range slices.Chunk(slots, subjectsAtOnce) {
		shifts, err := subject.MendValues(ctx, model, p.layer, some)
		if err != nil {
			return nil, err
		}
		for i, slot := range some {
			vec.AddScaled(shifts[i], 1, slot.Value)
			slot.Value = shifts[i]
		}
		done += len(some)
		report(done, len(slots))
	}
	return p.memory(), nil
}

func (p *factPlan) memory() *yat.Placed {
	var keys, values [][]float32
	var thresholds []float32
	for _, slot := range p.slots {
		keys, values, thresholds = append(keys, slot.Key), append(values, slot.Value), append(thresholds, slot.Threshold)
	}
	return &yat.Placed{Layer: p.layer, Memory: yat.Memory{
		Kind: nn.Nearest, Splice: nn.BesideFFN, Keys: yat.Matrix(keys...).Transposed(), Values: yat.Matrix(values...),
		Threshold: nn.NewTensor(thresholds, len(thresholds)), Centre: nn.NewTensor(p.centre, len(p.centre)),
	}}
}
