package lens

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// Signs holds 1 or −1 for each slot, by layer.
type Signs [][]int

// SignsOn returns the sign with which each slot mostly fires in text about some tokens. The model writes that text
// itself, by going on from them. Only a gated slot can have the sign −1.
//
// A gated slot that writes "doctor" when it is positive, but is negative in all talk of doctors, suppresses that word.
func SignsOn(ctx context.Context, model *yat.Model, topic []int32) (Signs, error) {
	blocks := model.Weights().Blocks
	signs := make(Signs, len(blocks))
	var gated []int
	for layer, block := range blocks {
		signs[layer] = slices.Repeat([]int{1}, block.Slots())
		if slices.ContainsFunc(block.Memories, yat.Memory.Signed) {
			gated = append(gated, layer)
		}
	}
	if gated == nil {
		return signs, nil
	}
	rows, err := textAbout(ctx, model, topic)
	if err != nil {
		return nil, err
	}
	e := yat.Experiment{Rows: rows}
	afterSink := nn.AllOf(rows, model.Sink())
	for _, site := range yat.Sites(gated, yat.Slots) {
		e.Readouts = append(e.Readouts, yat.Readout{Site: site, At: afterSink, Reduce: signedSquares})
	}
	sums, err := model.Measure(ctx, e)
	if err != nil {
		return nil, err
	}
	for i, layer := range gated {
		for slot, sum := range sums[i].Values() {
			if memory, _ := blocks[layer].Locate(slot); memory.Signed() && sum < 0 {
				signs[layer][slot] = -1
			}
		}
	}
	return signs, nil
}

// signedSquares lets the few strong firings outweigh the many faint ones.
var signedSquares = &nn.Reduction{Key: "signed squares", Pool: nn.Summed, Build: func(r nn.Reading) *graph.Node {
	return graph.ReduceAndKeep(graph.Mul(r.Vectors, graph.Abs(r.Vectors)), graph.ReduceSum, 0)
}}

// textAbout returns a few short texts that start with a topic.
func textAbout(ctx context.Context, model *yat.Model, topic []int32) ([]yat.Row, error) {
	const texts, longest = 8, 16
	room := model.TextWindow() / 2
	opening := slices.Concat(model.Start(), topic[:min(len(topic), room)])
	rows := slices.Repeat([]yat.Row{{Tokens: opening}}, texts)
	added, err := model.Continue(ctx, rows, yat.Sampling{Tokens: min(longest, room), Temperature: 0.7, Endless: true})
	if err != nil {
		return nil, err
	}
	for i := range rows {
		rows[i].Tokens = slices.Concat(opening, added[i])
	}
	return rows, nil
}

// A writer is a slot that promotes a token when it fires with a sign.
type writer struct {
	slot, sign int
	// against is 1 if the slot really fires with the other sign in text about the token, and else 0.
	against int
	// place counts the tokens that it promotes more, and lead is how far the token stands out.
	place int
	lead  float64
}

// writers finds the slots of a layer that best write the request's token, the best first.
func (r Request) writers(ctx context.Context, model *yat.Model, layer int) ([]writer, error) {
	token, err := model.Token(r.Writes)
	if err := cmp.Or(err, model.CheckLayer(layer)); err != nil {
		return nil, err
	}
	signs, err := SignsOn(ctx, model, []int32{token})
	if err != nil {
		return nil, err
	}
	slots, err := yat.SlotsOrAll(model, layer, r.Slots)
	if err != nil {
		return nil, err
	}
	var writers []writer
	block := model.Weights().Blocks[layer]
	err = r.Lens.eachScores(ctx, model, valuesOf(block, layer, slots), func(scores *yat.Tensor, count int) error {
		standings, err := yat.Apply(model, standingProgram{model.Spelt()}, scores, nn.IDs([]int32{token}))
		for i := 0; i < count && err == nil; i++ {
			w, standing := writer{slot: slots[len(writers)], sign: 1}, standings[0].Row(i)
			if memory, _ := block.Locate(w.slot); memory.Signed() && standing[0] < 0 {
				w.sign = -1
				standing = standings[1].Row(i)
			}
			if w.sign != signs[layer][w.slot] {
				w.against = 1
			}
			w.place, w.lead = r.Lens.placeAndLead(vec.Convert[float64](standing))
			writers = append(writers, w)
		}
		return err
	})
	slices.SortStableFunc(writers, func(a, b writer) int {
		return cmp.Or(a.against-b.against, a.place-b.place, cmp.Compare(b.lead, a.lead))
	})
	return writers[:min(cmp.Or(r.Writers, 5), len(writers))], err
}

// A standingProgram takes scores [N, V] and a token. For each row it gives the token's score, the best other score, how
// many other tokens score at least as much, and the scores' mean and standard deviation. A second output does the same
// for their negatives.
type standingProgram struct{ spelt int }

func (p standingProgram) Build(in *ops.Inputs) (standings []*graph.Node) {
	scores := graph.SliceAxis(in.Next(), 1, graph.AxisRange(0, p.spelt))
	isToken := graph.OneHot(graph.ConvertDType(graph.Reshape(in.Next(), 1), dtypes.Int32), p.spelt, dtypes.Float32)
	for _, scores := range []*graph.Node{scores, graph.Neg(scores)} {
		own := ops.Dots(scores, isToken)
		others := graph.Sub(scores, graph.MulScalar(isToken, math.MaxFloat32))
		rival := graph.ReduceAndKeep(others, graph.ReduceMax, -1)
		ahead := graph.ConvertDType(graph.GreaterOrEqual(others, own), dtypes.Float32)
		mean, deviation := momentsOf(scores)
		columns := []*graph.Node{own, rival, graph.ReduceAndKeep(ahead, graph.ReduceSum, -1), mean, deviation}
		standings = append(standings, graph.Concatenate(columns, 1))
	}
	return standings
}

// placeAndLead reads a row of a [standingProgram].
func (l Lens) placeAndLead(standing []float64) (place int, lead float64) {
	own, rival, ahead, mean, deviation := standing[0], standing[1], standing[2], standing[3], standing[4]
	if l == Jacobian { // Its scores can be compared between slots, and a first place among weak ones is luck.
		return 0, own / l.spread(math.Hypot(mean, deviation))
	}
	// The lead is relative to the spread, because that is what is left when the slot is amplified.
	return int(ahead), (own - rival) / deviation
}
