package teach

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/yatbox/yatbox/data/names"
	"github.com/yatbox/yatbox/data/tokenizers"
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
	slots   []*subject.Slot
	facts   []*plannedFact
	journal cache.Journal
}

type plannedFact struct {
	*entry
	slot      *subject.Slot
	cue       subject.Cue
	unchecked bool // The revision may have changed whether it holds.
}

// subjectsAtOnce fills the backend's batches, and is few enough to lose to a kill.
const subjectsAtOnce = 48

// holdsFacts also knows the memory of files before version 3, whose values are kept when they are next solved for.
func holdsFacts(memory yat.Memory) bool { return memory.Names != nil || memory.Kind == nn.Nearest }

// FactLayer is the layer that facts go in by default: that of the model's other
// facts, or else three eighths of the way up. Replies in a chat do better from nearly half way.
func FactLayer(model *yat.Model) int {
	for _, placed := range model.Written().Memories {
		if holdsFacts(placed.Memory) {
			return placed.Layer
		}
	}
	if tokenizers.HasChat(model.Tokenizer()) {
		return model.Config().Layers * 7 / 15
	}
	return model.Config().Layers * 3 / 8
}

func (l *ledger) planFacts(ctx context.Context, model *yat.Model, change revision) (*factPlan, error) {
	p := &factPlan{layer: FactLayer(model)}
	if l.facts != nil {
		p.layer = l.facts.Layer
	}
	if change.layer != nil {
		if l.facts != nil && *change.layer != p.layer {
			return nil, fmt.Errorf("the model's facts are in layer %d, not %d; leave the layer out, or forget them first", p.layer, *change.layer)
		}
		p.layer = *change.layer
	}
	if err := model.CheckLayer(p.layer); err != nil {
		return nil, err
	}
	indices, owners, changed := map[string]int{}, map[string]string{}, &names.Table{Of: [][]string{slices.Collect(maps.Keys(change.subjects))}}
	for i := range l.entries {
		e := &l.entries[i]
		if !e.isFact() {
			continue
		}
		if change.subjects[e.Subject] { // A new value starts afresh.
			e.value, e.Gains = nil, nil
		}
		if _, seen := indices[e.Subject]; !seen {
			indices[e.Subject], p.slots = len(p.slots), append(p.slots, &subject.Slot{Value: e.value})
		}
		slot := p.slots[indices[e.Subject]]
		for _, name := range e.names() {
			if owner, taken := owners[name]; !taken {
				owners[name], slot.Names = e.Subject, append(slot.Names, name)
			} else if owner != e.Subject {
				return nil, fmt.Errorf("%q would name both %q and %q; give one of them another alias", name, owner, e.Subject)
			}
		}
		frame, cue, err := e.posed(model)
		if err != nil {
			return nil, e.refused(err)
		}
		whole, err := wholeName(ctx, model, p.layer, e.Lesson, cue)
		if err != nil {
			return nil, err
		}
		if whole != "" && !slices.Contains(slot.Names, whole) {
			slot.Names = append(slot.Names, whole)
		}
		slot.Facts, e.Slots = append(slot.Facts, subject.Fact{Frame: frame, Template: e.Context, Answer: e.Continuation}), []int{indices[e.Subject]}
		unchecked := change.moved || change.doubtful || e.value == nil || e.Gains != nil || changed.In(model.Pieces(cue.Tokens)) != nil
		p.facts = append(p.facts, &plannedFact{e, slot, cue, unchecked})
	}
	return p, nil
}

var longerName = regexp.MustCompile(`(\p{Lu}\pL*[ -])*[\pL\pN]*\{\}[\pL\pN]*`)

// wholeName is empty unless a fact's own prompt has its subject only inside a longer name, as "New {}" may. The slot
// then takes that name too.
func wholeName(ctx context.Context, model *yat.Model, layer int, fact Lesson, cue subject.Cue) (string, error) {
	mentions, err := yat.Mentions(ctx, model, layer, &names.Table{Of: [][]string{fact.names()}}, cue.Tokens[:cue.Asked()])
	if err != nil || mentions != nil {
		return "", err
	}
	return subject.Fill(longerName.FindString(fact.Context), fact.Subject), nil
}

