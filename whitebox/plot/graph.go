package plot

import (
	"cmp"
	"fmt"
	"image/color"
	"math"
	"slices"
	"strconv"
	"strings"

	gonum "gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/whitebox/lens"
)

// Graph draws a graph's target and so many of its top slots, by position and layer,
// with the two largest edges into each.
func Graph(g *circuit.AttributionGraph, slots int) *Figure {
	return graphFigure(g, min(max(slots, 0), len(g.Slots())), "a node is layer:slot and what it writes")
}

// Story is [Graph] with the shown groups in place of the slots. Its key says how much of the graph has no words.
func Story(g *circuit.AttributionGraph) *Figure {
	meaning := fmt.Sprintf("a node is what a group writes, at its middle layer; these are %d of %d groups, "+
		"and slots with no clear words have %.0f%% of all the scores", len(g.Shown()), len(g.Groups), 100*g.Unclear)
	return graphFigure(g.Grouped(), len(g.Shown()), meaning)
}

func graphFigure(g *circuit.AttributionGraph, nodes int, meaning string) *Figure {
	key := "blue raises the target and orange lowers it, more if wider; h is the head that carries an edge\n" + meaning
	title := fmt.Sprintf("%s = %.2f", drawable(g.Subject()), g.Nodes[0].Activation)
	f, p := newFigure(Axes{Title: title, X: key, Y: "layer"})
	d := newDrawing(g, g.Nodes[:1+nodes])
	p.Add(d)
	p.X.Tick.Marker, p.Y.Tick.Marker = gonum.ConstantTicks(d.columns), gonum.ConstantTicks(d.rows)
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, d.Width, -0.3, float64(d.Lines)
	p.X.Label.TextStyle.Font, p.X.Label.Padding, p.X.Tick.Label.Font = sans(8.5), 6, labelFont
	if d.slanted {
		p.X.Tick.Label.Rotation, p.X.Tick.Label.XAlign, p.X.Tick.Label.YAlign = math.Pi/4, draw.XRight, draw.YCenter
	}
	f.height, f.width = vg.Length(142+26*d.Lines), vg.Length(d.Width)+80
	return f
}

// labelFont has one width for all letters. Kerned ones run together at this size.
var labelFont = font.Font{Typeface: "Liberation", Variant: "Mono", Size: 7.5}

const labelGap = 12 // points

// drawable escapes the characters that the font lacks, which would all be drawn as the same box.
func drawable(text string) (drawn string) {
	face := font.DefaultCache.Lookup(labelFont, labelFont.Size).Face
	for _, r := range text {
		if glyph, _ := face.GlyphIndex(nil, r); glyph == 0 {
			drawn += strings.Trim(strconv.QuoteRuneToASCII(r), "'")
		} else {
			drawn += string(r)
		}
	}
	return drawn
}

// fitted makes text drawable in so many letters, and returns the points that it then takes, with a gap.
func fitted(text string, letters int) (label string, width float64) {
	runes := []rune(drawable(text))
	if len(runes) > letters {
		runes = append(runes[:letters-1], '…')
	}
	return string(runes), 0.6*float64(labelFont.Size)*float64(len(runes)) + labelGap
}

// A drawing is a graph laid out, in points, in cells that each fit a label.
type drawing struct {
	Layout
	nodes         []circuit.GraphNode
	edges         []circuit.Edge
	labels        []string // of each node
	columns, rows []gonum.Tick
	slanted       bool // if a token is wider than its column
}

func (d *drawing) index(id string) int {
	return slices.IndexFunc(d.nodes, func(n circuit.GraphNode) bool { return n.ID == id })
}

func newDrawing(g *circuit.AttributionGraph, shown []circuit.GraphNode) *drawing {
	d := &drawing{nodes: slices.Clone(shown)}
	for _, n := range shown {
		into := slices.DeleteFunc(g.Into(n.ID), func(e circuit.Edge) bool {
			return g.Node(e.Source).Kind == circuit.SlotNode && d.index(e.Source) < 0
		})
		count := 2
		if n.ID == shown[0].ID {
			count = 8
		}
		slices.SortStableFunc(into, moreEffect)
		for _, edge := range into[:min(count, len(into))] {
			if d.index(edge.Source) < 0 {
				d.nodes = append(d.nodes, *g.Node(edge.Source))
			}
			d.edges = append(d.edges, edge)
		}
	}
	d.layOut(g)
	return d
}

func moreEffect(a, b circuit.Edge) int { return cmp.Compare(math.Abs(b.Effect), math.Abs(a.Effect)) }

