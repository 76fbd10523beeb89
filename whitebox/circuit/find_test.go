package circuit

import (
	"math"
	"slices"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
)

func TestGradientScoresMatchFiniteDifferences(t *testing.T) {
	model := loud(TinyGPT2())
	task, test := solvedTask(model, 1, 5, true), solvedTask(model, 2, 24, true)
	request := FindRequest{Task: task, Test: &test, Nodes: 6, Sizes: []int{}, Method: Gradient}
	c := Must(Find(t.Context(), model, request))
	for _, n := range c.Nodes {
		want, site := 0.0, yat.Slots.At(n.Layer)
		for _, pair := range task.Pairs {
			const step = 0.02
			clean, corrupt := recorded(t, model, pair.Clean, site), recorded(t, model, pair.Corrupt, site)
			position := n.Position - len(c.Tokens) + clean.Rows()
			for _, by := range []float32{step, -step} {
				if position > 0 {
					shift := by * (clean.Row(position)[n.Slot] - corrupt.Row(position)[n.Slot])
					edit := yat.Edit{Site: site, Position: position, Only: []int{n.Slot}, Shift: []float32{shift}}
					want += plainDifference(t, model, pair.Clean, pair, edit) / float64(2*by) / 5
				}
			}
		}
		Near(t, n.Name(), n.Score, want, 0.01*math.Abs(want))
	}
}

// Holding uses a slim model and a shared past. Here every slot is held by a plain edit.
func TestTheCurveMatchesWholeRuns(t *testing.T) {
	for name, given := range map[string]struct {
		model  *yat.Model
		ragged [2]bool // in the task, and in the test
	}{
		"a start token":  {loud(TinyGPT2()), [2]bool{true, true}},
		"a shared past":  {loud(Tiny(yat.SwiGLU, 1)), [2]bool{false, false}},
		"longer tests":   {loud(Tiny(yat.Yat, 1)), [2]bool{false, true}},
		"added memories": {crowded(), [2]bool{false, false}},
	} {
		model, ragged := given.model, given.ragged
		task, test := solvedTask(model, 1, 6, ragged[0]), solvedTask(model, 2, 24, ragged[1])
		c := Must(Find(t.Context(), model, FindRequest{Task: task, Test: &test, Nodes: 40, Sizes: []int{}}))
		means := [][][]float32{plainMeans(t, model, task, yat.Slots.At(0)), plainMeans(t, model, task, yat.Slots.At(1))}
		holding := func(inside, outside bool) (mean float64) {
			for _, pair := range test.Pairs {
				var edits []yat.Edit
				end := len(Must(model.Encode(pair.Clean))) - 1
				for position := len(model.Start()); position <= end; position++ {
					for layer, means := range means {
						held := slices.Clone(means[min(end-position, len(means)-1)])
						edit := yat.Replace(yat.Slots.At(layer), position, held)
						for slot := range edit.Scale {
							chosen := slices.ContainsFunc(c.Nodes, func(n Node) bool {
								return n.Layer == layer && n.Slot == slot && len(c.Tokens)-1-n.Position == end-position
							})
							if chosen && !inside || !chosen && !outside {
								edit.Scale[slot], edit.Shift[slot] = 1, 0
							}
						}
						edits = append(edits, edit)
					}
				}
				mean += plainDifference(t, model, pair.Clean, pair, edits...) / 24
			}
			return mean
		}
		all, none := holding(false, false), holding(true, true)
		faithfulness := (holding(false, true) - none) / (all - none)
		completeness := (holding(true, false) - none) / (all - none)
		AllNear(t, name, []float64{c.All, c.None, c.Faithfulness, c.Completeness},
			[]float64{all, none, faithfulness, completeness}, 1e-3)
	}
}

func TestACircuitIsScoredOnOtherPairs(t *testing.T) {
	model := loud(Tiny(yat.GELU, 1))
	task := solvedTask(model, 1, 39, false)
	task.Pairs = append(task.Pairs, task.Pairs[0])
	done, total := 0, -1
	report := func(d, t int) { done, total = d, t }
	c := Must(Find(t.Context(), model, FindRequest{Task: task, Nodes: 336, Sizes: []int{30}, Progress: report}))
	if c.Pairs != 20 || c.TestPairs != 19 || done != total {
		t.Errorf("chose by %d pairs and scored on %d; progress ended at %d of %d", c.Pairs, c.TestPairs, done, total)
	}
	got := []float64{c.Faithfulness, c.Completeness, c.RandomFaithfulness, c.RandomCompleteness}
	AllNear(t, "with every node", got, []float64{1, 0, 1, 0}, 1e-3)
}
