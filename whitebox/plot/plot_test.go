package plot_test

import (
	"bytes"
	"image"
	"image/color"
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
	for name, html := range map[string]plot.HTML{
		"tinted": plot.Tinted(attack[:37], []string{attack}, []float64{1}, 1),
		"table":  plot.Table([]string{attack[:37]}, []any{attack}),
		"cards":  plot.Cards(catalogue.Cards...),
	} {
		text := string(html)
		if strings.Contains(text, "<script") || strings.Contains(text, "\x1b") ||
			!strings.Contains(text, "&lt;") || !strings.Contains(text, "mathjax_ignore") {
			t.Errorf("%s: %.300s", name, text)
		}
	}
}

var blue, orange = color.NRGBA{0x1f, 0x6f, 0xb4, 0xff}, color.NRGBA{0xe0, 0x6c, 0x1f, 0xff}

// inked returns how many of a figure's pixels are near a colour, and the box that holds them.
func inked(figure *plot.Figure, ink color.NRGBA) (count int, box image.Rectangle) {
	drawn := Must(png.Decode(bytes.NewReader(Must(figure.PNG()))))
	near := func(a uint32, b uint8) bool { return math.Abs(float64(a>>8)-float64(b)) < 24 }
	for y := range drawn.Bounds().Dy() {
		for x := range drawn.Bounds().Dx() {
			if r, g, b, _ := drawn.At(x, y).RGBA(); near(r, ink.R) && near(g, ink.G) && near(b, ink.B) {
				count, box = count+1, box.Union(image.Rect(x, y, x+1, y+1))
			}
		}
	}
	return count, box
}

// Axes and titles are grey, so coloured ink moves only if the data that is drawn does.
func TestFiguresShowTheirData(t *testing.T) {
	figures := func(seed uint64) map[string]*plot.Figure {
		model, x := Tiny(yat.Yat, seed), float32(seed)
		sweep := Must(whitebox.Sweep(t.Context(), model, 1, 0, []float64{1, 9, 999}, "To", yat.Sampling{Tokens: 9}))
		trace := Must(whitebox.Trace(t.Context(), model, "To be", "To", whitebox.TraceOptions{Runs: 1}))
		return map[string]*plot.Figure{
			"attribution": plot.Attribution(Must(whitebox.Attribute(model, "To"))),
			"memory":      plot.Memory(Must(whitebox.Read(model, 1, whitebox.ReadOptions{})), 9),
			"sweep":       plot.Sweep(sweep, Must(whitebox.Takeover(model, 0, "To"))),
			"trace":       plot.Trace(trace),
			"loss":        plot.Loss([]float32{3, x, 2.5}, 4),
			"directions":  plot.Directions("", [][]float32{{1, x}, {-1, 0}}),
		}
	}
	others := figures(2)
	for name, figure := range figures(1) {
		blues, _ := inked(figure, blue)
		oranges, _ := inked(figure, orange)
		otherBlues, _ := inked(others[name], blue)
		otherOranges, _ := inked(others[name], orange)
		if blues+oranges < 300 || blues == otherBlues && oranges == otherOranges {
			t.Errorf("%s has %d blue and %d orange pixels, and with other data %d and %d",
				name, blues, oranges, otherBlues, otherOranges)
		}
	}
	if count, _ := inked(plot.Lines(plot.Axes{Title: "blank"}), blue); count > 0 {
		t.Errorf("a blank figure has %d coloured pixels", count)
	}
}

func TestInkIsInProportion(t *testing.T) {
	bars := plot.Bars(plot.Axes{}, []string{"a", "b"}, []float64{3, -1})
	_, up := inked(bars, blue)
	_, down := inked(bars, orange)
	Near(t, "ratio of the bars", float64(up.Dx())/float64(down.Dx()), 3, 0.05)
	if up.Min.Y >= down.Min.Y || up.Min.X < down.Max.X-1 {
		t.Errorf("the bars are at %v and %v", up, down)
	}

	plane := plot.Plane(plot.Axes{}, 1, func(points ...[]float32) (values []float32) {
		for _, p := range points {
			values = append(values, p[0]+p[1])
		}
		return values
	})
	_, high := inked(plane, blue)
	if _, low := inked(plane, orange); high.Empty() || low.Empty() || high.Min.X < low.Max.X || high.Max.Y > low.Min.Y {
		t.Errorf("x + y is high at %v and low at %v", high, low)
	}

	halfBlue := color.NRGBA{0x8f, 0xb7, 0xd9, 0xff}
	_, spread := inked(plot.Histograms(plot.Axes{}, plot.Series{Y: []float64{0, 0, 0, 1}}), halfBlue)
	if spread.Dx() < 500 || spread.Dy() < 200 {
		t.Errorf("the histogram covers %v", spread)
	}
}

func TestTheAttributionFigureNamesItsPromptAndLeavesOutWhatIsShared(t *testing.T) {
	why := Must(whitebox.Attribute(Tiny(yat.Yat, 1), "To"))
	before := plot.Attribution(why)
	if why.Text = "be"; bytes.Equal(Must(before.PNG()), Must(plot.Attribution(why).PNG())) {
		t.Error("the prompt is not in the figure")
	}
	why.Parts[len(why.Parts)-1].Value = -100
	was, _ := inked(before, orange)
	is, _ := inked(plot.Attribution(why), orange)
	Near(t, "ink after the shared part grows", float64(is), float64(was), 0)
}

func TestACardShowsBothSigns(t *testing.T) {
	text := strings.NewReader("To be, or not")
	options := whitebox.ContextOptions{Slots: []int{0}}
	card := Must(whitebox.Contexts(t.Context(), Tiny(yat.SwiGLU, 1), 1, text, options)).Cards[0]
	for _, want := range []string{"when positive", "when negative", "±", "divergence"} {
		if html := string(plot.Cards(card)); !strings.Contains(html, want) {
			t.Errorf("no %q in %s", want, html)
		}
	}
}

func TestFiguresSayWhyTheyCantBeDrawn(t *testing.T) {
	Fails(t, Err(plot.Lines(plot.Axes{}, plot.Series{Y: []float64{math.NaN()}}).PNG()), "NaN")
	Fails(t, Err(plot.Lines(plot.Axes{LogY: true}, plot.Series{Y: []float64{-1, 1}}).PNG()))
	Fails(t, Err(plot.Bars(plot.Axes{}, nil, []float64{1}).PNG()), "labels")
}
