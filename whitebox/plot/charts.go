package plot

import (
	"cmp"
	"errors"
	"fmt"
	"image/color"
	"math"
	"slices"

	gonum "gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// A Series is named values. Without X, they are numbered from 1.
type Series struct {
	Name string
	X, Y []float64
}

func (s Series) points() (plotter.XYs, error) {
	if len(s.Y) == 0 || s.X != nil && len(s.X) != len(s.Y) {
		return nil, fmt.Errorf("series %q has %d x and %d y values", s.Name, len(s.X), len(s.Y))
	}
	points := make(plotter.XYs, len(s.Y))
	for i, y := range s.Y {
		points[i] = plotter.XY{X: float64(i + 1), Y: y}
		if s.X != nil {
			points[i].X = s.X[i]
		}
	}
	return points, nil
}

// add appends a point.
func (s *Series) add(x, y float64) {
	s.X = append(s.X, x)
	s.Y = append(s.Y, y)
}

// Lines joins each series' points, and marks them if they are few.
func Lines(axes Axes, series ...Series) *Figure { return xyChart(axes, true, series) }

// Scatter marks each series' points.
func Scatter(axes Axes, series ...Series) *Figure { return xyChart(axes, false, series) }

func xyChart(axes Axes, joined bool, series []Series) *Figure {
	const few = 30
	f, p := newFigure(axes)
	addGrid(p)
	named := 0
	for i, s := range series {
		points, err := s.points()
		if !f.ok(err) {
			break
		}
		line, dots, err := plotter.NewLinePoints(points)
		if !f.ok(err) {
			break
		}
		line.Color = ink(i)
		line.Width = 1.5
		dots.GlyphStyle = draw.GlyphStyle{Color: ink(i), Radius: 2.4, Shape: draw.CircleGlyph{}}
		var thumbnail gonum.Thumbnailer = dots
		if !joined || len(points) <= few {
			p.Add(dots)
		}
		if joined {
			p.Add(line)
			thumbnail = line
		}
		if s.Name != "" {
			p.Legend.Add(s.Name, thumbnail)
			named++
		}
	}
	roomForLegend(p, named, axes.LogY)
	return f
}

// roomForLegend raises the top of a panel so that the legend covers no data.
func roomForLegend(p *gonum.Plot, entries int, log bool) {
	share := 0.03 + 0.09*float64(entries)
	if log {
		p.Y.Max *= math.Pow(p.Y.Max/p.Y.Min, share)
	} else {
		p.Y.Max += (p.Y.Max - p.Y.Min) * share
	}
}

// Mark draws a labelled, dashed vertical line through the figure's first panel.
func (f *Figure) Mark(x float64, label string) *Figure {
	p := f.panels[0]
	line, err := plotter.NewLine(plotter.XYs{{X: x, Y: p.Y.Min}, {X: x, Y: p.Y.Max}})
	if f.ok(err) {
		line.Color = grey
		line.Dashes = []vg.Length{4, 3}
		p.Add(line)
		p.Legend.Add(label, line)
		_, log := p.Y.Scale.(gonum.LogScale)
		roomForLegend(p, 1, log)
	}
	return f
}

// Between fixes the range of the first panel's vertical axis.
func (f *Figure) Between(low, high float64) *Figure {
	f.panels[0].Y.Min, f.panels[0].Y.Max = low, high
	return f
}

// Histograms overlays the distributions of each series' Y, as shares of the series.
func Histograms(axes Axes, series ...Series) *Figure {
	const bins = 48
	axes.Y = cmp.Or(axes.Y, "share")
	f, p := newFigure(axes)
	addGrid(p)
	low, high := math.Inf(1), math.Inf(-1)
	for _, s := range series {
		if !f.ok(plotter.CheckFloats(s.Y...)) || len(s.Y) == 0 {
			f.ok(fmt.Errorf("series %q is empty", s.Name))
			return f
		}
		low, high = min(low, slices.Min(s.Y)), max(high, slices.Max(s.Y))
	}
	width := cmp.Or(high-low, 1) / bins
	for i, s := range series {
		fill := ink(i)
		fill.A = 0x80
		h := &plotter.Histogram{
			Width:     width,
			FillColor: fill,
			Bins:      make([]plotter.HistogramBin, bins),
			LineStyle: draw.LineStyle{Color: color.White, Width: 0.3},
		}
		for bin := range h.Bins {
			h.Bins[bin].Min, h.Bins[bin].Max = low+float64(bin)*width, low+float64(bin+1)*width
		}
		for _, y := range s.Y {
			h.Bins[min(int((y-low)/width), bins-1)].Weight += 1 / float64(len(s.Y))
		}
		p.Add(h)
		p.Legend.Add(s.Name, h)
	}
	roomForLegend(p, len(series), false)
	return f
}

// Bars draws a horizontal bar for each label, from the top down: blue if positive, else orange.
func Bars(axes Axes, labels []string, values []float64) *Figure {
	f, p := newFigure(axes)
	if len(labels) != len(values) || len(values) == 0 {
		f.ok(fmt.Errorf("there are %d labels for %d bars", len(labels), len(values)))
		return f
	}
	addGrid(p)
	for i, value := range values {
		bar, err := plotter.NewBarChart(plotter.Values{value}, 10)
		if !f.ok(err) {
			break
		}
		bar.Horizontal = true
		bar.XMin = float64(len(values) - 1 - i)
		bar.Color = blue
		bar.LineStyle.Width = 0
		if value < 0 {
			bar.Color = orange
		}
		p.Add(bar)
	}
	p.NominalY(reversed(labels)...)
	f.height = vg.Length(70 + 15*len(values))
	return f
}

func reversed[T any](items []T) []T {
	items = slices.Clone(items)
	slices.Reverse(items)
	return items
}

// A Grid holds values by row and column. Rows or columns that have no names are numbered from 0.
type Grid struct {
	Rows, Columns []string
	Values        [][]float64
	// Limit is the magnitude that gets the darkest colour. By default it is the largest in the grid.
	Limit float64
	// Extent, if set, spreads the grid over the square from −Extent to Extent.
	Extent float64
}

// cells adapts rows of values to gonum, with the first row on top.
type cells Grid

func (c cells) Dims() (columns, rows int) { return len(c.Values[0]), len(c.Values) }
func (c cells) Z(column, row int) float64 { return c.Values[len(c.Values)-1-row][column] }
func (c cells) X(column int) float64      { return c.place(column, len(c.Values[0])) }
func (c cells) Y(row int) float64         { return c.place(row, len(c.Values)) }

func (c cells) place(i, count int) float64 {
	if c.Extent == 0 {
		return float64(i)
	}
	return c.Extent * (2*float64(i)/float64(max(count-1, 1)) - 1)
}

// shades run from orange through white to blue.
type shades struct{}

func (shades) Colors() (colors []color.Color) {
	const steps = 100
	for i := -steps; i <= steps; i++ {
		full := blue
		share := math.Abs(float64(i)) / steps
		if i < 0 {
			full = orange
		}
		mix := func(c uint8) uint8 { return uint8(255 + share*(float64(c)-255)) }
		colors = append(colors, color.NRGBA{mix(full.R), mix(full.G), mix(full.B), 0xff})
	}
	return colors
}

// Heatmap shades a grid: white is zero, blue positive and orange negative. The
// scale is written under it.
func Heatmap(axes Axes, grid Grid) *Figure {
	f, p := newFigure(axes)
	ragged := func(row []float64) bool { return len(row) == 0 || len(row) != len(grid.Values[0]) }
	if len(grid.Values) == 0 || slices.ContainsFunc(grid.Values, ragged) {
		f.ok(errors.New("a heat map needs rows of one length"))
		return f
	}
	all := slices.Concat(grid.Values...)
	limit := cmp.Or(grid.Limit, max(slices.Max(all), -slices.Min(all)), 1)
	heat := plotter.NewHeatMap(cells(grid), shades{})
	heat.Min, heat.Max = -limit, limit
	heat.Overflow, heat.Underflow = blue, orange
	heat.Rasterized = grid.Extent != 0 // A smooth field; drawn cell by cell, it shows seams.
	p.Add(heat)
	p.X.Label.Text += fmt.Sprintf("\nwhite 0, full blue %.3g", limit)
	if slices.Min(all) < -limit/20 {
		p.X.Label.Text += fmt.Sprintf(", full orange −%.3g", limit)
	}
	if grid.Columns != nil {
		p.NominalX(grid.Columns...)
	}
	if grid.Rows != nil {
		p.NominalY(reversed(grid.Rows)...)
		f.height = vg.Length(90 + len(grid.Rows)*min(20, max(480/len(grid.Rows), 8)))
		p.Y.Tick.Label.Font = sans(min(9, (f.height-90)/vg.Length(len(grid.Rows))-1))
	}
	return f
}
