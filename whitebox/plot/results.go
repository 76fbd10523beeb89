package plot

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/lens"
)

// Attribution shows a logit by sublayer, beside its largest single parts. What all
// tokens share is in the title, as its bar would dwarf the rest.
func Attribution(a *whitebox.Attribution) *Figure {
	sublayers := slices.DeleteFunc(a.Sublayers(), func(p whitebox.Part) bool { return p.Source == whitebox.FromShared })
	bySublayer := Parts("by sublayer", sublayers)
	largest := Parts("its largest single parts", a.Largest(max(len(sublayers), 12)))
	f := Row(bySublayer, largest)
	f.heading = fmt.Sprintf("After %s\n%s = %.2f", quoteEnd(a.Text, a.Dropped > 0), a.Subject(), a.Logit)
	if a.Count > 1 {
		f.heading = fmt.Sprintf("Over %d prompts\n%s = %.2f", a.Count, a.Subject(), a.Logit)
	}
	if shared := a.Shared(); shared != 0 {
		f.heading += fmt.Sprintf(", which is %+.2f over the mean token's", a.Logit-shared)
		for _, panel := range f.panels {
			panel.X.Label.Text += ", over the mean token"
		}
	}
	return f
}

// quoteEnd quotes as much of a text's end as fits a heading.
func quoteEnd(text string, cut bool) string {
	const most = 80
	if runes := []rune(text); len(runes) > most {
		text = string(runes[len(runes)-most:])
		cut = true
	}
	if cut {
		return "…" + strconv.Quote(text)
	}
	return strconv.Quote(text)
}

// Parts shows some parts of an attribution as bars.
func Parts(title string, parts []whitebox.Part) *Figure {
	var names []string
	var values []float64
	for _, part := range parts {
		names = append(names, part.Name)
		values = append(values, part.Value)
	}
	return Bars(Axes{Title: title, X: "added to the logit"}, names, values)
}

// Loss shows the training loss of each step, and its running mean, in a run of so many steps.
func Loss(losses []float32, steps int) *Figure { return LossAfter(0, losses, steps) }

// LossAfter is [Loss] for losses that begin after some steps. Of a long run it draws batches at even intervals.
func LossAfter(skipped int, losses []float32, steps int) *Figure {
	const mostPoints = 2000
	stride := 1 + len(losses)/mostPoints
	reach := 10 * stride
	each, smooth := Series{Name: "each batch"}, Series{Name: "running mean"}
	for i := 0; i < len(losses); i += stride {
		each.X = append(each.X, float64(skipped+i+1))
		each.Y = append(each.Y, float64(losses[i]))
		smooth.Y = append(smooth.Y, vec.Mean(losses[max(i-reach, 0):min(i+reach, 2*i+1, len(losses))]))
	}
	smooth.X = each.X
	f := Lines(Axes{Title: "Training", X: "step", Y: "loss, nats per token"}, each, smooth)
	f.panels[0].X.Min, f.panels[0].X.Max = 0, float64(steps)
	return f
}

// Memory maps a reading: a column for each slot, sorted by its top token, and a
// row for each of the tokens most often on top. It shows the scores that were read.
func Memory(reading *lens.Reading, rows int) *Figure {
	wins := map[string]int{}
	for _, slot := range reading.Slots {
		wins[slot.Writes[0].Token]++
	}
	mostWinsFirst := func(a, b string) int { return cmp.Or(wins[b]-wins[a], cmp.Compare(a, b)) }
	tokens := slices.SortedFunc(maps.Keys(wins), mostWinsFirst)
	slots := slices.SortedStableFunc(slices.Values(reading.Slots), func(a, b whitebox.Slot) int {
		return slices.Index(tokens, a.Writes[0].Token) - slices.Index(tokens, b.Writes[0].Token)
	})
	var grid Grid
	for _, token := range tokens[:min(max(rows, 0), len(tokens))] {
		row := make([]float64, len(slots))
		for i, slot := range slots {
			if at := slices.Index(slot.Writes.Tokens(), token); at >= 0 {
				row[i] = slot.Writes[at].Score
			}
		}
		grid.Rows = append(grid.Rows, strconv.Quote(token))
		grid.Values = append(grid.Values, row)
	}
	return Heatmap(Axes{Title: "What each slot writes", X: "slots, grouped by their top token"}, grid)
}

