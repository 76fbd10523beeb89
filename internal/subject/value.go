package subject

import (
	"context"
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// The settings of the search for a slot's value. docs/editing.md says how they were chosen.
const (
	firstStride = 0.5 // times the stream's length
	shrinking   = 0.9
	leastStride = 0.1
	momentum    = 0.5
	enough      = 0.7 // the probability of each token of each answer

	leastSteps, guardedSteps, mostSteps = 4, 10, 24

	guardWeight = 0.75
	guardLevel  = 0.018 // the probability above which a guard pushes back hard
)

// guards are prompts of no particular relation, on which a new answer should stay
// unlikely. Each step takes the next. None is used to measure spill.
var guards = []string{
	"{} was seen in", "{} is known for", "{} was praised by", "{} is called the",
	"{} appeared on", "{} was spotted at", "{} is also a", "{} reminds me of",
}

type valueSearch struct {
	*Slot
	own            []Probe
	shift, heading []float32
	least          float32 // of the answers' probabilities, at the last trial
}

// FindValues returns, for each slot, what to add to the stream after a layer so
// that its subject brings out all of its answers. Each search stops when it is
// done, and they run together only to fill batches.
func FindValues(ctx context.Context, model *yat.Model, layer int, slots []*Slot) (values [][]float32, err error) {
	if len(slots) == 0 {
		return nil, nil
	}
	prober := NewProber(model, yat.FFNOutput.At(layer))
	var cues []Cue
	for _, slot := range slots {
		cues = append(cues, slot.Cues...)
	}
	probes, err := prober.Prepare(ctx, cues)
	if err != nil {
		return nil, err
	}
	var active []*valueSearch
	for _, slot := range slots {
		width := model.Config().Width
		s := &valueSearch{Slot: slot, own: probes[:len(slot.Cues)], shift: make([]float32, width), heading: make([]float32, width)}
		active, values, probes = append(active, s), append(values, s.shift), probes[len(slot.Cues):]
	}
	for step := 0; step < mostSteps && len(active) > 0; step++ {
		trials, err := trialsOf(ctx, prober, active, step)
		if err != nil {
			return nil, err
		}
		gradients, err := prober.Gradients(ctx, trials)
		if err != nil {
			return nil, err
		}
		going := active[:0]
		for i, s := range active {
			if s.least < enough || step < leastSteps {
				s.advance(gradients[i], step)
				going = append(going, s)
			}
		}
		active = going
	}
	return values, nil
}

// trialsOf leaves the guard out of the first step, where there is nothing to guard
// against, and out of the last, where a stubborn fact matters more.
func trialsOf(ctx context.Context, prober *Prober, searches []*valueSearch, step int) ([]Trial, error) {
	trials, cues := make([]Trial, len(searches)), make([]Cue, len(searches))
	for i, s := range searches {
		s.least, trials[i] = 1, Trial{Shift: s.shift, Probes: slices.Clone(s.own), Loss: s.loss}
		cues[i] = Within(prober.model, guards[step%len(guards)], s.Subject, s.Cues[0].UpToSubject())
	}
	if step == 0 || step >= guardedSteps {
		return trials, nil
	}
	probes, err := prober.Prepare(ctx, cues)
	for i, probe := range probes {
		trials[i].Probes = append(trials[i].Probes, probe)
	}
	return trials, err
}

// loss is the answers' cross-entropy and, on the guard, log(1 + p/guardLevel) for each answer's first token.
func (s *valueSearch) loss(probe int, logits [][]float32) {
	for _, row := range logits {
		Softmax(row)
	}
	if probe < len(s.own) {
		for i, token := range s.own[probe].Answer {
			s.least = min(s.least, logits[i][token])
			logits[i][token]--
		}
		return
	}
	p, pushes := logits[0], make([]float32, len(s.own))
	for i, own := range s.own {
		pushes[i] = guardWeight * p[own.Answer[0]] / (p[own.Answer[0]] + guardLevel)
	}
	vec.Scale(p, -vec.Sum(pushes))
	for i, own := range s.own {
		p[own.Answer[0]] += pushes[i]
	}
}

func (s *valueSearch) advance(gradient []float32, step int) {
	vec.Scale(s.heading, momentum)
	vec.AddScaled(s.heading, 1, unit(gradient))
	stride := max(firstStride*math.Pow(shrinking, float64(step)), leastStride)
	vec.AddScaled(s.shift, -stride*s.own[0].StreamLength(), unit(slices.Clone(s.heading)))
}