// layOut narrows the positions with no slot. Of a long prompt's, it leaves out those with no node, and numbers
// the rest.
func (d *drawing) layOut(g *circuit.AttributionGraph) {
	const across, narrow, mostTokens = 640, 18, 20
	room, long := Room{Columns: make([]float64, len(g.Tokens)), Width: across}, len(g.Tokens) > mostTokens
	if !long {
		room.Columns = slices.Repeat([]float64{narrow}, len(g.Tokens))
	}
	for _, n := range d.nodes {
		label, width := fitted(labelOf(g, n), 32)
		d.labels = append(d.labels, label)
		room.Nodes = append(room.Nodes, max(width, narrow))
	}
	d.Layout = LayOut(d.nodes, room)
	for position, column := range d.Columns {
		token := strconv.Quote(g.Tokens[position].Token)
		if long {
			token = fmt.Sprint(position, " ", token)
		}
		if label, width := fitted(token, 16); column.Width > 0 {
			d.columns = append(d.columns, gonum.Tick{Value: column.X, Label: label})
			d.slanted = d.slanted || width-labelGap > column.Width
		}
	}
	for _, band := range d.Bands {
		label := strconv.Itoa(band.Layer)
		if band.Layer < 0 {
			label = "input"
		} else if g.Answer != nil && band.Layer == g.Nodes[0].Layer {
			label = "logit"
		}
		for line := range band.Lines {
			d.rows = append(d.rows, gonum.Tick{Value: float64(band.First + line), Label: label})
		}
	}
}

// labelOf is what a node's column does not show.
func labelOf(g *circuit.AttributionGraph, n circuit.GraphNode) string {
	switch {
	case n.Kind == circuit.EmbeddingNode:
		return ""
	case n.Kind == circuit.SkipNode || n.Kind == circuit.ErrorNode:
		return string(n.Kind)
	case n.Kind == circuit.GroupNode && n.Text == lens.Unclear:
		return n.Text
	case n.Kind == circuit.GroupNode:
		return n.Written(len(n.Words))
	case n.Kind == circuit.SlotNode:
		return fmt.Sprintf("%d:%d %s", n.Layer, n.Slot, n.Written(1))
	case g.VersusID != nil:
		return fmt.Sprintf("%q − %q", n.Token.Token, g.Versus)
	}
	return strconv.Quote(n.Token.Token)
}

func signed(value float64, opacity uint8) color.NRGBA {
	c := blue
	if value < 0 {
		c = orange
	}
	c.A = opacity
	return c
}

// Plot draws the edges, and then the nodes and words over them.
func (d *drawing) Plot(c draw.Canvas, p *gonum.Plot) {
	x, y := p.Transforms(&c)
	at := func(id string) vg.Point {
		place := d.Places[d.index(id)]
		return vg.Point{X: x(place.X), Y: y(float64(place.Line))}
	}
	style := p.X.Tick.Label
	style.Rotation, style.XAlign, style.YAlign = 0, draw.XCenter, draw.YBottom
	var taken []vg.Rectangle
	write := func(point vg.Point, text string) {
		box := style.Rectangle(text).Add(point)
		taken = append(taken, box)
		c.SetColor(color.NRGBA{0xff, 0xff, 0xff, 0xd0})
		c.Fill(box.Path())
		c.FillText(style, point, text)
	}
	slices.SortStableFunc(d.edges, moreEffect)
	for _, edge := range d.edges {
		line := draw.LineStyle{
			Color: signed(edge.Effect, 0x60),
			Width: vg.Length(0.3 + 3.5*math.Sqrt(math.Abs(edge.Effect/cmp.Or(d.edges[0].Effect, 1)))),
		}
		c.StrokeLines(line, []vg.Point{at(edge.Source), at(edge.Target)})
	}
	largest := math.SmallestNonzeroFloat64
	for _, n := range d.nodes[1:] {
		if n.Kind != circuit.EmbeddingNode {
			largest = max(largest, math.Abs(n.Score))
		}
	}
	for i, n := range d.nodes {
		glyph := draw.GlyphStyle{Color: grey, Radius: 3.5, Shape: draw.BoxGlyph{}}
		if n.Kind == circuit.SlotNode || n.Kind == circuit.GroupNode {
			glyph = draw.GlyphStyle{
				Color:  signed(n.Score, 0xff),
				Radius: vg.Length(1.5 + 4*math.Sqrt(min(math.Abs(n.Score)/largest, 1))),
				Shape:  draw.CircleGlyph{},
			}
		}
		write(at(n.ID).Add(vg.Point{Y: glyph.Radius + 2}), d.labels[i])
		c.DrawGlyph(glyph, at(n.ID))
		taken = append(taken, glyph.Rectangle().Add(at(n.ID)))
	}
	style.Color, style.YAlign = grey, draw.YCenter
	crossing := slices.DeleteFunc(slices.Clone(d.edges), func(e circuit.Edge) bool {
		return len(e.Heads) == 0 || d.nodes[d.index(e.Source)].Position == d.nodes[d.index(e.Target)].Position
	})
	for _, edge := range crossing[:min(8, len(crossing))] {
		head := fmt.Sprintf("h%d.%d", edge.Heads[0].Layer, edge.Heads[0].Head)
		for _, along := range []vg.Length{0.5, 0.65, 0.35, 0.8} {
			point := at(edge.Source).Scale(1 - along).Add(at(edge.Target).Scale(along))
			if !overlaps(style.Rectangle(" "+head+" ").Add(point), taken) {
				write(point, head)
				break
			}
		}
	}
}

func overlaps(box vg.Rectangle, others []vg.Rectangle) bool {
	return slices.ContainsFunc(others, func(r vg.Rectangle) bool {
		return r.Min.X < box.Max.X && box.Min.X < r.Max.X && r.Min.Y < box.Max.Y && box.Min.Y < r.Max.Y
	})
}
