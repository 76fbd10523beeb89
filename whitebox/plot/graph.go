package plot

import (
	"cmp"
	"fmt"
	"image/color"
	"math"
	"slices"
	"strconv"

	gonum "gonum.org/v1/plot"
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

// Story is [Graph] with a dozen groups in place of the slots.
func Story(g *circuit.AttributionGraph) *Figure {
	return graphFigure(g.Grouped(), len(g.Shown()), "a node is what a group of slots writes")
}

func graphFigure(g *circuit.AttributionGraph, nodes int, meaning string) *Figure {
	key := "blue raises the target and orange lowers it, more if wider; " + meaning + "; h is the head that carries an edge"
	f, p := newFigure(Axes{Title: fmt.Sprintf("%s = %.2f", g.Subject(), g.Nodes[0].Activation), X: key, Y: "layer"})
	d := newDrawing(g, g.Nodes[:1+nodes])
	p.Add(d)
	p.X.Tick.Marker, p.Y.Tick.Marker = gonum.ConstantTicks(d.columns), gonum.ConstantTicks(d.rows)
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, d.Width, -0.3, float64(d.Lines)
	p.X.Label.TextStyle.Font = sans(8.5)
	if len(d.columns) > 8 && slices.ContainsFunc(d.columns, func(t gonum.Tick) bool { return len(t.Label) > 4 }) {
		p.X.Tick.Label.Rotation, p.X.Tick.Label.XAlign, p.X.Tick.Label.YAlign = math.Pi/4, draw.XRight, draw.YCenter
	}
	f.height, f.width = vg.Length(130+26*d.Lines), 9.5*vg.Inch
	return f
}

// A drawing is a graph laid out in cells that each fit a label.
type drawing struct {
	Layout
	nodes         []circuit.GraphNode
	edges         []circuit.Edge
	target        string // the logit's label
	columns, rows []gonum.Tick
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
	if d.target = strconv.Quote(shown[0].Token.Token); g.Answer != nil && g.VersusID != nil {
		d.target += " − " + strconv.Quote(g.Versus)
	}
	d.layOut(g)
	return d
}

func moreEffect(a, b circuit.Edge) int { return cmp.Compare(math.Abs(b.Effect), math.Abs(a.Effect)) }

// layOut narrows the positions with no slot, and leaves out a long prompt's that have no node.
func (d *drawing) layOut(g *circuit.AttributionGraph) {
	const labelsAcross, narrow, mostTokens = 9, 0.3, 20
	room := Room{Columns: make([]float64, len(g.Tokens)), Width: labelsAcross}
	if len(g.Tokens) <= mostTokens {
		room.Columns = slices.Repeat([]float64{narrow}, len(g.Tokens))
	}
	for i, n := range d.nodes {
		if room.Nodes = append(room.Nodes, 1); n.Kind == circuit.EmbeddingNode {
			room.Nodes[i] = narrow
		} else if n.Kind == circuit.GroupNode {
			room.Nodes[i] = 0.2 + float64(len(written(n)))/17
		}
	}
	d.Layout = LayOut(d.nodes, room)
	for position, column := range d.Columns {
		if column.Width > 0 {
			d.columns = append(d.columns, gonum.Tick{Value: column.X, Label: strconv.Quote(g.Tokens[position].Token)})
		}
	}
	for _, band := range d.Bands {
		label := strconv.Itoa(band.Layer)
		if band.Layer < 0 {
			label = "input"
		} else if g.Answer != nil && band.Layer == g.Nodes[0].Layer {
			label = "logit"
		}
		d.rows = append(d.rows, gonum.Tick{Value: float64(band.First), Label: label})
	}
}

// written is the half of a node's label that its column does not show.
func written(n circuit.GraphNode) string { return cmp.Or(n.Words.String(), lens.Unclear) }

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
	style.Font, style.Rotation, style.XAlign, style.YAlign = sans(7.5), 0, draw.XCenter, draw.YBottom
	var taken []vg.Rectangle
	write := func(point vg.Point, text string, optional bool) {
		box := style.Rectangle(text).Add(point)
		if optional && slices.ContainsFunc(taken, func(r vg.Rectangle) bool {
			return r.Min.X < box.Max.X && box.Min.X < r.Max.X && r.Min.Y < box.Max.Y && box.Min.Y < r.Max.Y
		}) {
			return
		}
		taken = append(taken, box)
		c.SetColor(color.NRGBA{0xff, 0xff, 0xff, 0xd0})
		c.Fill(box.Path())
		c.FillText(style, point, text)
	}
	slices.SortStableFunc(d.edges, moreEffect)
	for _, edge := range d.edges {
		line := draw.LineStyle{Color: signed(edge.Effect, 0x60), Width: vg.Length(0.3 + 3.5*math.Sqrt(math.Abs(edge.Effect/cmp.Or(d.edges[0].Effect, 1))))}
		c.StrokeLines(line, []vg.Point{at(edge.Source), at(edge.Target)})
	}
	largest := math.SmallestNonzeroFloat64
	for _, n := range d.nodes[1:] {
		if n.Kind != circuit.EmbeddingNode {
			largest = max(largest, math.Abs(n.Score))
		}
	}
	for _, n := range d.nodes {
		glyph, label := draw.GlyphStyle{Color: grey, Radius: 3.5, Shape: draw.BoxGlyph{}}, ""
		switch n.Kind {
		case circuit.SlotNode, circuit.GroupNode:
			glyph = draw.GlyphStyle{Color: signed(n.Score, 0xff), Radius: vg.Length(1.5 + 4*math.Sqrt(min(math.Abs(n.Score)/largest, 1))), Shape: draw.CircleGlyph{}}
			if label = written(n); n.Kind == circuit.SlotNode {
				label = fmt.Sprintf("%d:%d %.10s", n.Layer, n.Slot, cmp.Or(n.Words[:min(1, len(n.Words))].String(), "?"))
			}
		case circuit.LogitNode:
			label = d.target
		}
		if c.DrawGlyph(glyph, at(n.ID)); label != "" {
			write(at(n.ID).Add(vg.Point{Y: glyph.Radius + 1}), label, false)
		}
	}
	style.Color, style.YAlign = grey, draw.YCenter
	crossing := slices.DeleteFunc(slices.Clone(d.edges), func(e circuit.Edge) bool {
		return len(e.Heads) == 0 || d.nodes[d.index(e.Source)].Position == d.nodes[d.index(e.Target)].Position
	})
	for _, edge := range crossing[:min(12, len(crossing))] {
		write(at(edge.Source).Add(at(edge.Target)).Scale(0.5), fmt.Sprintf("h%d.%d", edge.Heads[0].Layer, edge.Heads[0].Head), true)
	}
}
