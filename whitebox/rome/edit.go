package rome

import (
	"context"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/linear"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// Edited is an edited model, and the patch that makes it from its base.
type Edited struct {
	Model *yat.Model
	Patch yat.Patch
}

// MaxFacts is the most facts that one call takes.
const MaxFacts = 10_000

// Edit returns the model with every fact changed to its new answer.
func Edit(ctx context.Context, model *yat.Model, facts []Fact, o Options) (_ *Edited, err error) {
	defer device.Catch(&err)
	o = device.Must(o.resolved(model))
	facts = device.Must(normalised(facts))
	device.Check(checkConflicts(facts))
	requests := requestsOf(model, facts)
	edited := &Edited{Model: model, Patch: yat.Patch{Base: model.Fingerprint()}}
	covariances := o.covariances(ctx, model, edited.Patch.Base)
	if o.Method == MEMIT {
		o.memit(ctx, edited, requests, covariances)
		return edited, nil
	}
	progress := o.Progress
	o.Progress = nil
	for i, r := range requests {
		edited.apply(o.rankOneUpdates(ctx, edited.Model, []request{r}, covariances[o.Layers[0]])[0])
		if progress != nil {
			progress(i+1, len(requests))
		}
	}
	return edited, nil
}

func requestsOf(model *yat.Model, facts []Fact) (requests []request) {
	if len(facts) > MaxFacts {
		panic(fmt.Errorf("there are %d facts; the limit is %d", len(facts), MaxFacts))
	}
	for _, fact := range facts {
		requests = append(requests, requestOf(model, fact))
	}
	return requests
}

func checkConflicts(facts []Fact) error {
	answers := map[string]string{}
	for _, fact := range facts {
		if other, seen := answers[fact.Text()]; seen && other != fact.New {
			return fmt.Errorf("two facts answer %q differently, with %q and %q; keep one", fact.Text(), other, fact.New)
		}
		answers[fact.Text()] = fact.New
	}
	return nil
}

func (e *Edited) apply(update yat.Update) {
	e.Model = device.Must(e.Model.WithUpdates(update))
	e.Patch.Updates = append(e.Patch.Updates, update)
}

func (m matrix) keysOf(vectors [][]float32) *yat.Tensor {
	for i, vector := range vectors {
		vectors[i] = vector[:m.keyWidth]
	}
	return yat.Matrix(vectors...)
}

// rankOneUpdates returns ROME's update for each request alone. With u = C⁻¹k, adding
// u·shiftᵀ/(u·k) moves the output for the subject's key k by the shift, and others least.
// The same prefix-averaged key serves both sides: mixing two can collapse the model.
func (o Options) rankOneUpdates(ctx context.Context, model *yat.Model, requests []request, c *covariance) (updates []yat.Update) {
	m := o.matrixIn(model, o.Layers[0])
	shifts := findShifts(ctx, model, requests, m.output, romeClamp, o.Progress)
	keys := m.keysOf(atSubjects(ctx, model, requests, m.keys)[m.keys])
	solved := c.solve(keys)
	for i, shift := range shifts {
		left := slices.Clone(solved.Row(i))
		vec.Scale(left, 1/vec.Dot(left, keys.Row(i)))
		updates = append(updates, yat.Update{Name: m.name, Left: yat.Matrix(left), Right: yat.Matrix(shift)})
	}
	return updates
}

// memit finds what the stream should be after the last edited layer. Each layer
// in turn then makes up an equal share of what is still missing.
func (o Options) memit(ctx context.Context, edited *Edited, requests []request, covariances map[int]*covariance) {
	stream := yat.Residual.At(o.Layers[len(o.Layers)-1])
	goals := findShifts(ctx, edited.Model, requests, stream, memitClamp, o.Progress)
	for done, layer := range o.Layers {
		m := o.matrixIn(edited.Model, layer)
		now := atSubjects(ctx, edited.Model, requests, m.keys, stream)
		missing := make([][]float32, len(requests))
		for i := range requests {
			if done == 0 {
				vec.AddScaled(goals[i], 1, now[stream][i])
			}
			missing[i] = vec.Minus(goals[i], now[stream][i])
			vec.Scale(missing[i], 1/float64(len(o.Layers)-done))
		}
		// (λC + KᵀK)⁻¹Kᵀ = C⁻¹Kᵀ(λI + KC⁻¹Kᵀ)⁻¹, which needs only a facts × facts solve.
		keys := m.keysOf(now[m.keys])
		left := covariances[layer].solve(keys)
		var overlaps mat.Dense
		overlaps.Mul(linear.Dense(keys), linear.Dense(left).T())
		system := mat.NewSymDense(len(requests), overlaps.RawMatrix().Data)
		for i := range requests {
			system.SetSym(i, i, system.At(i, i)+covarianceWeight)
		}
		edited.apply(yat.Update{Name: m.name, Left: left, Right: device.Must(linear.Solve(system, yat.Matrix(missing...)))})
	}
}
