package plot

import (
	"errors"
	"fmt"
	"image"
	"image/color"
	"math"
	"slices"
	"strconv"

	gonum "gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

const attentionScale = "white 0, full blue 1"

// Attention draws a square for each head, with a row for the token that looks and a column for the token
// that it looks at. One head, or one layer's, have their tokens named. Several layers are an overview.
func Attention(a *whitebox.AttentionPatterns) *Figure {
	if len(a.Heads) == 0 || len(a.Tokens) == 0 {
		return &Figure{err: errors.New("there are no attention patterns to draw")}
	}
	title := quoteEnd(a.Text, a.Dropped > 0)
	if first, last := a.Heads[0], a.Heads[len(a.Heads)-1]; first.Layer != last.Layer && first.Head != last.Head {
		return attentionOverview(title, a.Heads)
	}
	f, p := newFigure(Axes{Title: title + "\nattention from each row to the columns; " + attentionScale})
	p.Title.TextStyle.Font = sans(10)
	p.HideAxes()
	grid := panelGrid{columns: min(int(math.Ceil(math.Sqrt(float64(len(a.Heads))))), 3)}
	for _, head := range a.Heads {
		grid.panels = append(grid.panels, headPanel(head, a.Tokens, grid.columns))
	}
	p.Add(grid)
	f.height = 50 + vg.Length(grid.rows())*6.8*vg.Inch/vg.Length(grid.columns)
	return f
}

func headPanel(head whitebox.HeadPattern, tokens []yat.Token, columns int) *gonum.Plot {
	_, p := newFigure(Axes{Title: fmt.Sprintf("head %d.%d", head.Layer, head.Head)})
	p.Title.TextStyle.Font = sans(10)
	p.Title.Padding = 3
	size := float64(len(tokens))
	p.Add(patternSquare{head.Shares(), 0, 0, size})
	p.X.Min, p.X.Max = 0, size
	p.Y.Min, p.Y.Max = 0, size
	p.X.Padding, p.Y.Padding = 0, 0

	// Where names would overlap, positions stand in for them.
	room := 390 / float64(columns) / size
	var across, down gonum.ConstantTicks
	name := func(position int, label string) {
		across = append(across, gonum.Tick{Value: float64(position) + 0.5, Label: label})
		down = append(down, gonum.Tick{Value: size - float64(position) - 0.5, Label: label})
	}
	if room >= 5.5 {
		for position, token := range tokens {
			name(position, shortQuote(token.Token, 18-3*columns))
		}
		label := &p.X.Tick.Label
		label.Rotation = math.Pi / 2
		label.XAlign, label.YAlign = draw.XRight, draw.YCenter
		label.Font = sans(vg.Length(min(room-0.5, float64(10-columns))))
		p.Y.Tick.Label.Font = label.Font
	} else {
		for _, tick := range (roundTicks{}).Ticks(0, size-1) {
			name(int(tick.Value), tick.Label)
		}
	}
	p.X.Tick.Marker, p.Y.Tick.Marker = across, down
	p.X.Tick.Length, p.Y.Tick.Length = 2, 2
	return p
}

func shortQuote(token string, most int) string {
	if runes := []rune(token); len(runes) > most {
		token = string(runes[:most-1]) + "…"
	}
	return strconv.Quote(token)
}

func attentionOverview(title string, heads []whitebox.HeadPattern) *Figure {
	f, p := newFigure(Axes{
		Title: title,
		X:     "head\neach square is attention from the rows to the columns; " + attentionScale,
		Y:     "layer",
	})
	p.Title.TextStyle.Font = sans(10)
	last := heads[len(heads)-1]
	for _, head := range heads {
		last.Head = max(last.Head, head.Head) // Layers may differ in their numbers of heads.
		p.Add(patternSquare{head.Shares(), float64(head.Head) - 0.46, float64(last.Layer-head.Layer) - 0.46, 0.92})
	}
	p.NominalX(numbers(last.Head + 1)...)
	p.NominalY(reversed(numbers(last.Layer + 1))...)
	p.X.Min, p.X.Max = -0.5, float64(last.Head)+0.5
	p.Y.Min, p.Y.Max = -0.5, float64(last.Layer)+0.5
	f.height = 90 + 6.3*vg.Inch*vg.Length(last.Layer+1)/vg.Length(last.Head+1)
	return f
}

func numbers(count int) (names []string) {
	for i := range count {
		names = append(names, strconv.Itoa(i))
	}
	return names
}

// A panelGrid fills a plot with smaller plots.
type panelGrid struct {
	panels  []*gonum.Plot
	columns int
}

func (g panelGrid) rows() int { return (len(g.panels) + g.columns - 1) / g.columns }

func (g panelGrid) Plot(c draw.Canvas, _ *gonum.Plot) {
	tiles := draw.Tiles{Rows: g.rows(), Cols: g.columns, PadX: 6, PadY: 6}
	for i, panel := range g.panels {
		panel.Draw(tiles.At(c, i%g.columns, i/g.columns))
	}
}

// A patternSquare is a pattern as an image, with its lower left corner at x and y.
type patternSquare struct {
	pattern    [][]float32
	x, y, side float64
}

// Plot gives a pixel the largest of the weights that it covers, so that a thin diagonal shows on a long prompt.
func (s patternSquare) Plot(c draw.Canvas, p *gonum.Plot) {
	x, y := p.Transforms(&c)
	area := vg.Rectangle{Min: vg.Point{X: x(s.x), Y: y(s.y)}, Max: vg.Point{X: x(s.x + s.side), Y: y(s.y + s.side)}}
	pixels := max(int(area.Size().X.Dots(105)), 1)
	tokens := len(s.pattern)
	covered := func(pixel int) (from, to int) {
		from = pixel * tokens / pixels
		return from, max((pixel+1)*tokens/pixels, from+1)
	}
	colors := shades{}.Colors()
	blues := colors[len(colors)/2:]
	picture := image.NewNRGBA(image.Rect(0, 0, pixels, pixels))
	for down := range pixels {
		top, bottom := covered(down)
		for across := range pixels {
			left, right := covered(across)
			if left >= bottom {
				picture.Set(across, down, unseen)
				continue
			}
			weight := float32(0)
			for _, row := range s.pattern[top:bottom] {
				weight = max(weight, slices.Max(row[left:right]))
			}
			picture.Set(across, down, blues[int(min(weight, 1)*float32(len(blues)-1))])
		}
	}
	c.DrawImage(area, picture)
}

// unseen is the colour of later tokens, which no head can look at.
var unseen = color.Gray{0xf0}
