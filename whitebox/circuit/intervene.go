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
	// Receivers, such as 9.9:queries, makes it path patching. Only they then see a restored part, and only what that
	// writes straight to the stream. Each is a head's queries, keys or values; or else the only one is "logits".
	Receivers []string `json:"receivers,omitempty"`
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
	Scored    Scored   `json:"scored"`
	Over      Over     `json:"over"`
	Position  *int     `json:"position,omitempty"`
	Receivers []string `json:"receivers,omitempty"`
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
	if r.Over == Residual && len(r.Receivers) > 0 {
		return nil, errors.New("a path starts at a part that writes to the stream; restore heads or ffns")
	}
	sweep.receivers, err = parseReceivers(model, r.Receivers)
	if err != nil {
		return nil, err
	}
	baseline, corrupt, err := s.measure(ctx)
	if err != nil {
		return nil, err
	}
	gains, err := sweep.gains(ctx, s, corrupt, progress.Or(ctx, r.Progress, "restoring"))
	if err != nil {
		return nil, err
	}
	p := &Patching{
		Baseline:  baseline,
		Scored:    s.scored(),
		Over:      r.Over,
		Position:  r.Position,
		Receivers: r.Receivers,
		Tokens:    yat.Spell(model, s.longest().clean...),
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
	model     *yat.Model
	parts     int // in the layer that has the most
	receivers []receiver
}

func (s sweep) has(layer, part int) bool {
	return s.Over != Heads || part < s.model.Config().HeadsIn(layer)
}

// A restoration is an example's corrupt prompt, with the edits that restore one part of a layer.
type restoration struct {
	example, layer, part int
	edits                []yat.Edit
}

// A reporter is told how much of some work is done.
type reporter func(done, total int)

// part returns the reporter for one of so many equal parts of the work.
func (r reporter) part(index, parts int) reporter {
	const steps = 1000
	return func(done, total int) { r(index*steps+done*steps/total, parts*steps) }
}

// gains returns, for each part, what restoring it adds to the logit difference of each corrupt prompt.
func (s sweep) gains(ctx context.Context, all *suite, corrupt []float64, report reporter) ([][]float64, error) {
	gains := make([][]float64, s.model.Config().Layers*s.parts)
	for part := range gains {
		gains[part] = make([]float64, len(all.examples))
	}
	chunks, done := all.chunks(512), 0
	for i, examples := range chunks {
		groups := s.restorations(examples)
		for j, group := range groups {
			restored, err := s.run(ctx, examples, group, report.part(i, len(chunks)).part(j, len(groups)))
			if err != nil {
				return nil, err
			}
			for n, r := range group {
				gains[r.layer*s.parts+r.part][done+r.example] = float64(restored[n]) - corrupt[done+r.example]
			}
		}
		done += len(examples)
	}
	return gains, nil
}

// restorations lists every part in every example, in groups that run together.
// It leaves out the cases in which restoring the part can't change anything.
func (s sweep) restorations(examples []example) [][]restoration {
	var all []restoration
	for layer := range s.model.Config().Layers {
		follows := func(r receiver) bool { return r.follows(layer) }
		if s.receivers != nil && !slices.ContainsFunc(s.receivers, follows) {
			break
		}
		for part := range s.parts {
			for i, e := range examples {
				if edits := s.restoring(e, i, layer, part); edits != nil {
					all = append(all, restoration{i, layer, part, edits})
				}
			}
		}
	}
	const mostNumbers = 1 << 26 // Path patching holds a few copies of each path's stream.
	size := len(all)
	if s.receivers != nil {
		size = mostNumbers / (len(s.receivers) * s.length * s.model.Config().Width)
	}
	return slices.Collect(slices.Chunk(all, max(size, 1)))
}

// run returns the logit difference under each restoration.
func (s sweep) run(ctx context.Context, examples []example, group []restoration, report reporter) ([]float32, error) {
	if s.receivers != nil {
		return s.alongPaths(ctx, examples, group, report)
	}
	return s.measure(ctx, slices.Concat(cleanRows(examples, nil), corruptRows(examples, nil)), examples, group, report)
}

// measure runs restorations after some plain rows, which they start from or copy, and returns their logit differences.
func (s sweep) measure(
	ctx context.Context, plain []yat.Row, examples []example, group []restoration, report reporter,
) ([]float32, error) {
	var measured []example
	for _, r := range group {
		measured = append(measured, examples[r.example])
	}
	rows := slices.Concat(plain, restoredRows(examples, group))
	readout := differenceOf(s.model, rows, measured)
	readout.At = readout.At[len(plain):]
	results, err := s.model.Measure(ctx, yat.Experiment{Rows: rows, Readouts: []yat.Readout{readout}, Progress: report})
	if err != nil {
		return nil, err
	}
	return results[0].Values(), nil
}

func restoredRows(examples []example, group []restoration) (rows []yat.Row) {
	for _, r := range group {
		rows = append(rows, yat.Row{Tokens: examples[r.example].corrupt, Edits: r.edits})
	}
	return rows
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
	if len(p.Receivers) > 0 {
		text += ", by its direct paths to " + strings.Join(p.Receivers, ", ")
	}
	for _, e := range p.Top(10) {
		text += fmt.Sprintf("\n%+7.3f ± %.3f  %s", e.Effect, e.Error, p.Name(e))
	}
	return text
}
