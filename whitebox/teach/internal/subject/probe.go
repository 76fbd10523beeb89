package subject

import (
	"context"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Prober runs cues again and again with a site shifted at their subjects. A shift
// changes nothing below its layer or before the subject, so those are run only once.
type Prober struct {
	model *yat.Model
	site  yat.Site
	pasts map[string]*yat.Past // by their tokens
}

// NewProber returns a prober for one site. It keeps what it has run, so use one for each batch of subjects.
func NewProber(model *yat.Model, site yat.Site) *Prober {
	// What the FFN adds to the stream may as well be added as the next layer starts.
	if site.Kind == nn.RawFFN && model.Weights().Blocks[site.Layer].Plain() {
		site.Kind = yat.FFNOutput
	}
	if (site.Kind == yat.FFNOutput || site.Kind == yat.Residual) && site.Layer < model.LastLayer() {
		site = yat.Input.At(site.Layer + 1)
	}
	return &Prober{model, site, map[string]*yat.Past{}}
}

// A Probe is a cue that is ready to run from its subject, and from the prober's layer.
type Probe struct {
	Cue
	row yat.Row
}

// StreamLength is that of the stream which enters the prober's layer, at the subject.
func (p Probe) StreamLength() float64 { return vec.Norm(p.row.Input.Row(p.End())) }

// Prepare runs the parts of cues that no shift changes.
func (p *Prober) Prepare(ctx context.Context, cues []Cue) ([]Probe, error) {
	if len(cues) == 0 {
		return nil, nil
	}
	if err := p.addPasts(ctx, cues); err != nil {
		return nil, err
	}
	entering := yat.Input.At(0)
	if p.site.Layer > 0 {
		entering = yat.Residual.At(p.site.Layer - 1)
	}
	pass := yat.Pass{Recurring: true, Record: []yat.Site{entering}}
	for _, cue := range cues {
		pass.Rows = append(pass.Rows, yat.Row{Tokens: cue.Tokens, Past: p.pasts[cue.pastKey()]})
	}
	recording, err := p.model.Run(ctx, pass)
	if err != nil {
		return nil, err
	}
	probes, width := make([]Probe, len(cues)), p.model.Config().Width
	for i, row := range pass.Rows {
		row.Input = nn.NewTensor(append(make([]float32, row.First()*width), recording[entering][i].Values()...), len(row.Tokens), width)
		probes[i] = Probe{cues[i], row}
	}
	return probes, nil
}

func (c Cue) pastKey() string { return fmt.Sprint(c.Tokens[:c.Ends[0]]) }

func (p *Prober) addPasts(ctx context.Context, cues []Cue) error {
	pass := yat.Pass{Recurring: true, Record: p.model.Config().PastSites(0)}
	var keys []string
	for _, cue := range cues {
		if key := cue.pastKey(); cue.Ends[0] > 0 && p.pasts[key] == nil && !slices.Contains(keys, key) {
			keys, pass.Rows = append(keys, key), append(pass.Rows, yat.Row{Tokens: cue.Tokens[:cue.Ends[0]]})
		}
	}
	if keys == nil {
		return nil
	}
	recording, err := p.model.Run(ctx, pass)
	if err != nil {
		return err
	}
	for i, key := range keys {
		p.pasts[key] = recording.Past(i, len(pass.Rows[i].Tokens))
	}
	return nil
}

// A Trial is one shift, tried on some probes.
type Trial struct {
	Shift  []float32
	Probes []Probe
	// Loss is given a probe's logits, at each token of its answer or else after its
	// last token, and replaces them with the loss's gradient with respect to them.
	Loss func(probe int, logits [][]float32)
}

// Gradients returns the gradient of each trial's loss with respect to its shift.
func (p *Prober) Gradients(ctx context.Context, trials []Trial) ([][]float32, error) {
	var uses []use
	sums := make([][]float32, len(trials))
	for i, trial := range trials {
		sums[i] = make([]float32, len(trial.Shift))
		for j, probe := range trial.Probes {
			for _, end := range probe.Ends {
				probe.row.Edits = append(probe.row.Edits, yat.Edit{Site: p.site, Position: end, Shift: trial.Shift})
			}
			uses = append(uses, use{probe, func(logits [][]float32) { trial.Loss(j, logits) }, sums[i]})
		}
	}
	const atOnce = 96 // bounds the logits that are held
	slices.SortStableFunc(uses, func(a, b use) int { return b.row.Running() - a.row.Running() })
	for some := range slices.Chunk(uses, atOnce) {
		if err := p.addGradients(ctx, some); err != nil {
			return nil, err
		}
	}
	return sums, nil
}

// A use is a probe in a trial, with its share of the loss and the sum that its gradient joins.
type use struct {
	Probe
	loss func(logits [][]float32)
	sum  []float32
}

func (p *Prober) addGradients(ctx context.Context, uses []use) error {
	back := nn.Backward{Pass: yat.Pass{Recurring: true, From: p.site.Layer, Record: []yat.Site{p.site}}}
	for i, u := range uses {
		back.Rows = append(back.Rows, u.row)
		for position := len(u.Tokens) - u.reads(); position < len(u.Tokens); position++ {
			back.Places = append(back.Places, nn.Place{Row: i, Position: position})
		}
	}
	back.Metric = func(logits *yat.Tensor) *yat.Tensor {
		places := slices.Collect(slices.Chunk(logits.Values(), logits.Shape()[1]))
		for _, u := range uses {
			u.loss(places[:u.reads()])
			places = places[u.reads():]
		}
		return logits
	}
	derivatives, err := yat.Gradients(ctx, p.model, back)
	if err != nil {
		return err
	}
	for i, u := range uses {
		for _, end := range u.Ends {
			vec.AddScaled(u.sum, 1, derivatives.Gradients[p.site][i].Row(end-u.row.First()))
		}
	}
	return nil
}

func (p Probe) reads() int { return max(len(p.Answer), 1) }