// Sweep shows the share of a slot's token against its gain, with the predicted threshold if there is one.
func Sweep(sweep *whitebox.GainSweep, threshold *whitebox.Threshold) *Figure {
	var share Series
	for _, sample := range sweep.Samples {
		share.add(sample.Gain, sample.Share)
	}
	f := Lines(Axes{
		Title: fmt.Sprintf("Turning up slot %d of layer %d", sweep.Slot, sweep.Layer),
		X:     "gain",
		Y:     fmt.Sprintf("share of %q in the text", sweep.Token),
		LogX:  !slices.ContainsFunc(share.X, func(gain float64) bool { return gain <= 0 }),
	}, share)
	f.panels[0].Legend.Left = true
	f.panels[0].Y.Min = 0
	if threshold != nil && threshold.Reached {
		f.Mark(threshold.Gain, fmt.Sprintf("predicted takeover, %.1f", threshold.Gain))
	}
	return f
}

// Trace shows how much of the answer's probability each restored state wins back.
func Trace(t *whitebox.CausalTrace) *Figure {
	var rows, layers []string
	for position := range t.Tokens {
		rows = append(rows, t.Label(position))
	}
	for layer := range t.Residual[0] {
		layers = append(layers, "")
		if layer%(1+len(t.Residual[0])/13) == 0 { // More labels would overlap.
			layers[layer] = strconv.Itoa(layer)
		}
	}
	panel := func(title string, probabilities [][]float64) *Figure {
		grid := Grid{Rows: rows, Columns: layers, Limit: math.Abs(t.Clean - t.Corrupted)}
		for _, row := range probabilities {
			gained := slices.Clone(row)
			floats.AddConst(-t.Corrupted, gained)
			grid.Values = append(grid.Values, gained)
		}
		return Heatmap(Axes{Title: title, X: fmt.Sprintf("layer; gain in p(%q)", t.Answer)}, grid)
	}
	return Row(panel("residual stream", t.Residual), panel("MLP", t.MLP), panel("attention", t.Attention))
}

// Purities returns the cards' purities in rising order, against their percentile. It counts only cards with a full
// set of contexts, because a slot that hardly fires would look pure by luck.
func Purities(name string, cards []whitebox.Card) (s Series) {
	full := 0
	for _, card := range cards {
		full = max(full, len(card.Contexts))
	}
	for _, card := range cards {
		if len(card.Contexts) == full {
			s.Y = append(s.Y, card.Purity())
		}
	}
	slices.Sort(s.Y)
	for i := range s.Y {
		s.X = append(s.X, 100*float64(i+1)/float64(len(s.Y)))
	}
	mean, spread := stat.MeanStdDev(s.Y, nil)
	s.Name = fmt.Sprintf("%d %s, mean %.2f ± %.2f", len(s.Y), name, mean, stat.StdErr(spread, float64(len(s.Y))))
	return s
}

// Directions draws two-dimensional vectors as spokes, within ±1.5. Each is a feature,
// numbered from 1 in the legend.
func Directions(title string, vectors [][]float32) *Figure {
	f, p := newFigure(Axes{Title: title})
	for i, vector := range vectors {
		if len(vector) != 2 {
			f.ok(fmt.Errorf("a direction has %d dimensions; only 2 can be drawn", len(vector)))
			break
		}
		spoke, tips, err := plotter.NewLinePoints(plotter.XYs{{}, {X: float64(vector[0]), Y: float64(vector[1])}})
		if !f.ok(err) {
			break
		}
		spoke.Color = ink(i)
		spoke.Width = 2
		tips.XYs = tips.XYs[1:]
		tips.GlyphStyle = draw.GlyphStyle{Color: ink(i), Radius: 3.5, Shape: draw.CircleGlyph{}}
		p.Add(spoke, tips)
		f.legend = append(f.legend, legendEntry{fmt.Sprint("feature ", i+1), ink(i)})
	}
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = -1.5, 1.5, -1.5, 1.5
	p.HideAxes()
	f.height = 2.5 * vg.Inch // square, in a row of four
	return f
}
