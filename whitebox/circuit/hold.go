package circuit

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// Held is what happens in real runs with a group's nodes held at their means. Each control is the mean of a few runs
// that hold as many of the graph's other nodes.
type Held struct {
	// Loss is what the target loses, which the group's Score estimates. RandomLoss is its control.
	Loss       float64 `json:"loss"`
	RandomLoss float64 `json:"random_loss"`
	// After is what [Check.Before] becomes, and Random is its control.
	After  float64 `json:"after"`
	Random float64 `json:"random"`
	// Rivals are the likeliest other answers. If they lose more than the answer does, its probability rises although
	// its logit falls.
	Rivals []Rival `json:"rivals,omitempty"`
}

// A Rival is another answer, with its probability before and after a group is held.
type Rival struct {
	Token
	Before float64 `json:"before"`
	After  float64 `json:"after"`
}

// randomDraws is how many runs make a control.
const randomDraws = 8

// holdGroups sets Held in each group that a request wants held.
func (g *AttributionGraph) holdGroups(ctx context.Context, run *promptRun, r GraphRequest) error {
	if r.HoldGroup != "" && !slices.ContainsFunc(g.Groups, func(group Group) bool { return group.ID == r.HoldGroup }) {
		return fmt.Errorf("the graph has no group %q; give the id of one of its groups", r.HoldGroup)
	}
	var groups []*Group
	rows := []yat.Row{run.row()}
	for i := range g.Groups {
		if r.Hold && i < g.ShownGroups || g.Groups[i].ID == r.HoldGroup {
			groups = append(groups, &g.Groups[i])
			rows = append(rows, g.rowsHolding(run, g.Groups[i])...)
		}
	}
	if groups == nil {
		return nil
	}
	readouts := []yat.Readout{run.targetReadout(rows)}
	if run.answer != nil {
		readouts = append(readouts, yat.Readout{Site: run.model.Output(), At: nn.LastOf(rows)})
	}
	results, err := run.model.Measure(ctx, yat.Experiment{Rows: rows, Readouts: readouts})
	if err != nil {
		return err
	}

	before := outcomeOf(results[0].Row(0))
	var ownRows []int
	for i, group := range groups {
		own := 1 + i*(1+randomDraws)
		ownRows = append(ownRows, own)
		after := outcomeOf(results[0].Row(own))
		group.Held = &Held{Loss: before.target - after.target, After: after.reported}
		for draw := range randomDraws {
			control := outcomeOf(results[0].Row(own + 1 + draw))
			group.Held.RandomLoss += (before.target - control.target) / randomDraws
			group.Held.Random += control.reported / randomDraws
		}
	}
	if run.answer == nil {
		return nil
	}
	rivals, err := run.rivals(ctx, results[1], ownRows)
	for i := range rivals {
		groups[i].Held.Rivals = rivals[i]
	}
	return err
}

// rowsHolding returns the prompt with a group held, and then with each draw of as many other nodes.
func (g *AttributionGraph) rowsHolding(run *promptRun, group Group) []yat.Row {
	var own []Node
	for _, id := range group.Nodes {
		own = append(own, g.Node(id).Node)
	}
	others := slices.DeleteFunc(g.Slots(), func(n Node) bool { return slices.Contains(own, n) })
	rows := []yat.Row{run.holding(own)}
	rng := rand.New(rand.NewPCG(0, 0))
	for range randomDraws {
		rng.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
		rows = append(rows, run.holding(others[:min(len(own), len(others))]))
	}
	return rows
}

// rivals takes the final streams of some runs, of which the first is unedited. For each of the listed runs it returns
// the other answers that are likeliest there or in the first.
func (r *promptRun) rivals(ctx context.Context, streams *yat.Tensor, runs []int) ([][]Rival, error) {
	before, err := r.model.Reduce(ctx, streams.Slice(0, 1), nn.Logits, nil)
	if err != nil {
		return nil, err
	}
	var after []*yat.Tensor
	for _, run := range runs {
		after = append(after, streams.Slice(run, run+1))
	}
	spelt := r.model.Spelt()
	key := rivalsReduction{spelt: spelt, count: min(3, spelt-1)}
	reduce := &nn.Reduction{Key: key, Build: key.build, Shared: []*yat.Tensor{before, numbers(int(r.answer.TokenID))}}
	found, err := r.model.Reduce(ctx, nn.Stacked(after...), nn.Logits, reduce)
	if err != nil {
		return nil, err
	}
	rivals := make([][]Rival, len(runs))
	for i, row := range found.AllRows() {
		for rival := range slices.Chunk(row, 3) {
			token := yat.Spell(r.model, int32(rival[0]))[0]
			rivals[i] = append(rivals[i], Rival{token, float64(rival[1]), float64(rival[2])})
		}
	}
	return rivals, nil
}

// A rivalsReduction takes the unedited logits and the answer. For so many rivals among the tokens that have a
// spelling, it gives the id and the probabilities before and after.
type rivalsReduction struct{ spelt, count int }

func (k rivalsReduction) build(r nn.Reading) *graph.Node {
	before, after := graph.Softmax(r.Shared[0], -1), graph.Softmax(r.Vectors, -1)
	likeliest := graph.SliceAxis(graph.Max(before, after), 1, graph.AxisRange(0, k.spelt))
	isAnswer := floats32(graph.Equal(countTo(before, k.spelt), integers(r.Shared[1])[0]))
	_, ids := ops.Top(graph.Sub(likeliest, graph.InsertAxes(graph.MulScalar(isAnswer, 2), 0)), k.count)
	rivals := graph.Stack([]*graph.Node{floats32(ids), ops.PickInRows(before, ids), ops.PickInRows(after, ids)}, -1)
	return graph.Reshape(rivals, -1, 3*k.count)
}
