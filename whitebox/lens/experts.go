package lens

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// An Expert is a block of slots, read as a whole on the text that the lens is fitted on.
type Expert struct {
	Layer  int `json:"layer"`
	Expert int `json:"expert"`
	// Chosen is the share of the text's tokens that take the expert, and First is the share that weigh it most.
	Chosen float64 `json:"chosen"`
	First  float64 `json:"first"`
	// Fires are the words that weigh it most, more often than chance allows.
	Fires Words `json:"fires,omitempty"`
	// Passages are where it weighs most, one to a row of the text.
	Passages []Passage `json:"passages"`
	// Writes are the tokens that its mean output promotes, and Words are those of them that stand out.
	Writes Ranking `json:"writes"`
	Words  Words   `json:"words,omitempty"`
	Lens   Lens    `json:"lens"`
}

// A Passage is a token that took an expert, after the few that came before it.
type Passage struct {
	Before string  `json:"before"`
	Token  string  `json:"token"`
	Weight float64 `json:"weight"`
}

func (p Passage) String() string {
	return fmt.Sprintf("%8.2f on %-14q after %q", p.Weight, p.Token, p.Before)
}

func (e Expert) String() string {
	written := Slot{Lens: e.Lens, Writes: e.Writes, Words: e.Words}.Written()
	text := fmt.Sprintf("layer %d expert %d is taken by %.0f%% of tokens, and writes %s",
		e.Layer, e.Expert, 100*e.Chosen, written)
	if len(e.Fires) > 0 {
		text += fmt.Sprintf("\n    it is the first choice of %s", e.Fires)
	}
	return strings.TrimSpace(text + "\n" + show.Lines(e.Passages))
}

// readExperts describes the request's experts of a layer.
func (r Request) readExperts(ctx context.Context, model *yat.Model, layer int) ([]Expert, error) {
	routing, router := model.Config().Routing, nn.Router.At(layer)
	err := model.CheckSite(router)
	for _, expert := range r.Experts {
		err = cmp.Or(err, bounds.Check("the expert", expert, 0, routing.Experts-1))
	}
	if err != nil {
		return nil, err
	}
	rows, err := fitOf(model).rows(ctx)
	if err != nil {
		return nil, err
	}
	at := nn.AllOf(rows, skipped(rows))
	results, err := yat.Bare(model).Measure(ctx, yat.Experiment{
		Rows:     rows,
		Readouts: []yat.Readout{{Site: router, At: at}, {Site: yat.Slots.At(layer), At: at, Reduce: nn.Mean()}},
		Progress: progress.Of(ctx, "routing text"),
	})
	if err != nil {
		return nil, err
	}
	values := model.Weights().Blocks[layer].Memories[0].Values
	outputs, err := yat.ApplyOne(model, outputsProgram{routing.Experts}, values, results[1])
	if err != nil {
		return nil, err
	}
	written, err := r.Lens.Writes(ctx, model, AddedAfter(layer, outputs), r.Top, r.Top)
	if err != nil {
		return nil, err
	}

	var tokens []int32
	for _, row := range rows {
		tokens = append(tokens, row.Tokens[skipped(rows):]...)
	}
	var choices [][]nn.Choice
	for _, scores := range results[0].AllRows() {
		choices = append(choices, routing.Choose(scores))
	}
	counts := countChoices(routing.Experts, tokens, choices)
	var experts []Expert
	for _, number := range r.Experts {
		e := Expert{Layer: layer, Expert: number, Lens: r.Lens}
		e.Chosen = float64(counts.chosen[number]) / float64(len(tokens))
		e.First = counts.firstShare(number)
		for _, token := range counts.favouring(number) {
			e.Fires = e.Fires.With(model.Tokenizer().Decode(token))
		}
		e.Fires = e.Fires.First(r.Top)
		e.Passages = heaviestPassages(model, number, rows, choices, r.Top)
		e.Writes, e.Words = written[number].Tokens, written[number].Words
		experts = append(experts, e)
	}
	return experts, nil
}

