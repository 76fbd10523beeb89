package plot

import (
	"bytes"
	"image/png"
	"slices"
	"strconv"
	"testing"

	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/whitebox/lens"
)

func TestLabelsAreDrawableAndTakeTheRoomThatTheyClaim(t *testing.T) {
	f, _ := newFigure(Axes{})
	style := f.panels[0].X.Tick.Label
	style.Font = labelFont
	for text, want := range map[string]string{
		"Tokyo, été":    "Tokyo, été",
		"时, a":          `\u65f6, a`,
		"WWWWWWWWWWWWW": "WWWWWWWWWWW…",
	} {
		label, width := fitted(text, 12)
		if gap := width - float64(style.Width(label)); label != want || gap < labelGap-1 || gap > labelGap+1 {
			t.Errorf("%q is drawn as %q with a gap of %.1f, want %q", text, label, gap, want)
		}
	}
}

func TestALongPromptWidensTheFigureAndNumbersItsTokens(t *testing.T) {
	g := &circuit.AttributionGraph{Tokens: slices.Repeat([]circuit.Token{{Token: "a"}}, 30)}
	for i := range 15 {
		words := lens.Words{"international"}
		node := circuit.GraphNode{ID: strconv.Itoa(i), Kind: circuit.SlotNode, Position: 2 * i, Words: words}
		g.Nodes = append(g.Nodes, node)
	}
	d := newDrawing(g, g.Nodes)
	if len(d.columns) != 15 || d.columns[14].Label != `28 "a"` {
		t.Errorf("the columns are %v", d.columns)
	}
	image, err := Graph(g, 14).PNG()
	if err != nil {
		t.Fatal(err)
	}
	_, label := fitted(d.labels[0], 99)
	if size, err := png.DecodeConfig(bytes.NewReader(image)); err != nil || float64(size.Width)*72/105 < 15*label {
		t.Errorf("15 labels of %g points have %d pixels (%v)", label, size.Width, err)
	}
}
