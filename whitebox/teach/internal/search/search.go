// Package search finds a shift of one site, at the last token of a subject, that changes what a model then predicts.
// ROME, MEMIT and facts' slots all get their values from it. They differ in their [Objective] and their [Optimizer].
package search

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// An Objective says what a shift should achieve.
type Objective interface {
	// Batch returns what a step tries the shift on.
	Batch(ctx context.Context, step int) (Batch, error)
	// Met is given a prediction for each target of each of that batch's examples. It reports whether the search can
	// stop with the shift as it was tried.
	Met(step int, predictions [][]Prediction) bool
}

// A Batch is the examples of one step.
type Batch struct {
	Examples []Example
	// Noise is the length of a random vector that is added to the shift for this step, relative to the shift's own.
	Noise float64
}

// A Problem is the search for one shift.
type Problem struct {
	Objective
	Optimizer
}

// A Search solves problems at one site of a model.
type Search struct {
	// Progress, if set, is told of each step. A search that ends early skips to the total.
	Progress func(done, total int)

	model *yat.Model
	site  yat.Site
	// prefixes has the state after the tokens that many examples begin with, such as a chat's system prompt.
	prefixes map[string]*yat.Past
}

// New returns the search at a site.
func New(model *yat.Model, site yat.Site) *Search {
	// What the FFN adds to the stream may as well be added as the next layer starts, which spares running its layer.
	if site.Kind == nn.RawFFN && model.Weights().Blocks[site.Layer].Plain() {
		site.Kind = yat.FFNOutput
	}
	if (site.Kind == yat.FFNOutput || site.Kind == yat.Residual) && site.Layer < model.LastLayer() {
		site = yat.Input.At(site.Layer + 1)
	}
	return &Search{model: model, site: site, prefixes: map[string]*yat.Past{}}
}

// A solver is the state of one problem's search.
type solver struct {
	Problem
	shift []float32
	// streamNorm is the length of the stream at the subject, in the first example.
	streamNorm float64
	// kept has the examples that will come again, by their tokens, with all that no shift changes worked out.
	kept map[string]*cachedRow
}

// Solve takes the steps numbered from first up to end, starting from a shift of zero, and returns a row with each
// problem's shift. The problems are independent, and run together only to fill batches.
func (s *Search) Solve(ctx context.Context, problems []Problem, first, end int) (*yat.Tensor, error) {
	shifts := yat.Filled(0, len(problems), s.model.Config().Width)
	var active []*solver
	for i, problem := range problems {
		active = append(active, &solver{Problem: problem, shift: shifts.Row(i), kept: map[string]*cachedRow{}})
	}
	for step := first; step < end && len(active) > 0; step++ {
		s.report(step, end)
		var err error
		if active, err = s.step(ctx, active, step); err != nil {
			return nil, err
		}
	}
	s.report(end, end)
	return shifts, nil
}

func (s *Search) report(done, total int) {
	if s.Progress != nil {
		s.Progress(done, total)
	}
}

// step tries each solver's shift and moves it. It returns the solvers that are not done.
func (s *Search) step(ctx context.Context, solvers []*solver, step int) (active []*solver, err error) {
	var all []*evaluation
	bySolver := make([][]*evaluation, len(solvers))
	for i, solver := range solvers {
		batch, err := solver.Batch(ctx, step)
		if err != nil {
			return nil, err
		}
		shift := withNoise(solver.shift, batch.Noise, step)
		for _, example := range batch.Examples {
			e := &evaluation{Example: example, shift: shift, cached: solver.kept[example.key()]}
			bySolver[i] = append(bySolver[i], e)
			all = append(all, e)
		}
	}
	if err := s.evaluate(ctx, all); err != nil {
		return nil, err
	}
	for i, solver := range solvers {
		if solver.update(step, bySolver[i]) {
			active = append(active, solver)
		}
	}
	return active, nil
}

// update moves the shift along the summed gradient of a step's examples, unless the objective is met. It reports
// whether it did.
func (s *solver) update(step int, evaluations []*evaluation) bool {
	gradient := make([]float32, len(s.shift))
	var predictions [][]Prediction
	for _, e := range evaluations {
		vec.AddScaled(gradient, 1, e.gradient)
		predictions = append(predictions, e.predictions)
		if e.Recurs {
			s.kept[e.key()] = e.cached
		}
		if s.streamNorm == 0 {
			s.streamNorm = vec.Norm(e.cached.row.Input.Row(e.Subject[len(e.Subject)-1]))
		}
	}
	if s.Met(step, predictions) {
		return false
	}
	s.Step(step, s.shift, gradient, s.streamNorm)
	return true
}

// key is the same for examples that can share a [cachedRow].
func (e Example) key() string { return fmt.Sprint(e.Tokens, e.Subject, len(e.Targets), e.kept()) }

// withNoise draws the same noise for every problem, so that no result depends on which others were solved with it.
func withNoise(shift []float32, noise float64, step int) []float32 {
	spread := noise * vec.Norm(shift) / math.Sqrt(float64(len(shift)))
	return vec.Plus(shift, vec.Normal(rand.New(rand.NewPCG(uint64(step), 1)), len(shift), spread))
}
