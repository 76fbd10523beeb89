package whitebox

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// Measure removes each of some slots of a layer, or of all, on a uniform sample of
// the text so far. It returns their effects, which later cards carry too. Progress may be nil.
//
// The sample is 4,096 tokens unless the options set it. Where that would take too long
// for so many slots, each is first measured on a part, and only the leaders on the whole.
func (x *Index) Measure(ctx context.Context, layer int, slots []int, progress func(done, total int)) ([]Effect, error) {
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
	first := len(sample)
	if x.state.LossTokens == 0 && len(slots) > leaders {
		first = min(first, affordableWindows(x.model, layer, len(slots)))
	}
	effects, err := ablateLeaders(ctx, x.model, AblateRequest{layer, slots, sample, progress}, first)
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

// leaders is how many slots are always measured on the whole sample.
const leaders = 32

// ablateLeaders measures every slot on the first few windows, and the leaders on all.
func ablateLeaders(ctx context.Context, model *yat.Model, r AblateRequest, first int) ([]Effect, error) {
	if first == len(r.Windows) {
		return Ablate(ctx, model, r)
	}
	screened := first * len(r.Slots)
	after := func(runs int) func(done, total int) {
		return func(done, _ int) { tell(r.Progress, runs+done, screened+leaders*len(r.Windows)) }
	}
	effects, err := Ablate(ctx, model, AblateRequest{r.Layer, r.Slots, r.Windows[:first], after(0)})
	if err != nil {
		return nil, err
	}
	order := vec.Range(len(effects))
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(effects[b].Divergence, effects[a].Divergence) })
	again := AblateRequest{Layer: r.Layer, Windows: r.Windows, Progress: after(screened)}
	for _, i := range order[:leaders] {
		again.Slots = append(again.Slots, r.Slots[i])
	}
	better, err := Ablate(ctx, model, again)
	if err != nil {
		return nil, err
	}
	for n, effect := range better {
		effects[order[n]] = effect
	}
	return effects, nil
}

// affordableWindows is how many windows each of so many slots can be removed on, for
// all to take a few seconds on a character model and a few minutes on a GPT-2 layer.
func affordableWindows(model *yat.Model, layer, slots int) int {
	const multiplications = 1e12
	c := model.Config()
	perToken := c.Width * ((c.Layers-layer)*(4*c.Width+2*model.Slots(layer)) + model.Vocabulary())
	return max(multiplications/(perToken*model.TextWindow()*slots), 1)
}
