package circuit

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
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

// groupsToHold returns the groups that a request wants held.
func (g *AttributionGraph) groupsToHold(r GraphRequest) (groups []*Group, err error) {
	for i := range g.Groups {
		if r.Hold && i < g.ShownGroups || g.Groups[i].ID == r.HoldGroup {
			groups = append(groups, &g.Groups[i])
		}
	}
	if r.HoldGroup != "" && !slices.ContainsFunc(groups, func(group *Group) bool { return group.ID == r.HoldGroup }) {
		return nil, fmt.Errorf("the graph has no group %q; give the id of one of its groups", r.HoldGroup)
	}
	return groups, nil
}

// hold sets a group's Held.
func (g *AttributionGraph) hold(ctx context.Context, run *promptRun, group *Group) error {
	var own []Node
	for _, id := range group.Nodes {
		own = append(own, g.Node(id).Node)
	}
	others := slices.DeleteFunc(g.Slots(), func(n Node) bool { return slices.Contains(own, n) })
	rows := yat.Rows(run.tokens, run.tokens)
	rows[1].Edits = run.holding(own)
	const draws = 8
	rng := rand.New(rand.NewPCG(0, 0))
	for range draws {
		rng.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
		rows = append(rows, yat.Row{Tokens: run.tokens, Edits: run.holding(others[:min(len(own), len(others))])})
	}
	outcomes, err := run.measure(ctx, rows)
	if err != nil {
		return err
	}
	before, after := outcomes[0], outcomes[1]
	group.Held = &Held{Loss: before.target - after.target, After: after.reported, Rivals: run.rivals(before, after)}
	for _, control := range outcomes[2:] {
		group.Held.RandomLoss += (before.target - control.target) / draws
		group.Held.Random += control.reported / draws
	}
	return nil
}

// rivals returns the other answers that are likeliest in either run.
func (r *promptRun) rivals(before, after outcome) (rivals []Rival) {
	if r.answer == nil {
		return nil
	}
	likeliest := make([]float64, min(len(before.probabilities), r.model.Tokenizer().Size()))
	for token := range likeliest {
		if token != int(r.answer.TokenID) {
			likeliest[token] = max(before.probabilities[token], after.probabilities[token])
		}
	}
	for _, id := range vec.Top(likeliest, min(3, len(likeliest)-1)) {
		token := yat.Spell(r.model, int32(id))[0]
		rivals = append(rivals, Rival{token, before.probabilities[id], after.probabilities[id]})
	}
	return rivals
}
