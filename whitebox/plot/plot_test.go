package plot_test

import (
	"bytes"
	"image/png"
	"math"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/plot"
	"github.com/yatbox/yatbox/yat"
)

func TestUsersTextStaysText(t *testing.T) {
	const attack = "</script><script>alert(1)</script>$x$\x1b[2J"
	model := TinyGPT2()
	catalogue := Must(whitebox.Contexts(t.Context(), model, 1, strings.NewReader(attack), whitebox.ContextOptions{}))
	if page := string(plot.Page(catalogue)); strings.Count(page, "<script") != 1 || strings.Count(page, "</script") != 1 || strings.Contains(page, "http") {
		t.Error("the page is not one self-contained script")
	}
	for name, html := range map[string]plot.HTML{
		"tinted": plot.Tinted(attack[:37], []string{attack}, []float64{1}, 1), "table": plot.Table([]string{attack[:37]}, []any{attack}),
		"cards": plot.Cards(catalogue.Cards...),
	} {
		if text := string(html); strings.Contains(text, "<script") || strings.Contains(text, "\x1b") || !strings.Contains(text, "&lt;") || !strings.Contains(text, "mathjax_ignore") {
			t.Errorf("%s: %.300s", name, text)
		}
	}
}

func TestFiguresDrawOrSayWhyNot(t *testing.T) {
	model := Tiny(yat.Yat, 1)
	sweep := Must(whitebox.Sweep(t.Context(), model, 1, 0, []float64{1, 9}, "To", yat.Sampling{Tokens: 3}))
	for name, figure := range map[string]*plot.Figure{
		"attribution": plot.Attribution(Must(whitebox.Attribute(model, "To"))),
		"memory":      plot.Memory(Must(whitebox.Read(model, 1, whitebox.ReadOptions{})), 9),
		"sweep":       plot.Sweep(sweep, Must(whitebox.Takeover(model, 0, "To"))),
		"trace":       plot.Trace(Must(whitebox.Trace(t.Context(), model, "To be", "To", whitebox.TraceOptions{Runs: 1}))),
		"loss":        plot.Loss([]float32{3}, 10),
		"histogram":   plot.Histograms(plot.Axes{}, plot.Series{Y: []float64{1, 1}}),
	} {
		if size := Must(png.DecodeConfig(bytes.NewReader(Must(figure.PNG())))); size.Width < 700 || size.Height < 150 {
			t.Errorf("%s is %d × %d", name, size.Width, size.Height)
		}
	}
	Fails(t, Err(plot.Lines(plot.Axes{}, plot.Series{Y: []float64{math.NaN()}}).PNG()), "NaN")
	Fails(t, Err(plot.Lines(plot.Axes{LogY: true}, plot.Series{Y: []float64{-1, 1}}).PNG()))
	Fails(t, Err(plot.Bars(plot.Axes{}, nil, []float64{1}).PNG()), "labels")
}
