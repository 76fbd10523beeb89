package subject

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// The settings of the search for a slot's value. docs/editing.md says how they were chosen.
const (
	firstStride = 0.5 // times the stream's length
	shrinking   = 0.9
	leastStride = 0.1
	momentum    = 0.5

	enough = 0.5 // a token this likely is the top one
	ample  = 0.9 // and one this likely stays so through another step

	freeSteps, guardedSteps, mostSteps = 2, 7, 24

	guardWeight, echoWeight, passageWeight = 0.6, 2, 8
	echoMargin                             = 1 // in logits: an echo is pushed down before it comes top
)

type valueSearch struct {
	*Slot
	own            []Probe // the slot's cues, each with its echo
	telltales      []int32 // the answers' first tokens, less any that are only white space
	shift, heading []float32
	least          float32 // of the answers' probabilities, at the last trial
}

// FindValues returns, for each slot, what to add to the stream after a layer so
// that its subject brings out all of its answers. Each search stops when it is
// done, and they run together only to fill batches.
func FindValues(ctx context.Context, model *yat.Model, layer int, slots []*Slot) ([][]float32, error) {
	return searchFrom(ctx, model, layer, slots, 0)
}

// MendValues is [FindValues] on a model that has the slots already. It takes
// short, unguarded steps, and no more of them than the answers need.
func MendValues(ctx context.Context, model *yat.Model, layer int, slots []*Slot) ([][]float32, error) {
	return searchFrom(ctx, model, layer, slots, guardedSteps)
}

func searchFrom(ctx context.Context, model *yat.Model, layer int, slots []*Slot, step int) (values [][]float32, err error) {
	if len(slots) == 0 {
		return nil, nil
	}
	prober := NewProber(model, yat.FFNOutput.At(layer))
	active, err := startSearches(ctx, prober, slots)
	for _, s := range active {
		values = append(values, s.shift)
	}
	for ; step < mostSteps && len(active) > 0 && err == nil; step++ {
		active, err = stepAll(ctx, prober, active, step)
	}
	return values, err
}

func startSearches(ctx context.Context, prober *Prober, slots []*Slot) (searches []*valueSearch, err error) {
	config := prober.model.Config()
	var cues []Cue
	for _, slot := range slots {
		s := &valueSearch{Slot: slot, shift: make([]float32, config.Width), heading: make([]float32, config.Width)}
		for _, cue := range slot.Cues {
			if strings.TrimSpace(prober.model.Tokenizer().Decode(cue.Answer[0])) != "" {
				s.telltales = append(s.telltales, cue.Answer[0])
			}
			cues = append(cues, cue.echoed(config.Context))
		}
		searches = append(searches, s)
	}
	probes, err := prober.Prepare(ctx, cues)
	if err != nil {
		return nil, err
	}
	for _, s := range searches {
		s.own, probes = probes[:len(s.Cues)], probes[len(s.Cues):]
	}
	return searches, nil
}

// stepAll takes a step in each search, and returns those that are not done.
func stepAll(ctx context.Context, prober *Prober, searches []*valueSearch, step int) (going []*valueSearch, err error) {
	trials, err := trialsOf(ctx, prober, searches, step)
	if err != nil {
		return nil, err
	}
	gradients, err := prober.Gradients(ctx, trials)
	if err != nil {
		return nil, err
	}
	for i, s := range searches {
		if step >= guardedSteps && s.least >= enough {
			continue
		}
		if s.advance(gradients[i], step); step < guardedSteps-1 || s.least < ample {
			going = append(going, s)
		}
	}
	return going, nil
}

// A term is a cue's share of a search's loss.
type term struct {
	Cue
	probe *Probe // if it is ready from an earlier step
	loss  func(logits [][]float32)
}

// termsAt leaves the guard out of the first steps, where there is nothing to guard
// against, and out of the last, where a stubborn fact matters more.
func (s *valueSearch) termsAt(model *yat.Model, step int, sequel *passage) (terms []term) {
	guarded := freeSteps <= step && step < guardedSteps
	for i, own := range s.own {
		t := term{own.Cue, &own, func(logits [][]float32) { s.answerLoss(s.Cues[i].Answer, logits, guarded) }}
		if step%2 == 1 && step/2 < len(asides) {
			t.Cue, t.probe = own.withAside(model, asides[step/2]), nil
		}
		terms = append(terms, t)
	}
	bare := func(template string) Cue { return Within(model, template, s.Subject, s.Cues[0].UpToSubject()) }
	if guarded {
		terms = append(terms, term{Cue: bare(guards[step-freeSteps]), loss: func(logits [][]float32) { discourage(logits[0], s.telltales, guardWeight, 0) }})
	}
	if sequel != nil {
		if cue := sequel.after(bare(Blank)); len(cue.Tokens) <= model.Config().Context {
			terms = append(terms, term{Cue: cue, loss: sequel.loss})
		}
	}
	return terms
}

func trialsOf(ctx context.Context, prober *Prober, searches []*valueSearch, step int) (trials []Trial, err error) {
	sequel, err := readPassage(ctx, prober.model, passages[step])
	if err != nil {
		return nil, err
	}
	terms := make([][]term, len(searches))
	var cues []Cue
	for i, s := range searches {
		terms[i] = s.termsAt(prober.model, step, sequel)
		for _, t := range terms[i] {
			if t.probe == nil {
				cues = append(cues, t.Cue)
			}
		}
	}
	fresh, err := prober.Prepare(ctx, cues)
	if err != nil {
		return nil, err
	}
	for i, s := range searches {
		trial := Trial{Shift: s.shift, Loss: func(probe int, logits [][]float32) { terms[i][probe].loss(logits) }}
		for _, t := range terms[i] {
			if t.probe == nil {
				t.probe, fresh = &fresh[0], fresh[1:]
			}
			trial.Probes = append(trial.Probes, *t.probe)
		}
		s.least, trials = 1, append(trials, trial)
	}
	return trials, nil
}

// answerLoss raises the log-odds of an answer, and lowers those of its echo.
func (s *valueSearch) answerLoss(answer []int32, logits [][]float32, guarded bool) {
	s.least = min(s.least, encourage(logits[:len(answer)], answer, guarded))
	for _, echo := range logits[len(answer):] {
		if guarded {
			discourage(echo, s.telltales, echoWeight, echoMargin)
		} else {
			clear(echo)
		}
	}
}

func (s *valueSearch) advance(gradient []float32, step int) {
	vec.Scale(s.heading, momentum)
	vec.AddScaled(s.heading, 1, unit(gradient))
	stride := max(firstStride*math.Pow(shrinking, float64(step)), leastStride)
	vec.AddScaled(s.shift, -stride*s.own[0].StreamLength(), unit(slices.Clone(s.heading)))
}
