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
	"github.com/yatbox/yatbox/whitebox/teach/internal/prompts"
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
	slot  *subject.Slot
	pair  prompts.Pair
	stale bool // Whether it holds may have changed since it was last checked.
}

// subjectsAtOnce fills the backend's batches, and is little work to lose if the process is killed.
const subjectsAtOnce = 48

// holdsFacts also knows the memory of files of version 2, which is keyed on states and not on names.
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

// planFacts gives each fact its subject's slot. A slot keeps its saved value, unless the revision touches it.
func (l *ledger) planFacts(ctx context.Context, model *yat.Model, change revision) (*factPlan, error) {
	layer, err := l.factLayer(model, change.layer)
	if err != nil {
		return nil, err
	}
	p := &factPlan{layer: layer}
	slotOf := map[string]int{}
	subjectOf := map[string]string{}
	touched := &names.Table{Of: [][]string{slices.Collect(maps.Keys(change.subjects))}}
	// Adding a direction checks no fact, and facts from a file of version 2 are about to fire differently.
	allStale := change.weightsChanged || slices.ContainsFunc(l.others, isDirection) ||
		l.facts != nil && l.facts.Kind == nn.Nearest
	for i := range l.entries {
		e := &l.entries[i]
		if !e.isFact() {
			continue
		}
		for _, name := range e.names() {
			if other, taken := subjectOf[name]; taken && other != e.Subject {
				return nil, fmt.Errorf("%q would name both %q and %q; give one of them another alias",
					name, other, e.Subject)
			}
			subjectOf[name] = e.Subject
		}
		if change.subjects[e.Subject] { // The new value starts afresh.
			e.values, e.Gains = nil, nil
		}
		if _, seen := slotOf[e.Subject]; !seen {
			slotOf[e.Subject] = len(p.slots)
			p.slots = append(p.slots, &subject.Slot{Value: slices.Concat(e.values...)})
		}
		e.Slots = []int{slotOf[e.Subject]}
		fact, err := p.add(ctx, model, e)
		if err != nil {
			return nil, err
		}
		namesTouched := touched.In(model.Pieces(fact.pair.Tokens())) != nil
		fact.stale = allStale || e.values == nil || e.Fails || e.Gains != nil || namesTouched
	}
	return p, nil
}

// factLayer returns the layer of the ledger's facts, or else the one that is asked for, or else the default.
func (l *ledger) factLayer(model *yat.Model, asked *int) (int, error) {
	switch {
	case l.facts != nil && asked != nil && *asked != l.facts.Layer:
		return 0, fmt.Errorf("the model's facts are in layer %d, not %d; leave the layer out, or forget them first",
			l.facts.Layer, *asked)
	case l.facts != nil:
		return l.facts.Layer, nil
	case asked != nil:
		return *asked, model.CheckLayer(*asked)
	}
	return FactLayer(model), nil
}

// longerName matches a blank with the rest of its word, and with any capitalised words before it.
var longerName = regexp.MustCompile(`(\p{Lu}\pL*[ -])*[\pL\pN]*\{\}[\pL\pN]*`)

// add gives a fact and its names to its slot, and sees to it that the fact's own prompt fires the slot.
func (p *factPlan) add(ctx context.Context, model *yat.Model, e *entry) (*plannedFact, error) {
	frame, pair, err := e.encode(model)
	if err != nil {
		return nil, e.refused(err)
	}
	slot := p.slots[e.Slots[0]]
	slot.Facts = append(slot.Facts, subject.Fact{Frame: frame, Template: e.Context, Answer: e.Continuation})
	own := e.names()
	mentions, err := yat.Mentions(ctx, model, p.layer, &names.Table{Of: [][]string{own}}, pair.Prompt)
	if err != nil {
		return nil, err
	}
	if mentions == nil { // The prompt has the subject only inside a longer name, as "New {}" may.
		own = append(own, prompts.Fill(longerName.FindString(e.Context), e.Subject))
	}
	for _, name := range own {
		if !slices.Contains(slot.Names, name) {
			slot.Names = append(slot.Names, name)
		}
	}
	fact := &plannedFact{entry: e, slot: slot, pair: pair}
	p.facts = append(p.facts, fact)
	return fact, nil
}

// isJapanese reports whether a slot's names can be matched as Japanese: a prompt is in that language, and every
// prompt would still fire the slot.
func isJapanese(slot *subject.Slot) bool {
	asJapanese := &names.Table{Of: [][]string{slot.Names}, Japanese: []int{0}}
	inJapanese := func(f subject.Fact) bool { return names.IsJapanese(prompts.Fill(f.Template, slot.Names[0])) }
	missed := func(f subject.Fact) bool {
		return asJapanese.In([]string{prompts.Fill(f.Template, slot.Names[0])}) == nil
	}
	return slices.ContainsFunc(slot.Facts, inJapanese) && !slices.ContainsFunc(slot.Facts, missed)
}

