package subject

import (
	"context"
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
	stems map[string]*yat.Past // by their tokens
}

// NewProber returns a prober for one site.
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
	row       yat.Row
	unshifted [][]float32 // the final stream at each place that the cue keeps
}

// StreamLength is that of the stream which enters the prober's layer, at the subject.
func (p Probe) StreamLength() float64 { return vec.Norm(p.row.Input.Row(p.End())) }

// Prepare runs the parts of cues that no shift changes: all below the prober's layer, and the tokens before the subject.
// A cue that keeps some predictions runs to its end, to find them.
func (p *Prober) Prepare(ctx context.Context, cues []Cue) ([]Probe, error) {
	if len(cues) == 0 {
		return nil, nil
	}
	entering := yat.Input.At(0)
	if p.site.Layer > 0 {
		entering = yat.Residual.At(p.site.Layer - 1)
	}
	rows, err := p.rows(ctx, cues)
	if err != nil {
		return nil, err
	}
	below, err := p.model.Run(ctx, yat.Pass{Recurring: true, Rows: rows, Record: []yat.Site{entering}})
	if err != nil {
		return nil, err
	}
	above := yat.Pass{Recurring: true, From: p.site.Layer, Record: append(p.model.PastSites(p.site.Layer), p.model.Output())}
	probes, width := make([]Probe, len(cues)), p.model.Config().Width
	for i, row := range rows {
		row.Input = nn.NewTensor(append(make([]float32, row.First()*width), below[entering][i].Values()...), len(row.Tokens), width)
		if probes[i] = (Probe{Cue: cues[i], row: row}); cues[i].Kept == 0 {
			end := max(probes[i].first(), row.First()+1)
			row.Tokens, row.Input = row.Tokens[:end], row.Input.Slice(0, end)
		}
		above.Rows = append(above.Rows, row)
	}
	recording, err := p.model.Run(ctx, above)
	if err != nil {
		return nil, err
	}
	for i := range probes {
		probe, outputs := &probes[i], recording[p.model.Output()][i].AllRows()
		if probe.unshifted = outputs[len(outputs)-probe.Kept:]; probe.first() > probe.row.First() {
			probe.row.Past = pastOf(probe.row, recording.Past(i, 0), probe.first())
		}
	}
	return probes, nil
}

// first is the first position that is shifted or read.
func (p Probe) first() int { return min(p.Ends[0], len(p.Tokens)-p.reads()) }

// A Trial is one shift, tried on some probes.
type Trial struct {
	Shift  []float32
	Probes []Probe
	// Loss is given a probe's probabilities, at each token of its answer or else after its
	// last token, and replaces them with the loss's gradient with respect to the logits.
	Loss func(probe int, predictions [][]float32)
}

// Gradients returns the gradient of each trial's loss with respect to its shift.
func (p *Prober) Gradients(ctx context.Context, trials []Trial) ([][]float32, error) {
	var uses []use
	sums := make([][]float32, len(trials))
	for i, trial := range trials {
		sums[i] = make([]float32, len(trial.Shift))
		for j, probe := range trial.Probes {
			uses = append(uses, use{p.shifted(probe, trial.Shift), func(predictions [][]float32) { trial.Loss(j, predictions) }, sums[i]})
		}
	}
	slices.SortStableFunc(uses, func(a, b use) int { return b.row.Running() - a.row.Running() })
	for len(uses) > 0 {
		count := p.atOnce(uses)
		if err := p.addGradients(ctx, uses[:count]); err != nil {
			return nil, err
		}
		uses = uses[count:]
	}
	return sums, nil
}

// atOnce is how many of some uses, longest first, to differentiate together. On a CPU that is few enough for rows to be of like
// length, for the engine to keep its products for the way back, and for the unembedding to be multiplied as it is stored.
func (p *Prober) atOnce(uses []use) (count int) {
	tokens, places := 450, 128
	if !onHost(p.model) {
		tokens, places = 4096, 512
	}
	for count < len(uses) {
		if tokens, places = tokens-uses[0].row.Running(), places-uses[count].reads(); min(tokens, places) < 0 {
			break
		}
		count++
	}
	return max(count, 1)
}

func (p *Prober) shifted(probe Probe, shift []float32) Probe {
	for _, end := range probe.Ends {
		if p.site.Kind == yat.Input { // An edit would cost a compilation.
			probe.row.Input = probe.row.Input.Edited(func(values []float32) { vec.AddScaled(values[end*len(shift):][:len(shift)], 1, shift) })
		} else {
			probe.row.Edits = append(probe.row.Edits, yat.Edit{Site: p.site, Position: end, Shift: shift})
		}
	}
	return probe
}

// A use is a probe in a trial, with its share of the loss and the sum that its gradient joins.
type use struct {
	Probe
	loss func(predictions [][]float32)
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
		softmax(places)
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
