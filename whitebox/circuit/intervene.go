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
		sweep.parts = model.Config().MostHeads()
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
	gains := make([][]float64, model.Config().Layers*sweep.parts) // for each part, what it wins back in each pair
	report := progress.Or(ctx, r.Progress, "restoring")
	done := 0
	for _, examples := range s.chunks(512) {
		restored, err := sweep.run(ctx, examples, func(rows, all int) {
			report(done*len(gains)+rows*len(examples)*len(gains)/all, len(s.examples)*len(gains))
		})
		if err != nil {
			return nil, err
		}
		for part := range gains {
			for i := range examples {
				gain := 0.0
				if difference, ran := restored[[2]int{part, i}]; ran {
					gain = difference - corrupt[done+i]
				}
				gains[part] = append(gains[part], gain)
			}
		}
		done += len(examples)
	}
	p := &Patching{
		Baseline: baseline,
		Scored:   s.scored(),
		Over:     r.Over,
		Position: r.Position,
		Tokens:   yat.Spell(model, s.longest().clean...),
	}
	for i, gained := range gains {
		gap := baseline.Clean - baseline.Corrupt
		effect := Effect{Layer: i / sweep.parts, Index: i % sweep.parts, Effect: stat.Mean(gained, nil) / gap}
		if !sweep.has(effect.Layer, effect.Index) {
			continue
		}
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
	parts int // in the layer that has the most
}

func (s sweep) has(layer, part int) bool {
	return s.Over != Heads || part < s.model.Config().HeadsIn(layer)
}

// run returns the logit difference for each part and example, with that part restored.
// It leaves out the cases in which restoring the part can't change anything.
func (s sweep) run(ctx context.Context, examples []example, report func(done, total int)) (map[[2]int]float64, error) {
	rows := slices.Concat(cleanRows(examples, nil), corruptRows(examples, nil))
	plain := len(rows)
	measured := slices.Concat(examples, examples)
	var trials [][2]int
	for part := range s.model.Config().Layers * s.parts {
		for i, e := range examples {
			if edits := s.restoring(e, i, part/s.parts, part%s.parts); edits != nil {
				rows = append(rows, yat.Row{Tokens: e.corrupt, Edits: edits})
				measured = append(measured, e)
				trials = append(trials, [2]int{part, i})
			}
		}
	}
	readouts := []yat.Readout{differenceOf(s.model, rows, measured)}
	results, err := s.model.Measure(ctx, yat.Experiment{Rows: rows, Readouts: readouts, Progress: report})
	if err != nil {
		return nil, err
	}
	restored := map[[2]int]float64{}
	for n, difference := range results[0].Values()[plain:] {
		restored[trials[n]] = float64(difference)
	}
	return restored, nil
}

// restoring returns the edits that copy a part from an example's clean row. There are none before the prompts differ,
// nor where no attention is left to carry the part to the last position.
func (s sweep) restoring(e example, cleanRow, layer, part int) (edits []yat.Edit) {
	if !s.has(layer, part) {
		return nil
	}
	edit := yat.Edit{Site: siteOver[s.Over].At(layer), Copy: &yat.Source{Row: cleanRow}}
	onlyAt := &part
	if s.Over == Heads {
		edit.Only = []int{part}
		onlyAt = s.Position
	}
	first := sharedLength(e.clean, e.corrupt)
	if layer == s.model.LastLayer() && s.Over != Residual {
		first = len(e.clean) - 1
	}
	for edit.Position = first; edit.Position < len(e.clean); edit.Position++ {
		if onlyAt == nil || edit.Position == s.in(len(e.clean), *onlyAt) {
			edits = append(edits, edit)
		}
	}
	return edits
}

// Top returns the n effects of greatest size.
func (p *Patching) Top(n int) []Effect {
	largestFirst := func(a, b Effect) int { return cmp.Compare(math.Abs(b.Effect), math.Abs(a.Effect)) }
	effects := slices.SortedStableFunc(slices.Values(p.Effects), largestFirst)
	return effects[:min(max(n, 0), len(effects))]
}

// Name says which part an effect is of.
func (p *Patching) Name(e Effect) string {
	if p.Over == Heads {
		return fmt.Sprintf("head %d.%d", e.Layer, e.Index)
	}
	kind := strings.TrimSuffix(string(p.Over), "s")
	return fmt.Sprintf("%s %d at %d %q", kind, e.Layer, e.Index, p.Tokens[e.Index].Token)
}

func (p *Patching) String() string {
	text := p.Scored.String() + fmt.Sprintf("%s\n\nthe share of that gap that restoring one part closes", p.Baseline)
	for _, e := range p.Top(10) {
		text += fmt.Sprintf("\n%+7.3f ± %.3f  %s", e.Effect, e.Error, p.Name(e))
	}
	return text
}
