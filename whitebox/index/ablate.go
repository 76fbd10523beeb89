package index

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// An Effect is what removing a slot does to the predictions on a sample of text.
type Effect struct {
	// Divergence is the mean KL divergence of the prediction without the slot from the one with it, in nats.
	// It is never negative at any token, so it ranks slots more steadily than the loss does.
	Divergence float64 `json:"divergence"`
	// LossRise is the change in mean loss, and LossError its standard error.
	LossRise  float64 `json:"loss_rise"`
	LossError float64 `json:"loss_error"`
	// LossTokens is the size of the sample. It is 0 if nothing was measured.
	LossTokens int `json:"loss_tokens"`
	// Estimated says that the slot was not removed, and the figures come from gradients.
	Estimated bool `json:"estimated,omitempty"`
	// Agreement is the cosine between what the slot is read as writing and what really adding its value does.
	// Of many slots, only the 16 that matter most are checked, and the others have 0.
	Agreement float64 `json:"agreement,omitempty"`
}

func (e Effect) String() string {
	if e.LossTokens == 0 {
		return "not measured"
	}
	// Show the rise to the same precision as the error's first two digits.
	decimals := 0
	if e.LossError > 0 {
		decimals = min(max(1-int(math.Floor(math.Log10(e.LossError))), 0), 8)
	}
	how := "on"
	if e.Estimated {
		how = "estimated on"
	}
	return fmt.Sprintf("divergence %.2g nats, loss %+.*f ± %.*f, %s %d tokens",
		e.Divergence, decimals, e.LossRise, decimals, e.LossError, how, e.LossTokens)
}

// An AblateRequest names slots of a layer to remove, one at a time. No slots means all.
type AblateRequest struct {
	Layer int   `json:"layer"`
	Slots []int `json:"slots,omitempty"`
	// Windows are as for [yat.Model.Loss]. They run once for each slot, from its layer on.
	Windows [][]int32 `json:"windows"`
}

// Ablate returns the effect of removing each slot. Unlike attribution, it counts every path to the output.
func Ablate(ctx context.Context, model *yat.Model, r AblateRequest) ([]Effect, error) {
	slots, err := yat.SlotsOrAll(model, r.Layer, r.Slots)
	if err != nil {
		return nil, err
	}
	if len(r.Windows) == 0 || slices.ContainsFunc(r.Windows, func(window []int32) bool { return len(window) < 2 }) {
		return nil, errors.New("ablation needs one window or more, each of two tokens or more")
	}
	var mu sync.Mutex
	done := 0
	a := ablation{model, model.Weights(), r.Layer, slots, func(runs int) {
		mu.Lock()
		defer mu.Unlock()
		done += runs
		progress.Of(ctx, "removing slots")(done, len(slots)*len(r.Windows))
	}}
	sums := make([][]effectSum, len(r.Windows))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), 4))
	for i, window := range r.Windows {
		group.Go(func() (err error) {
			sums[i], err = a.window(ctx, window)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	effects := make([]Effect, len(slots))
	for i := range effects {
		effects[i] = effectOf(sums, i)
	}
	return effects, nil
}

// An effectSum adds up one slot's effects over one window.
type effectSum struct {
	tokens                    int
	divergence, rise, squares float64
}

// effectOf sums a slot's effects over the windows. The standard error is taken over windows, because the tokens of
// one window are correlated. With too few windows, it is taken over tokens.
func effectOf(windows [][]effectSum, slot int) Effect {
	const enoughWindows = 8
	var all effectSum
	for _, sums := range windows {
		s := sums[slot]
		all.tokens += s.tokens
		all.divergence += s.divergence
		all.rise += s.rise
		all.squares += s.squares
	}
	tokens := float64(all.tokens)
	mean := all.rise / tokens
	count := tokens
	scatter := max(all.squares-all.rise*mean, 0)
	if len(windows) >= enoughWindows {
		count = float64(len(windows))
		scatter = 0
		for _, sums := range windows {
			miss := sums[slot].rise - mean*float64(sums[slot].tokens)
			scatter += miss * miss
		}
	}
	return Effect{
		Divergence: all.divergence / tokens,
		LossRise:   mean,
		LossError:  math.Sqrt(scatter*count/max(count-1, 1)) / tokens,
		LossTokens: all.tokens,
	}
}

type ablation struct {
	model *yat.Model
	yat.Weights
	layer int
	slots []int
	ran   func(runs int)
}

// window measures every slot on one window.
func (a ablation) window(ctx context.Context, window []int32) ([]effectSum, error) {
	row := yat.Row{Tokens: slices.Concat(a.model.Start(), window[:len(window)-1])}
	targets := window[1:]
	if err := yat.CheckTokens(a.model, window...); err != nil {
		return nil, err
	}
	input, fired, output := yat.Input.At(a.layer), yat.Slots.At(a.layer), a.model.Output()
	clean, err := a.model.Run(ctx, yat.Pass{Rows: []yat.Row{row}, Record: []yat.Site{input, fired, output}})
	if err != nil {
		return nil, err
	}
	row.Input = clean[input][0]
	before, err := newPrediction(ctx, a.model, clean[output][0], targets)
	if err != nil {
		return nil, err
	}
	sums := slices.Repeat([]effectSum{{tokens: len(targets)}}, len(a.slots))
	var firing []int // Slots that never fire on this window have no effect, and are skipped.
	for i, slot := range a.slots {
		if slices.ContainsFunc(clean[fired][0].Column(slot), func(activation float32) bool { return activation != 0 }) {
			firing = append(firing, i)
		}
	}
	a.ran(len(a.slots) - len(firing))
	const mostLogits, mostTokens = 1 << 23, 2048
	batch := max(min(len(a.slots), min(mostLogits/a.model.Vocabulary(), mostTokens)/len(targets)), 1)
	for some := range slices.Chunk(firing, batch) {
		streams, err := a.without(ctx, some, row, clean)
		if err != nil {
			return nil, err
		}
		changes, err := before.compare(streams, batch)
		if err != nil {
			return nil, err
		}
		for n, i := range some {
			sums[i] = changes[n]
		}
		a.ran(len(some))
	}
	return sums, nil
}

// without returns the final stream of a row without each of some of the slots.
func (a ablation) without(
	ctx context.Context, some []int, row yat.Row, clean yat.Recording,
) (streams []*yat.Tensor, err error) {
	output := a.model.Output()
	if a.layer == a.model.LastLayer() && a.Blocks[a.layer].Plain() {
		for _, i := range some { // Nothing reads what these slots write, so there is nothing to run.
			slot := a.slots[i]
			activations := clean[yat.Slots.At(a.layer)][0].Column(slot)
			streams = append(streams, lessWritten(clean[output][0], activations, a.Blocks[a.layer].Direction(slot)))
		}
		return streams, ctx.Err()
	}
	rows := slices.Repeat([]yat.Row{row}, len(some))
	for n, i := range some {
		edit, err := a.model.Gain(a.layer, a.slots[i], 0)
		if err != nil {
			return nil, err
		}
		rows[n].Edits = []yat.Edit{edit}
	}
	recording, err := a.model.Run(ctx, yat.Pass{Rows: rows, From: a.layer, Record: []yat.Site{output}})
	return recording[output], err
}

func lessWritten(stream *yat.Tensor, activations, value []float32) *yat.Tensor {
	return stream.Edited(func(values []float32) {
		for position, activation := range activations {
			vec.AddScaled(values[position*len(value):][:len(value)], -float64(activation), value)
		}
	})
}
