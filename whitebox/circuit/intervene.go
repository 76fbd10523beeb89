package circuit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/patching"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/yat"
)

// Over says what [Intervene] restores, one at a time.
type Over string

// What can be restored.
const (
	Heads    Over = "heads"    // a head's output
	FFNs     Over = "ffns"     // an FFN's output at a position
	Residual Over = "residual" // the stream entering a layer at a position
)

var siteOver = map[Over]yat.SiteKind{Heads: yat.Heads, FFNs: yat.FFNOutput, Residual: yat.Input}

// An InterveneRequest asks for activation patching.
type InterveneRequest struct {
	Task Task `json:"task"`
	Over Over `json:"over"`
	// Position confines heads to one position. Nil means all.
	Position *int `json:"position,omitempty"`
	// Pairs is the most to run; 20 unless set.
	Pairs    int                   `json:"pairs,omitempty"`
	Progress func(done, total int) `json:"-"`
}

// An Effect is the share of the gap from corrupt to clean that restoring one part closes.
type Effect struct {
	Layer int `json:"layer"`
	// Index is the head, or else the position.
	Index  int     `json:"index"`
	Effect float64 `json:"effect"`
	// Error is the effect's standard error over the pairs, or 0 for one pair.
	Error float64 `json:"error"`
}

// Patching is the effect of every part of one kind.
type Patching struct {
	Baseline
	Scored   Scored `json:"scored"`
	Over     Over   `json:"over"`
	Position *int   `json:"position,omitempty"`
	// Tokens are those of a longest clean prompt. Shorter ones end where it does.
	Tokens  []Token  `json:"tokens"`
	Effects []Effect `json:"effects"` // by layer, and then by index
}

// Intervene is activation patching. It runs each corrupt prompt with one part
// restored to what it is after the clean prompt, for every part in turn.
func Intervene(ctx context.Context, model *yat.Model, r InterveneRequest) (*Patching, error) {
	if siteOver[r.Over] == "" {
		return nil, fmt.Errorf("can't intervene over %q; use heads, ffns or residual", r.Over)
	}
	s, err := sample(model, r.Task, cmp.Or(r.Pairs, fewPairs))
	if err != nil {
		return nil, err
	}
	sweep := sweep{InterveneRequest: r, model: model, frame: s.frame(), parts: s.frame().length}
	if r.Over == Heads {
		sweep.parts = model.Config().Heads
	} else if r.Position != nil {
		return nil, errors.New("a position is only for heads; the others are restored at every position in turn")
	}
	if r.Position != nil {
		if err := bounds.Check("the position", *r.Position, 0, sweep.length-1); err != nil {
			return nil, err
		}
	}
	baseline, corrupt, err := s.measure(ctx)
	if err != nil {
		return nil, err
	}
	layers := model.Config().Layers
	gains := make([][]float64, layers*sweep.parts) // for each part, what it wins back in each pair
	steps := &counter{report: progress.Or(ctx, r.Progress, "restoring"), total: len(s.examples) * layers}
	for _, examples := range s.chunks(512) {
		if err := sweep.run(ctx, examples, corrupt, gains, steps); err != nil {
			return nil, err
		}
		corrupt = corrupt[len(examples):]
	}
	p := &Patching{Baseline: baseline, Scored: s.scored(), Over: r.Over, Position: r.Position, Tokens: yat.Spell(model, s.longest().clean...)}
	for i, gained := range gains {
		gap := baseline.Clean - baseline.Corrupt
		effect := Effect{Layer: i / sweep.parts, Index: i % sweep.parts, Effect: stat.Mean(gained, nil) / gap}
		if len(gained) > 1 {
			effect.Error = stat.StdErr(stat.StdDev(gained, nil), float64(len(gained))) / gap
		}
		p.Effects = append(p.Effects, effect)
	}
	return p, nil
}

type sweep struct {
	InterveneRequest
	frame
	model *yat.Model
	parts int // in a layer
}

// run adds some examples to gains.
func (s sweep) run(ctx context.Context, examples []example, baselines []float64, gains [][]float64, steps *counter) error {
	e := patching.Experiment{Rows: slices.Concat(cleanRows(examples, nil), corruptRows(examples, nil)), Read: 1}
	for part := range gains {
		gains[part] = append(gains[part], make([]float64, len(examples))...)
		for i, example := range examples {
			e.Trials = append(e.Trials, patching.Trial{Source: i, Target: len(examples) + i, Spots: s.spots(example, part/s.parts, part%s.parts)})
		}
	}
	before, layers := steps.done, len(gains)/s.parts
	ctx = progress.With(ctx, func(_ string, done, total int) { steps.add(before + done*len(examples)*layers/total - steps.done) })
	_, err := e.Run(ctx, s.model, func(pass yat.Pass, trials []int) error {
		var measured []example
		for _, trial := range trials {
			measured = append(measured, examples[trial%len(examples)])
		}
		restored, err := differences(ctx, s.model, pass, measured)
		for n, difference := range restored {
			gained, i := gains[trials[n]/len(examples)], trials[n]%len(examples)
			gained[len(gained)-len(examples)+i] = difference - baselines[i]
		}
		return err
	})
	return err
}

// spots are those of a part. There are none before the prompts differ, where there is nothing to restore.
func (s sweep) spots(e example, layer, part int) (spots []patching.Spot) {
	only, heads := &part, []int(nil)
	if s.Over == Heads {
		only, heads = s.Position, []int{part}
	}
	for position := sharedLength(e.clean, e.corrupt); position < len(e.clean); position++ {
		if only == nil || position == s.in(len(e.clean), *only) {
			spots = append(spots, patching.Spot{Site: siteOver[s.Over].At(layer), Position: position, Only: heads})
		}
	}
	return spots
}

// Top returns the n effects of greatest size.
func (p *Patching) Top(n int) []Effect {
	effects := slices.SortedStableFunc(slices.Values(p.Effects), func(a, b Effect) int { return cmp.Compare(math.Abs(b.Effect), math.Abs(a.Effect)) })
	return effects[:min(max(n, 0), len(effects))]
}

// Name says which part an effect is of.
func (p *Patching) Name(e Effect) string {
	if p.Over == Heads {
		return fmt.Sprintf("head %d.%d", e.Layer, e.Index)
	}
	return fmt.Sprintf("%s %d at %d %q", strings.TrimSuffix(string(p.Over), "s"), e.Layer, e.Index, p.Tokens[e.Index].Token)
}

func (p *Patching) String() string {
	text := p.Scored.String() + fmt.Sprintf("%s\n\nthe share of that gap that restoring one part closes", p.Baseline)
	for _, e := range p.Top(10) {
		text += fmt.Sprintf("\n%+7.3f ± %.3f  %s", e.Effect, e.Error, p.Name(e))
	}
	return text
}
