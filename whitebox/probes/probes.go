// Package probes compares novelty signals on a fixed set of unfamiliar texts.
// It needs a character model, and Go installed, for two of the texts.
package probes

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/linear"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/novelty"
	"github.com/yatbox/yatbox/yat"
)

// The names of the rows that are natural text.
const (
	HeldOut  = "held-out text"
	GoSource = "Go source"
	Opticks  = "Newton's Opticks"
)

// A Row is each signal's AUROC for one kind of text against held-out text.
type Row struct {
	Name string
	// Peak counts a low mean peak weight as novel. Mahalanobis is the distance of
	// a window's mean √activation, over all layers, from the training text's.
	Peak, Loss, Mahalanobis, Novelty float64
	// Flagged is the share of the windows that [whitebox.Novelty] calls novel.
	Flagged float64
}

// windowsOfAKind is how many windows of each unfamiliar text are scored, at most.
const windowsOfAKind = 128

// Table scores every kind of text. The held-out text is the odd-numbered
// validation windows, which neither training nor calibration has seen.
func Table(ctx context.Context, model *yat.Model, corpus *data.Corpus) (rows []Row, err error) {
	all, err := corpus.ValidationWindows(model.TextWindow())
	if err != nil {
		return nil, err
	}
	var heldOut [][]int32
	for i := 1; i < len(all); i += 2 {
		heldOut = append(heldOut, all[i])
	}
	j := judge{model: model}
	j.calibration, err = novelty.Of(model)
	if err != nil {
		return nil, err
	}
	unfamiliar, err := kinds(ctx, model, heldOut)
	if err != nil {
		return nil, err
	}
	if err := j.fit(ctx, corpus); err != nil {
		return nil, err
	}
	var familiar signals
	for _, kind := range append([]kind{{HeldOut, heldOut}}, unfamiliar...) {
		s, err := j.signals(ctx, kind.windows)
		if err != nil {
			return nil, err
		}
		if kind.name == HeldOut {
			familiar = s
		}
		rows = append(rows, Row{
			kind.name, auroc(familiar.peak, s.peak), auroc(familiar.loss, s.loss),
			auroc(familiar.mahalanobis, s.mahalanobis), auroc(familiar.novelty, s.novelty), s.flagged,
		})
	}
	return rows, nil
}

type kind struct {
	name    string
	windows [][]int32
}

func kinds(ctx context.Context, model *yat.Model, heldOut [][]int32) ([]kind, error) {
	source, sourceErr := data.GoFile(ctx, "net/http/server.go")
	opticks, opticksErr := data.Opticks(ctx)
	failure := cmp.Or(sourceErr, opticksErr)
	tokenizer := model.Tokenizer()
	length := model.TextWindow()
	rng := rand.New(rand.NewPCG(0, 0))
	spread := func(windows [][]int32) (some [][]int32) {
		count := min(len(windows), windowsOfAKind)
		for i := range count {
			some = append(some, slices.Clone(windows[i*len(windows)/count]))
		}
		return some
	}
	cut := func(text string) [][]int32 {
		tokens, err := tokenizer.Encode(tokenizers.DropUnknown(tokenizer, text))
		failure = cmp.Or(failure, err)
		return spread(data.Windows(tokens, length))
	}
	run := func(unit string) [][]int32 { return cut(strings.Repeat(unit, length+1)) }
	var repeated [][]int32
	for token := range int32(tokenizer.Size()) {
		repeated = append(repeated, slices.Repeat([]int32{token}, length+1))
	}
	shuffled, reversed := spread(heldOut), spread(heldOut)
	for i, window := range shuffled {
		rng.Shuffle(len(window), func(a, b int) { window[a], window[b] = window[b], window[a] })
		slices.Reverse(reversed[i])
	}
	all := []kind{
		{"random characters", cut(data.RandomText(tokenizer, windowsOfAKind*length+1, 0))},
		{"one repeated character", spread(repeated)},
		{"shuffled", shuffled},
		{"reversed", reversed},
		{`"the " repeated`, run("the ")},
		{"spaces", run(" ")},
		{"newlines", run("\n")},
		{GoSource, cut(source)},
		{Opticks, cut(opticks)},
	}
	return all, failure
}

type judge struct {
	model       *yat.Model
	calibration novelty.Calibration
	mean        *mat.VecDense
	covariance  mat.Cholesky
}

// each visits every window's sample, and its mean peak weight in the last layer.
func (j *judge) each(ctx context.Context, windows [][]int32, visit func(sample novelty.Sample, peak float64)) error {
	for window, err := range j.model.Scan(ctx, windows, novelty.Sites(j.model)) {
		if err != nil {
			return err
		}
		peak := 0.0
		for _, total := range novelty.Samples(j.model, window) {
			peak += float64(slices.Max(window.Sites[j.model.LastLayer()].Row(total.Length - 1)))
			if total.Length == len(window.Tokens) {
				visit(total.Mean(), peak/float64(total.Length))
			}
		}
	}
	return nil
}

func (j *judge) fit(ctx context.Context, corpus *data.Corpus) error {
	const windows, ridge = 1024, 0.01
	var rows [][]float32
	batch := corpus.Batch(0, 0, windows, j.model.TextWindow())
	err := j.each(ctx, batch, func(sample novelty.Sample, _ float64) { rows = append(rows, sample.Slots) })
	if err != nil {
		return err
	}
	samples := linear.Dense(yat.Matrix(rows...))
	width := len(rows[0])
	var covariance mat.SymDense
	stat.CovarianceMatrix(&covariance, samples, nil)
	j.mean = mat.NewVecDense(width, nil)
	floor := ridge * mat.Trace(&covariance) / float64(width)
	for u := range width {
		j.mean.SetVec(u, mat.Sum(samples.ColView(u))/windows)
		covariance.SetSym(u, u, covariance.At(u, u)+floor)
	}
	if !j.covariance.Factorize(&covariance) {
		return linear.ErrSingular
	}
	return nil
}

type signals struct {
	peak, loss, mahalanobis, novelty []float64
	flagged                          float64
}

func (j *judge) signals(ctx context.Context, windows [][]int32) (s signals, err error) {
	scale := j.calibration.Windows(j.model.TextWindow())
	err = j.each(ctx, windows, func(sample novelty.Sample, peak float64) {
		score := scale.Score(sample)
		slots := mat.NewVecDense(len(sample.Slots), vec.Convert[float64](sample.Slots))
		s.peak = append(s.peak, -peak)
		s.loss = append(s.loss, sample.Loss)
		s.mahalanobis = append(s.mahalanobis, stat.Mahalanobis(slots, j.mean, &j.covariance))
		s.novelty = append(s.novelty, score)
		if score > scale.Threshold {
			s.flagged += 1 / float64(len(windows))
		}
	})
	return s, err
}

// auroc is the chance that a novel window scores above a familiar one; ties count half.
func auroc(familiar, novel []float64) (chance float64) {
	for _, f := range familiar {
		for _, n := range novel {
			chance += float64(cmp.Compare(n, f)+1) / 2
		}
	}
	return chance / float64(len(familiar)*len(novel))
}