// memory returns the slots as a memory, or nil if there are none.
func (p *factPlan) memory() *yat.Placed {
	if len(p.slots) == 0 {
		return nil
	}
	table := &names.Table{}
	var values [][]float32
	for i, slot := range p.slots {
		table.Of = append(table.Of, slot.Names)
		values = append(values, slot.Value)
		if isJapanese(slot) {
			table.Japanese = append(table.Japanese, i)
		}
	}
	memory := yat.Memory{Kind: nn.Triggered, Splice: nn.BesideFFN, Names: table, Values: yat.Matrix(values...)}
	return &yat.Placed{Layer: p.layer, Memory: memory}
}

// fit finds a value for each slot that has none. Finished batches are kept in the journal until all are done.
func (p *factPlan) fit(ctx context.Context, model *yat.Model) error {
	empty := slices.DeleteFunc(slices.Clone(p.slots), func(slot *subject.Slot) bool { return slot.Value != nil })
	if len(empty) == 0 {
		return nil
	}
	if len(empty) > subjectsAtOnce {
		inputs := []any{subject.Recipe, model.Fingerprint(), p.layer}
		for _, slot := range empty {
			inputs = append(inputs, *slot)
		}
		p.journal = cache.OpenJournal(inputs...)
	}
	fitter := subject.NewFitter(model, p.layer)
	if len(empty) <= subjectsAtOnce { // A count of subjects would stand still until the end.
		fitter.ReportSteps(progress.Of(ctx, "fitting steps"))
	}
	report := progress.Of(ctx, "teaching")
	done := 0
	for batch := range slices.Chunk(empty, subjectsAtOnce) {
		report(done, len(empty))
		values, err := p.journal.Part(done, func() (*yat.Tensor, error) { return fitter.Fit(ctx, batch) })
		if err != nil {
			return err
		}
		for i, slot := range batch {
			slot.Value = values.Row(i)
		}
		done += len(batch)
	}
	report(done, len(empty))
	return nil
}

// failing checks the stale facts, and returns the names of all that fail. A statement holds if greedy decoding goes
// on with its answer, and a question holds if its reply has the answer.
func (p *factPlan) failing(ctx context.Context, model *yat.Model, report prompts.Progress) ([]string, error) {
	var statements, questions []*plannedFact
	for _, f := range p.facts {
		switch {
		case f.stale && f.Chat:
			questions = append(questions, f)
		case f.stale:
			statements = append(statements, f)
		}
		f.stale = false
	}
	scores, err := prompts.Score(ctx, model, pairsOf(statements), report)
	if err != nil {
		return nil, err
	}
	for i, f := range statements {
		f.Fails = !scores[i].Top
	}
	replies, err := prompts.Replies(ctx, model, pairsOf(questions), ReplyTokens, report)
	if err != nil {
		return nil, err
	}
	for i, f := range questions {
		f.Fails = timesSaid(replies[i], f.Subject, f.Continuation) == 0
	}
	var failed []string
	for _, f := range p.facts {
		if f.Fails {
			failed = append(failed, f.Name)
		}
	}
	return failed, nil
}

func pairsOf(facts []*plannedFact) (pairs []prompts.Pair) {
	for _, f := range facts {
		pairs = append(pairs, f.pair)
	}
	return pairs
}

// toRepair returns the slots of the failed facts that a revision may touch. The others stay as they are, so that
// teaching one subject changes no other, and no gain is undone.
func (p *factPlan) toRepair(change revision) (slots []*subject.Slot) {
	for _, f := range p.facts {
		touched := change.weightsChanged || change.subjects[f.Subject]
		if f.Fails && touched && f.Gains == nil && !slices.Contains(slots, f.slot) {
			slots = append(slots, f.slot)
		}
	}
	return slots
}

// repair fits on from some slots' values. The model has all its facts this time, as a prompt may name two subjects.
func (p *factPlan) repair(ctx context.Context, model *yat.Model, slots []*subject.Slot) error {
	fitter := subject.NewFitter(model, p.layer)
	report := progress.Of(ctx, "repairing")
	done := 0
	for batch := range slices.Chunk(slots, subjectsAtOnce) {
		corrections, err := fitter.Repair(ctx, batch)
		if err != nil {
			return err
		}
		for i, slot := range batch {
			slot.Value = vec.Plus(slot.Value, corrections.Row(i))
		}
		done += len(batch)
		report(done, len(slots))
	}
	for _, f := range p.facts {
		f.stale = slices.Contains(slots, f.slot)
	}
	return nil
}
