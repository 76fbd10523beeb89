package lens

import (
	"cmp"
	"context"
	"math"
	"slices"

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
	recording, err := model.Run(ctx, yat.Pass{Rows: rows, Record: yat.Sites(gated, yat.Slots)})
	if err != nil {
		return nil, err
	}
	for _, layer := range gated {
		// Squares let the few strong firings outweigh the many faint ones.
		signedSquares := make([]float32, len(signs[layer]))
		for _, row := range recording[yat.Slots.At(layer)] {
			for position := model.Sink(); position < row.Rows(); position++ {
				for slot, activation := range row.Row(position) {
					signedSquares[slot] += activation * vec.Abs(activation)
				}
			}
		}
		for slot, sum := range signedSquares {
			if memory, _ := blocks[layer].Locate(slot); memory.Signed() && sum < 0 {
				signs[layer][slot] = -1
			}
		}
	}
	return signs, nil
}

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
	var writers []writer
	err = r.eachSlot(ctx, model, layer, func(slot int, memory nn.Located, scores []float32) {
		w := writer{slot: slot, sign: 1}
		if memory.Signed() && scores[token] < 0 {
			w.sign = -1
			vec.Scale(scores, -1)
		}
		if w.sign != signs[layer][slot] {
			w.against = 1
		}
		w.place, w.lead = r.Lens.standing(unpadded(model, scores), token)
		writers = append(writers, w)
	})
	slices.SortStableFunc(writers, func(a, b writer) int {
		return cmp.Or(a.against-b.against, a.place-b.place, cmp.Compare(b.lead, a.lead))
	})
	return writers[:min(cmp.Or(r.Writers, 5), len(writers))], err
}

// standing returns how many tokens score at least as much as one does, and how far it leads the rest.
func (l Lens) standing(scores []float32, token int32) (place int, lead float64) {
	if l == Jacobian { // Its scores can be compared between slots, and a first place among weak ones is luck.
		return 0, float64(scores[token]) / l.spread(scores)
	}
	rival := float32(math.Inf(-1))
	for other, score := range scores {
		if other == int(token) {
			continue
		}
		rival = max(rival, score)
		if score >= scores[token] {
			place++
		}
	}
	// The lead is relative to the spread, because that is what is left when the slot is amplified.
	return place, float64(scores[token]-rival) / vec.Norm(vec.Centred(scores))
}
