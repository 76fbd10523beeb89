package main

import (
	"context"
	"math/rand/v2"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/whitebox/diff"
	"github.com/yatbox/yatbox/whitebox/index"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// diffModels times the first comparison of two chat models: TUNED BASE TOKEN, with the prompts on standard input.
func diffModels(ctx context.Context, args []string) fields {
	tuned, base := must(yat.Open(ctx, args[0])), must(yat.Open(ctx, args[1]))
	r := diff.Request{Prompts: given[[]data.Example](), Token: args[2], Lens: lens.Exact}
	var ids [][]int32
	for _, e := range r.Prompts {
		ids = append(ids, must(tuned.Tokenize(yat.Text{Prompt: e.Text, Chat: true}.Followed(tuned, e.Completion))).IDs)
	}
	var d *diff.Difference
	taken := seconds(func() { d = must(diff.Models(ctx, tuned, base, r)) })
	return fields{"seconds": taken, "difference": d, "ids": ids, "target": must(tuned.Token(r.Token))}
}

// patterns finds the patterns of 100 random slots of the middle layers on one text: MODEL TEXT OTHER. In another text,
// it then counts how often each fires its own slot, and how often the next one's pattern does.
func patterns(ctx context.Context, args []string) fields {
	const slotsEach, texts, length = 20, 32, 20
	model, rng := must(yat.Open(ctx, args[0])), rand.New(rand.NewPCG(1, 0))
	c := model.Config()
	o := index.Options{Slots: rng.Perm(c.Slots)[:slotsEach]}
	for fifth := range 5 {
		o.Layers = append(o.Layers, c.Layers*(3+fifth)/10)
	}
	x := must(index.New(model, o))
	check(x.Scan(ctx, strings.NewReader(must(textfile.Read(args[1]))), nil))
	var cards []index.Card
	taken := seconds(func() {
		for _, layer := range o.Layers {
			for _, card := range must(x.WithPatterns(ctx, must(x.Tallies(layer)))) {
				if card.Pattern != nil {
					cards = append(cards, card)
				}
			}
		}
	})

	other := must(model.Tokenizer().Encode(must(textfile.Read(args[2]))))
	firing := func(card index.Card, pattern *index.Pattern) (fired int) {
		var rows []yat.Row
		for range texts {
			text := other[rng.IntN(len(other)-length):][:length]
			rows = append(rows, yat.Row{Tokens: append(model.Start(), index.WrittenOver(text, pattern.TokenIDs)...)})
		}
		slots := must(model.MeasureOne(ctx, rows, yat.Readout{Site: yat.Slots.At(card.Layer), At: nn.LastOf(rows)}))
		for _, activation := range slots.Column(card.Slot.Slot) {
			if float64(activation)/card.Pattern.Level >= 1 {
				fired++
			}
		}
		return fired
	}
	var found []fields
	for i, card := range cards {
		own, next := firing(card, card.Pattern), firing(card, cards[(i+1)%len(cards)].Pattern)
		found = append(found, fields{"text": card.Pattern.Text, "own": own, "next": next})
	}
	return fields{"seconds": taken, "tokens": x.Tokens(), "texts": texts, "found": found}
}
