package index

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
)

// Measure removes each of some slots of a layer, or of all, on a uniform sample of
// the text so far. It returns their effects, which later cards carry too.
//
// The sample is 4,096 tokens unless the options set it. Where that would take too long
// for so many slots, their effects are estimated from gradients, and only the 16 that matter most are removed.
func (x *Index) Measure(ctx context.Context, layer int, slots []int) ([]Effect, error) {
	slots, err := x.held(layer, slots)
	if err != nil {
		return nil, err
	}
	x.mu.RLock()
	sample := slices.Clone(x.state.Sample)
	x.mu.RUnlock()
	if len(sample) == 0 {
		return nil, errors.New("the text is too short; give at least two tokens")
	}
	measure := Ablate
	if x.state.LossTokens == 0 && len(slots) > 2*leaders && !affordable(x.model, layer, len(slots)*len(sample)) {
		measure = ablateLeaders
	}
	effects, err := measure(ctx, x.model, AblateRequest{layer, slots, sample})
	if err == nil {
		err = checkLeaders(ctx, x.model, AblateRequest{layer, slots, sample}, effects)
	}
	if err != nil {
		return nil, err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for i, slot := range slots {
		x.state.Tallies[layer][slot].Effect = effects[i]
	}
	return effects, nil
}

// leaders is how many of the slots that matter most are always measured by removal, and not only estimated.
const leaders = 16

// leading returns the indices of the effects by falling divergence, and the slots that matter most.
func leading(slots []int, effects []Effect) (order, best []int) {
	order = vec.Range(len(effects))
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Compare(effects[b].Divergence, effects[a].Divergence)
	})
	for _, i := range order[:min(leaders, len(order))] {
		best = append(best, slots[i])
	}
	return order, best
}

// checkLeaders sets the Agreement of the leading slots, by comparing the default lens with their real effects.
func checkLeaders(ctx context.Context, model *yat.Model, r AblateRequest, effects []Effect) error {
	order, slots := leading(r.Slots, effects)
	cosines, err := lens.Default(model).Check(ctx, model, r.Layer, slots, r.Windows)
	for n := range cosines {
		effects[order[n]].Agreement = cosines[n]
	}
	return err
}

// ablateLeaders estimates every slot's effect, and measures those of the leaders.
func ablateLeaders(ctx context.Context, model *yat.Model, r AblateRequest) ([]Effect, error) {
	effects, err := estimate(ctx, model, r)
	if err != nil {
		return nil, err
	}
	order, slots := leading(r.Slots, effects)
	better, err := Ablate(ctx, model, AblateRequest{r.Layer, slots, r.Windows})
	if err != nil {
		return nil, err
	}
	for n, effect := range better {
		effects[order[n]] = effect
	}
	return effects, nil
}

// affordable reports whether so many windows can run from a layer on in about a minute of a CPU.
func affordable(model *yat.Model, layer, windows int) bool {
	const multiplications = 2e12
	c := model.Config()
	perToken := c.Width * ((c.Layers-layer)*(4*c.Width+2*model.Slots(layer)) + model.Vocabulary())
	return perToken*model.TextWindow()*windows <= multiplications
}
