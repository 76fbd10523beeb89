// Package plot turns results into PNG figures and HTML. Both show in a notebook
// that has not been trusted, and neither treats a user's text as markup.
package plot

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"image/color"
	"math"
	"strconv"

	gonum "gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

// A Figure is a row of panels. It carries any error from making it to [Figure.PNG].
type Figure struct {
	legend  []legendEntry // under all the panels
	heading string        // over all the panels
	panels  []*gonum.Plot
	height  vg.Length
	width   vg.Length // 0 suits the number of panels
	err     error
}

type legendEntry struct {
	name string
	ink  color.Color
}

// Axes are the words and scales of a panel.
type Axes struct {
	Title, X, Y string
	LogX, LogY  bool
}

var (
	blue   = color.NRGBA{0x1f, 0x6f, 0xb4, 0xff}
	orange = color.NRGBA{0xe0, 0x6c, 0x1f, 0xff}
	grey   = color.NRGBA{0x70, 0x70, 0x70, 0xff}
	green  = color.NRGBA{0x1b, 0x9e, 0x77, 0xff}
	purple = color.NRGBA{0x8e, 0x5b, 0xb5, 0xff}
	red    = color.NRGBA{0xc9, 0x30, 0x5c, 0xff}
	inks   = []color.NRGBA{blue, orange, green, purple, red, grey}
)

func ink(i int) color.NRGBA { return inks[i%len(inks)] }

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

func newFigure(axes Axes) (*Figure, *gonum.Plot) {
	p := gonum.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = axes.Title, axes.X, axes.Y
	p.Title.TextStyle.Font = sans(12)
	p.Title.Padding = 8
	p.Legend.TextStyle.Font = sans(10)
	p.Legend.Top = true
	p.Legend.Padding = 3
	for axis, log := range map[*gonum.Axis]bool{&p.X: axes.LogX, &p.Y: axes.LogY} {
		axis.Label.TextStyle.Font = sans(10)
		axis.Tick.Label.Font = sans(9)
		axis.Tick.Marker = roundTicks{}
		if log {
			axis.Scale = gonum.LogScale{}
			axis.Tick.Marker = logTicks{}
		}
	}
	return &Figure{panels: []*gonum.Plot{p}, height: 3.4 * vg.Inch}, p
}

// roundTicks are at multiples of 1, 2 or 5 times a power of ten.
type roundTicks struct{}

func (roundTicks) Ticks(low, high float64) (ticks []gonum.Tick) {
	rough := (high - low) / 6
	step := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{2, 2.5, 2} {
		if step < rough {
			step *= factor
		}
	}
	for i := math.Ceil(low / step); i*step <= high && len(ticks) < 20; i++ {
		ticks = append(ticks, gonum.Tick{Value: i * step, Label: strconv.FormatFloat(i*step+0, 'g', 6, 64)})
	}
	return ticks
}

// ticksUpToOne are round ticks that end at 1, for an axis of accuracies or cosines.
type ticksUpToOne struct{}

func (ticksUpToOne) Ticks(low, _ float64) []gonum.Tick { return roundTicks{}.Ticks(low, 1) }

// logTicks are at powers of ten and, if those are few, at three times each.
type logTicks struct{}

func (logTicks) Ticks(low, high float64) (ticks []gonum.Tick) {
	const slack = 1 + 1e-9
	factors := []float64{1, 3}
	if high/low > 1000 {
		factors = factors[:1]
	}
	for power := math.Floor(math.Log10(max(low, 1e-300))); power <= math.Log10(high*slack); power++ {
		for _, factor := range factors {
			if value := factor * math.Pow(10, power); low <= value*slack && value <= high*slack {
				label := strconv.FormatFloat(value, 'g', 6, 64)
				ticks = append(ticks, gonum.Tick{Value: min(max(value, low), high), Label: label})
			}
		}
	}
	return ticks
}

func addGrid(p *gonum.Plot) {
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{0xe8}, color.Gray{0xe8}
	p.Add(grid)
}

// ok reports whether err is nil. The figure keeps the first error that it is given.
func (f *Figure) ok(err error) bool {
	f.err = cmp.Or(f.err, err)
	return err == nil
}

// Row puts figures side by side.
func Row(figures ...*Figure) *Figure {
	row := &Figure{}
	for _, f := range figures {
		row.panels = append(row.panels, f.panels...)
		row.height = max(row.height, f.height)
		row.ok(f.err)
		if len(f.legend) > len(row.legend) {
			row.legend = f.legend
		}
		row.heading = cmp.Or(row.heading, f.heading)
	}
	return row
}

// PNG draws the figure.
func (f *Figure) PNG() (image []byte, err error) {
	if f.err != nil || len(f.panels) == 0 {
		return nil, cmp.Or(f.err, errors.New("the figure is empty"))
	}
	defer func() {
		if cause := recover(); cause != nil { // gonum panics on, say, zero on a log scale.
			err = fmt.Errorf("can't draw the figure: %v", cause)
		}
	}()
	width := 7 * vg.Inch
	if len(f.panels) > 1 {
		width = 9.5 * vg.Inch
	}
	width = cmp.Or(f.width, width)
	style := f.panels[0].Title.TextStyle
	above := style.Height(f.heading)
	below := vg.Length(16 * min(len(f.legend), 1))
	if f.heading == "" {
		above = 0
	}
	height := f.height + above + below
	canvas := vgimg.NewWith(vgimg.UseWH(width, height), vgimg.UseDPI(105))
	whole := draw.New(canvas)
	whole.FillText(style, vg.Point{X: width / 2, Y: height - 2}, f.heading)
	style.Font = sans(10)
	for i, entry := range f.legend {
		spacing := min(80, width/vg.Length(len(f.legend)))
		style.Color = entry.ink
		x := width/2 + spacing*(vg.Length(i)-vg.Length(len(f.legend)-1)/2)
		whole.FillText(style, vg.Point{X: x, Y: below}, "● "+entry.name)
	}
	tiles := draw.Tiles{
		Rows:      1,
		Cols:      len(f.panels),
		PadX:      16,
		PadLeft:   6,
		PadRight:  12,
		PadTop:    6 + above,
		PadBottom: 6 + below,
	}
	for i, p := range f.panels {
		p.Draw(tiles.At(whole, i, 0))
	}
	var encoded bytes.Buffer
	_, err = vgimg.PngCanvas{Canvas: canvas}.WriteTo(&encoded)
	return encoded.Bytes(), err
}
