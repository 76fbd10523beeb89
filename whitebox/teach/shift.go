package teach

import (
	"github.com/gomlx/gomlx/core/graph"

	"context"
	"math"
	"slices"

	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/teach/internal/subject"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A request is all the facts about one subject. They have one key, so they must share one shift.
type request struct {
	cues    []subject.Cue // each fact after each prefix
	essence subject.Cue
}

// requestsOf takes facts that are [editable]. A prefix that does not fit the context is left out.
func requestsOf(model *yat.Model, facts []Fact) (requests []request) {
	indices := map[string]int{}
	for _, fact := range facts {
		if _, seen := indices[fact.Subject]; !seen {
			indices[fact.Subject], requests = len(requests), append(requests, request{})
		}
		r := &requests[indices[fact.Subject]]
		for _, prefix := range prefixes {
			if cue, err := fact.cue(model, tokenizers.DropUnknown(model.Tokenizer(), prefix)); err == nil {
				r.cues = append(r.cues, cue)
			}
		}
		r.essence = subject.Within(model, "{} is a", fact.Subject, r.cues[0].UpToSubject())
	}
	return requests
}

// atSubjects returns sites at each request's subject, averaged over its cues.
func atSubjects(ctx context.Context, model *yat.Model, requests []request, sites ...yat.Site) (map[yat.Site][][]float32, error) {
	const together = 256
	means := map[yat.Site][][]float32{}
	for some := range slices.Chunk(requests, together) {
		var cues []subject.Cue
		for _, r := range some {
			cues = append(cues, r.cues...)
		}
		recording, err := subject.Read(ctx, model, cues, sites...)
		if err != nil {
			return nil, err
		}
		for site, rows := range recording {
			for _, r := range some {
				mean := make([]float32, len(rows[0].Values()))
				for _, row := range rows[:len(r.cues)] {
					vec.AddScaled(mean, 1/float64(len(r.cues)), row.Values())
				}
				means[site], rows = append(means[site], mean), rows[len(r.cues):]
			}
		}
	}
	return means, nil
}

// A search looks, by Adam, for the shift at a subject that brings out its new answers.
type search struct {
	probes  []subject.Probe // the cues, and then the essence prompt
	shift   []float32
	moments []*yat.Tensor // Adam's
	norm    float64       // of the site at the subject, before any shift
	essence []float32     // the unshifted prediction after the essence prompt
	loss    float64       // of the answers, at the last trial
}

// searchedTogether fills the backend's batches.
const searchedTogether = 32

// findShifts returns the shift of a site for each request, a row each.
func findShifts(ctx context.Context, model *yat.Model, requests []request, site yat.Site, clamp float64) (*yat.Tensor, error) {
	prober := subject.NewProber(model, site)
	active, err := startSearches(ctx, model, prober, requests, site)
	if err != nil {
		return nil, err
	}
	var shifts [][]float32
	for _, s := range active {
		shifts = append(shifts, s.shift)
	}
	for step := 1; step <= searchSteps && len(active) > 0; step++ {
		trials := make([]subject.Trial, len(active))
		for i, s := range active {
			s.loss, trials[i] = 0, subject.Trial{Shift: s.shift, Probes: s.probes, Loss: s.differentiate}
		}
		gradients, err := prober.Gradients(ctx, trials)
		if err != nil {
			return nil, err
		}
		going := active[:0]
		for i, s := range active {
			if s.loss >= enoughLoss {
				if err := s.update(model, gradients[i], step, clamp); err != nil {
					return nil, err
				}
				going = append(going, s)
			}
		}
		active = going
	}
	return yat.Matrix(shifts...), nil
}

func startSearches(ctx context.Context, model *yat.Model, prober *subject.Prober, requests []request, site yat.Site) (searches []*search, err error) {
	var cues, bare []subject.Cue
	for _, r := range requests {
		cues, bare = append(append(cues, r.cues...), r.essence), append(bare, r.cues[0])
	}
	probes, err := prober.Prepare(ctx, cues)
	if err != nil {
		return nil, err
	}
	unshifted, err := subject.Read(ctx, model, bare, site)
	if err != nil {
		return nil, err
	}
	width := model.Config().Width
	for i, r := range requests {
		searches = append(searches, &search{probes: probes[:len(r.cues)+1], shift: make([]float32, width), moments: []*yat.Tensor{yat.Filled(0, width), yat.Filled(0, width)}, norm: vec.Norm(unshifted[site][i].Values())})
		probes = probes[len(r.cues)+1:]
	}
	return searches, nil
}

// differentiate is the [subject.Trial] loss: the answers' mean cross-entropy, and
// the essence prompt's divergence from what it was.
func (s *search) differentiate(probe int, predictions [][]float32) {
	cues := len(s.probes) - 1
	for i, target := range s.probes[probe].Answer {
		weight := 1 / float64(cues*len(predictions))
		s.loss -= weight * math.Log(float64(predictions[i][target]))
		predictions[i][target]--
		vec.Scale(predictions[i], weight)
	}
	if probe == cues {
		if s.essence == nil {
			s.essence = slices.Clone(predictions[0])
		}
		vec.AddScaled(predictions[0], -1, s.essence)
		vec.Scale(predictions[0], essenceWeight)
	}
}

func (s *search) update(model *yat.Model, gradient []float32, step int, clamp float64) error {
	const beta1, beta2 = 0.9, 0.999
	if length := vec.Norm(s.shift); length > 0 {
		vec.AddScaled(gradient, searchDecay/(length*s.norm*s.norm), s.shift)
	}
	correction := func(beta float64) *yat.Tensor { return yat.Filled(float32(1 - math.Pow(beta, float64(step)))) }
	stepped, err := yat.Compute(model, "Adam for a shift", func(in []*graph.Node) []*graph.Node {
		direction, moments := ops.Adam(in[0], in[1], in[2], beta1, beta2, in[3], in[4])
		return append(moments, direction)
	}, nn.NewTensor(gradient, len(gradient)), s.moments[0], s.moments[1], correction(beta1), correction(beta2))
	if err != nil {
		return err
	}
	s.moments = stepped[:2]
	vec.AddScaled(s.shift, -searchRate, stepped[2].Values())
	vec.Scale(s.shift, min(clamp*s.norm/vec.Norm(s.shift), 1))
	return nil
}
