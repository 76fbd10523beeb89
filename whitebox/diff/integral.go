package diff

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A Point is a place on the line from the base to the tuned model, with its weight in the integral.
type Point struct {
	At      float64 `json:"at"`
	Weight  float64 `json:"weight"`
	LogOdds float64 `json:"log_odds"`

	slopes []float32
}

// A panel is three evenly spaced points, over which Simpson's rule integrates.
type panel []Point

func (p panel) weights() [3]float64 {
	width := p[2].At - p[0].At
	return [3]float64{width / 6, 4 * width / 6, width / 6}
}

// miss is how far the integral of the slope is from what the behaviour really gains over the panel.
func (p panel) miss() float64 {
	miss := p[0].LogOdds - p[2].LogOdds
	for i, weight := range p.weights() {
		miss += weight * vec.Sum(p[i].slopes)
	}
	return miss
}

func panelsOf(points []Point) (panels []panel) {
	for first := 0; first+2 < len(points); first += 2 {
		panels = append(panels, points[first:first+3])
	}
	return panels
}

// points returns enough points for the integral. A behaviour can turn sharply on the way, so the panel that misses
// most is halved, until the misses add up to 1% of the gap and none is a twentieth of it.
func (l *line) points(ctx context.Context) (points []Point, err error) {
	const tolerance, panelTolerance, mostPoints = 0.01, 0.05, 65
	report := progress.Of(ctx, "integrating")
	for next := []float64{0, 0.5, 1}; len(points) < mostPoints; {
		for _, t := range next {
			point, err := l.pointAt(ctx, t)
			if err != nil {
				return nil, err
			}
			points = append(points, point)
			report(len(points), 0)
		}
		slices.SortFunc(points, func(a, b Point) int { return cmp.Compare(a.At, b.At) })
		panels, total := panelsOf(points), 0.0
		for _, p := range panels {
			total += p.miss()
		}
		worst := slices.MaxFunc(panels, func(a, b panel) int {
			return cmp.Compare(math.Abs(a.miss()), math.Abs(b.miss()))
		})
		if math.Abs(total/l.gap()) <= tolerance && math.Abs(worst.miss()/l.gap()) <= panelTolerance {
			break
		}
		next = []float64{(worst[0].At + worst[1].At) / 2, (worst[1].At + worst[2].At) / 2}
	}
	report(len(points), len(points))
	for _, p := range panelsOf(points) {
		for i, weight := range p.weights() {
			p[i].Weight += weight
		}
	}
	return points, nil
}

// A split is a gap's parts.
type split struct {
	shares map[yat.Site][]float32
	// other is what the unembedding, the norms and all else change, while the heads and slots are still the base's.
	embeddings, other float64
	points            []Point
}

// split integrates each term of the slope.
func (l *line) split(ctx context.Context) (*split, error) {
	points, err := l.points(ctx)
	if err != nil {
		return nil, err
	}
	parts := make([]float32, len(points[0].slopes))
	for i, point := range points {
		vec.AddScaled(parts, point.Weight, point.slopes)
		points[i].slopes = nil
	}
	s := &split{shares: map[yat.Site][]float32{}, other: points[0].LogOdds - l.inBase(), points: points}
	for _, site := range l.blend.Shares {
		s.shares[site] = parts[:l.blend.Units(site)]
		parts = parts[l.blend.Units(site):]
	}
	s.embeddings = float64(parts[0])
	return s, nil
}
