package plot_test

import (
	"bytes"
	"image/png"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/plot"
	"github.com/yatbox/yatbox/yat"
)

// blueCentre is the mean place of a figure's full blue, as shares of its width and height.
func blueCentre(figure *plot.Figure) (x, y float64) {
	picture, count := Must(png.Decode(bytes.NewReader(Must(figure.PNG())))), 0.0
	size := picture.Bounds().Size()
	for i := range size.X * size.Y {
		if r, _, b, _ := picture.At(i%size.X, i/size.X).RGBA(); r < 0x3000 && b > 0xa000 {
			x, y, count = x+float64(i%size.X), y+float64(i/size.X), count+1
		}
	}
	return x / count / float64(size.X), y / count / float64(size.Y)
}

func TestAttentionPutsAWeightInItsPlace(t *testing.T) {
	// Only the last head has a weight: from the last token to the first.
	patterns := func(layers, heads int) *whitebox.AttentionPatterns {
		a := &whitebox.AttentionPatterns{Tokens: make([]yat.Token, 2)}
		for i := range layers * heads {
			pattern := [][]float32{{0, 0}, {0, 0}}
			a.Heads = append(a.Heads, whitebox.HeadPattern{Layer: i / heads, Head: i % heads, Pattern: pattern})
		}
		a.Heads[len(a.Heads)-1].Pattern[1][0] = 1
		return a
	}
	for _, c := range []struct {
		layers, heads int
		x, y          float64
	}{{1, 1, 0.28, 0.74}, {1, 6, 0.78, 0.85}, {2, 2, 0.65, 0.8}} {
		x, y := blueCentre(plot.Attention(patterns(c.layers, c.heads)))
		AllNear(t, "the weight's place", []float64{x, y}, []float64{c.x, c.y}, 0.07)
	}
	Fails(t, Err(plot.Attention(&whitebox.AttentionPatterns{}).PNG()), "no attention patterns")
}