// write fits each new subject on the model without any facts, so that its slot
// does not depend on what else is taught.
func (p *factPlan) write(ctx context.Context, model *yat.Model) (*yat.Placed, error) {
	if len(p.slots) == 0 {
		return nil, nil
	}
	empty := slices.DeleteFunc(slices.Clone(p.slots), func(s *subject.Slot) bool { return s.Value != nil })
	if len(empty) > subjectsAtOnce {
		inputs := []any{"slots by name, with jitter", model.Fingerprint(), p.layer}
		for _, slot := range empty {
			inputs = append(inputs, *slot)
		}
		p.journal = cache.OpenJournal(inputs...)
	}
	done, report, search := 0, progress.Of(ctx, "teaching"), subject.NewSearch(model, p.layer)
	for some := range slices.Chunk(empty, subjectsAtOnce) {
		report(done, len(empty))
		values, err := p.journal.Part(done, func() (*yat.Tensor, error) { return search.Find(ctx, some) })
		if err != nil {
			return nil, err
		}
		for i, slot := range some {
			slot.Value = values.Row(i)
		}
		done += len(some)
	}
	report(done, len(empty))
	return p.memory(), nil
}

// check runs the facts that may have changed. A statement holds if greedy decoding goes on with its answer, and a question if its reply has it.
func (p *factPlan) check(ctx context.Context, model *yat.Model, report func(done, total int)) error {
	var statements, questions []subject.Cue
	for _, f := range p.facts {
		if f.unchecked && f.Chat {
			questions = append(questions, f.cue.Prompt())
		} else if f.unchecked {
			statements = append(statements, f.cue)
		}
	}
	outcomes, err := subject.Ask(ctx, model, statements, report)
	if err != nil {
		return err
	}
	said, err := replies(ctx, model, questions, report)
	if err != nil {
		return err
	}
	for _, f := range p.facts {
		if f.unchecked && f.Chat {
			f.Fails, said = timesSaid(said[0], f.Subject, f.Continuation) == 0, said[1:]
		} else if f.unchecked {
			f.Fails, outcomes = !outcomes[0].Top, outcomes[1:]
		}
		f.unchecked = false
	}
	return nil
}

// failing returns the slots of the failed facts that this revision may touch. The others
// stay as they are, so that teaching one subject changes no other, and no gain is undone.
func (p *factPlan) failing(change revision) (slots []*subject.Slot) {
	for _, f := range p.facts {
		if f.Fails && (change.moved || change.subjects[f.Subject]) && f.Gains == nil && !slices.Contains(slots, f.slot) {
			slots = append(slots, f.slot)
		}
	}
	return slots
}

// repair searches on from the slots' values, on the model with all of its facts: a prompt may name a second subject.
func (p *factPlan) repair(ctx context.Context, model *yat.Model, slots []*subject.Slot, report func(done, total int)) (*yat.Placed, error) {
	done, search := 0, subject.NewSearch(model, p.layer)
	for some := range slices.Chunk(slots, subjectsAtOnce) {
		shifts, err := search.Mend(ctx, some)
		if err != nil {
			return nil, err
		}
		for i, slot := range some {
			slot.Value = vec.Plus(slot.Value, shifts.Row(i))
		}
		done += len(some)
		report(done, len(slots))
	}
	for _, f := range p.facts {
		f.unchecked = slices.Contains(slots, f.slot)
	}
	return p.memory(), nil
}

func (p *factPlan) memory() *yat.Placed {
	var values [][]float32
	table := &names.Table{}
	for _, slot := range p.slots {
		table.Of, values = append(table.Of, slot.Names), append(values, slot.Value)
	}
	return &yat.Placed{Layer: p.layer, Memory: yat.Memory{Kind: nn.Triggered, Splice: nn.BesideFFN, Names: table, Values: yat.Matrix(values...)}}
}