// heaviestPassages takes the choices of the rows' tokens that are not skipped, and returns at most so many passages.
func heaviestPassages(model *yat.Model, expert int, rows []yat.Row, choices [][]nn.Choice, most int) []Passage {
	const tokensBefore = 8
	skip, decode := skipped(rows), model.Tokenizer().Decode
	passages := []Passage{}
	for i, row := range rows {
		weights := make([]float64, len(row.Tokens))
		for position, chosen := range choices[i*(len(weights)-skip):][:len(weights)-skip] {
			if k := slices.IndexFunc(chosen, func(c nn.Choice) bool { return c.Expert == expert }); k >= 0 {
				weights[skip+position] = chosen[k].Weight
			}
		}
		if at := vec.Top(weights, 1)[0]; weights[at] > 0 {
			before := row.Tokens[max(at-tokensBefore, model.Started(row.Tokens)):at]
			passages = append(passages, Passage{decode(before...), decode(row.Tokens[at]), weights[at]})
		}
	}
	slices.SortStableFunc(passages, func(a, b Passage) int { return cmp.Compare(b.Weight, a.Weight) })
	return passages[:min(most, len(passages))]
}

// An outputsProgram takes an FFN's values and one row of activations. It gives what each expert writes, [experts, D].
type outputsProgram struct{ experts int }

func (p outputsProgram) Build(in *ops.Inputs) []*graph.Node {
	values, activations := in.Operand(), in.Next()
	table := shapes.Make(dtypes.Int32, p.experts, activations.Shape().Dim(1))
	owner := graph.DivScalar(graph.Iota(activations.Graph(), table, 1), table.Dim(1)/p.experts)
	owns := graph.ConvertDType(graph.Equal(owner, graph.IotaLike(owner, 0)), dtypes.Float32)
	return []*graph.Node{values.Affine(graph.Mul(owns, activations), nil)}
}

// choiceCounts say how a router treated a text.
type choiceCounts struct {
	tokens      int
	occurrences map[int32]int
	// By expert: how many tokens took it, and how often each kind of token weighed it most.
	chosen []int
	first  []map[int32]int
}

func countChoices(experts int, tokens []int32, choices [][]nn.Choice) choiceCounts {
	c := choiceCounts{tokens: len(tokens), occurrences: map[int32]int{}, chosen: make([]int, experts)}
	for range experts {
		c.first = append(c.first, map[int32]int{})
	}
	for i, token := range tokens {
		c.occurrences[token]++
		c.first[choices[i][0].Expert][token]++
		for _, choice := range choices[i] {
			c.chosen[choice.Expert]++
		}
	}
	return c
}

func (c choiceCounts) firstShare(expert int) float64 {
	count := 0
	for _, times := range c.first[expert] {
		count += times
	}
	return float64(count) / float64(c.tokens)
}

// favouring returns the tokens that put an expert first more often than chance allows, the surest first. If routing
// had nothing to do with the token, at most one expert in twenty would get any.
func (c choiceCounts) favouring(expert int) []int32 {
	const falseAlarms = 0.05
	share := c.firstShare(expert)
	var tokens []int32
	chance := map[int32]float64{}
	for token, times := range c.first[expert] {
		chance[token] = distuv.Binomial{N: float64(c.occurrences[token]), P: share}.Survival(float64(times - 1))
		if chance[token] < falseAlarms/float64(len(c.occurrences)) {
			tokens = append(tokens, token)
		}
	}
	slices.SortFunc(tokens, func(a, b int32) int {
		return cmp.Or(cmp.Compare(chance[a], chance[b]), c.first[expert][b]-c.first[expert][a], int(a-b))
	})
	return tokens
}

// AllExperts lists the experts of a layer, for a [Request]. It is empty for a model that has none.
func AllExperts(model *yat.Model) []int { return vec.Range(model.Config().Routing.Experts) }
