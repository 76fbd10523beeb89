package rome

import (
	"context"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A request is a fact as rows: the prompt after each prefix, and then the essence prompt.
type request struct {
	rows     []yat.Row
	subjects []int // the position of the subject's last token in each row
	answer   []int32
}

func requestOf(model *yat.Model, fact Fact) (r request) {
	before, _, _ := strings.Cut(fact.Prompt, "{}")
	upTo := func(text string) int { return len(device.Must(model.Encode(text))) - 1 }
	for _, prefix := range prefixes {
		prefix = data.DropUnknown(model.Tokenizer(), prefix)
		row, answer := posed(model, prefix+fact.Text(), fact.New)
		r.rows, r.answer = append(r.rows, row), answer
		r.subjects = append(r.subjects, min(upTo(prefix+before+fact.Subject), len(row.Tokens)-len(answer)))
	}
	essence := device.Must(model.Encode(fact.Subject + data.DropUnknown(model.Tokenizer(), " is a")))
	r.rows, r.subjects = append(r.rows, yat.Row{Tokens: essence}), append(r.subjects, upTo(fact.Subject))
	return r
}

// atSubjects returns a site at each request's subject, averaged over the prefixes.
func atSubjects(ctx context.Context, model *yat.Model, requests []request, sites ...yat.Site) map[yat.Site][][]float32 {
	pass := yat.Pass{Record: sites, LastOnly: true}
	for _, r := range requests {
		for i := range prefixes {
			pass.Rows = append(pass.Rows, yat.Row{Tokens: r.rows[i].Tokens[:r.subjects[i]+1]})
		}
	}
	means := map[yat.Site][][]float32{}
	for site, rows := range device.Must(model.Run(ctx, pass)) {
		for own := range slices.Chunk(rows, len(prefixes)) {
			mean := make([]float32, len(own[0].Values()))
			for _, row := range own {
				vec.AddScaled(mean, 1/float64(len(own)), row.Values())
			}
			means[site] = append(means[site], mean)
		}
	}
	return means
}

// A search looks, by Adam, for the shift at a subject that brings out its new answer.
type search struct {
	request
	shift, mean, square []float32
	norm                float64   // of the site at the subject, before any shift
	essence             []float64 // the unshifted prediction after the essence prompt
	done                bool
}

// findShifts returns the shift of a site for each request. The searches are
// independent, and run together only to fill a batch.
func findShifts(ctx context.Context, model *yat.Model, requests []request, site yat.Site, clamp float64, progress func(done, total int)) (shifts [][]float32) {
	const together = 16
	for some := range slices.Chunk(requests, together) {
		searches := startSearches(ctx, model, some, site)
		active := slices.Clone(searches)
		for step := 1; step <= searchSteps && len(active) > 0; step++ {
			for i, gradient := range gradients(ctx, model, active, site) {
				if !active[i].done {
					active[i].update(gradient, step, clamp)
				}
			}
			active = slices.DeleteFunc(active, func(s *search) bool { return s.done })
		}
		for _, s := range searches {
			shifts = append(shifts, s.shift)
		}
		if progress != nil {
			progress(len(shifts), len(requests))
		}
	}
	return shifts
}

// startSearches records what enters the site's layer, so that no step runs the layers before it.
func startSearches(ctx context.Context, model *yat.Model, requests []request, site yat.Site) (searches []*search) {
	input := yat.Input.At(site.Layer)
	pass := yat.Pass{Record: []yat.Site{input, site}}
	for _, r := range requests {
		pass.Rows = append(pass.Rows, r.rows...)
	}
	recording, next := device.Must(model.Run(ctx, pass)), 0
	zero := func() []float32 { return make([]float32, model.Config().Width) }
	for _, r := range requests {
		s := &search{request: r, shift: zero(), mean: zero(), square: zero(), norm: vec.Norm(recording[site][next].Row(r.subjects[0]))}
		s.rows = slices.Clone(r.rows)
		for i := range s.rows {
			s.rows[i].Input = recording[input][next]
			s.rows[i].Edits = []yat.Edit{{Site: site, Position: r.subjects[i], Shift: s.shift}}
			next++
		}
		searches = append(searches, s)
	}
	return searches
}

func gradients(ctx context.Context, model *yat.Model, searches []*search, site yat.Site) [][]float32 {
	var rows []yat.Row
	var places []yat.Place
	for _, s := range searches {
		for i, row := range s.rows {
			read := len(s.answer)
			if i == len(prefixes) {
				read = 1
			}
			for position := len(row.Tokens) - read; position < len(row.Tokens); position++ {
				places = append(places, yat.Place{Row: len(rows), Position: position})
			}
			rows = append(rows, row)
		}
	}
	pass := yat.Pass{Rows: rows, From: site.Layer, Record: []yat.Site{site}}
	byRow := device.Must(yat.Gradients(ctx, model, yat.Backward{Pass: pass, Places: places, Metric: func(logits *yat.Tensor) *yat.Tensor {
		var slopes [][]float32
		for _, s := range searches {
			slopes = append(slopes, s.slopes(logits.Slice(len(slopes), logits.Rows()))...)
		}
		return yat.Matrix(slopes...)
	}})).Gradients[site]
	var sums [][]float32
	for own := range slices.Chunk(byRow, len(prefixes)+1) {
		sum := make([]float32, model.Config().Width)
		for i, gradient := range own {
			vec.AddScaled(sum, 1, gradient.Row(searches[len(sums)].subjects[i]))
		}
		sums = append(sums, sum)
	}
	return sums
}

// slopes differentiates the search's loss with respect to the first rows of
// logits: the answer's mean cross-entropy, and the essence prompt's divergence
// from what it was. Both slopes are predicted less wanted.
func (s *search) slopes(logits *yat.Tensor) (slopes [][]float32) {
	count, loss := len(prefixes)*len(s.answer), 0.0
	for i := range count {
		p, target := vec.Softmax(logits.Row(i), 1), s.answer[i%len(s.answer)]
		loss -= math.Log(p[target]) / float64(count)
		p[target]--
		floats.Scale(1/float64(count), p)
		slopes = append(slopes, vec.Convert[float32](p))
	}
	s.done = loss < enoughLoss
	p := vec.Softmax(logits.Row(count), 1)
	if s.essence == nil {
		s.essence = slices.Clone(p)
	}
	floats.Sub(p, s.essence)
	floats.Scale(essenceWeight, p)
	return append(slopes, vec.Convert[float32](p))
}

func (s *search) update(gradient []float32, step int, clamp float64) {
	const beta1, beta2 = 0.9, 0.999
	if length := vec.Norm(s.shift); length > 0 {
		vec.AddScaled(gradient, searchDecay/(length*s.norm*s.norm), s.shift)
	}
	correction1, correction2 := 1-math.Pow(beta1, float64(step)), 1-math.Pow(beta2, float64(step))
	for d, g := range gradient {
		s.mean[d], s.square[d] = beta1*s.mean[d]+(1-beta1)*g, beta2*s.square[d]+(1-beta2)*g*g
		s.shift[d] -= float32(searchRate * float64(s.mean[d]) / correction1 / (math.Sqrt(float64(s.square[d])/correction2) + 1e-8))
	}
	if length := vec.Norm(s.shift); length > clamp*s.norm {
		vec.Scale(s.shift, clamp*s.norm/length)
	}
}
