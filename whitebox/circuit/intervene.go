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
	steps := &counter{report: r.Progress, total: len(s.examples) * layers}
	for _, examples := range s.chunks(512) {
		if err := sweep.run(ctx, examples, corrupt, gains, steps); err != nil {
			return nil, err
		}
		corrupt = corrupt[len(examples):]
	}
	p := &Patching{Baseline: baseline, Scored: s.scored(), Over: r.Over, Position: r.Position, Tokens: tokensOf(model, s.longest().clean)}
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

// run adds some examples to gains. It runs only the layers and positions that a restored part can reach.
func (s sweep) run(ctx context.Context, examples []example, baselines []float64, gains [][]float64, steps *counter) error {
	config, kind := s.model.Config(), siteOver[s.Over]
	clean, err := s.model.Run(ctx, yat.Pass{Rows: cleanRows(examples, nil), Record: everyLayer(config.Layers, kind)})
	if err != nil {
		return err
	}
	corrupt, err := s.model.Run(ctx, yat.Pass{Rows: corruptRows(examples, nil), Record: append(everyLayer(config.Layers, yat.Input), config.PastSites(0)...)})
	if err != nil {
		return err
	}
	for layer := range config.Layers {
		pass := yat.Pass{From: layer}
		var measured []example
		var into []*float64
		for part := range s.parts {
			gained := &gains[layer*s.parts+part]
			*gained = append(*gained, make([]float64, len(examples))...)
			for i, e := range examples {
				edits := s.restoring(e, kind.At(layer), part, clean[kind.At(layer)][i])
				if edits == nil {
					continue
				}
				row := yat.Row{Tokens: e.corrupt, Edits: edits, Input: corrupt[yat.Input.At(layer)][i], Past: corrupt.Past(i, edits[0].Position)}
				gain := &(*gained)[len(*gained)-len(examples)+i]
				*gain = -baselines[i]
				pass.Rows, measured, into = append(pass.Rows, row), append(measured, e), append(into, gain)
			}
		}
		if pass.Rows != nil {
			restored, err := differences(ctx, s.model, pass, measured)
			if err != nil {
				return err
			}
			for i, difference := range restored {
				*into[i] += difference
			}
		}
		steps.add(len(examples))
	}
	return nil
}

// restoring returns the edits that restore a part, by position. There are none
// before the prompts differ, where there is nothing to restore.
func (s sweep) restoring(e example, site yat.Site, part int, clean *yat.Tensor) (edits []yat.Edit) {
	only := s.Position
	if s.Over != Heads {
		only = &part
	}
	for position := sharedLength(e.clean, e.corrupt); position < len(e.clean); position++ {
		if only != nil && position != s.in(len(e.clean), *only) {
			continue
		}
		edit := yat.Replace(site, position, clean.Row(position))
		if s.Over == Heads {
			edit.Only = []int{part}
		}
		edits = append(edits, edit)
	}
	return edits
}

// Top returns the n effects of greatest size.
func (p *Patching) Top(n int) []Effect {
	effects := slices.Clone(p.Effects)
	slices.SortStableFunc(effects, func(a, b Effect) int { return cmp.Compare(math.Abs(b.Effect), math.Abs(a.Effect)) })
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
