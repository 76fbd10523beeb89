package main

import (
	"context"
	"encoding/json"
	"os"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/yat"
)

func texts() (all []string) {
	device.Check(json.NewDecoder(os.Stdin).Decode(&all))
	return all
}

// encode MODEL tokenizes a JSON list of texts from standard input.
func encode(ctx context.Context, args []string) fields {
	tokenizer := must(yat.Open(ctx, args[0])).Tokenizer()
	var ids [][]int32
	for _, text := range texts() {
		ids = append(ids, append([]int32{}, must(tokenizer.Encode(text))...))
	}
	return fields{"ids": ids}
}

// logits MODEL gives the logits after each such text.
func logits(ctx context.Context, args []string) fields {
	model := must(yat.Open(ctx, args[0]))
	var rows []yat.Row
	for _, text := range texts() {
		rows = append(rows, yat.Row{Tokens: must(model.Encode(text))})
	}
	return fields{"logits": must(model.NextLogits(ctx, rows...)).Values()}
}

// latents SAE gives its input and its latents in the built-in model, on a speech.
func latents(ctx context.Context, args []string) fields {
	model, s := must(yat.Shakespeare()), must(sae.Load(args[0]))
	run := func(model *yat.Model, site yat.Site) []float32 {
		pass := yat.Pass{Rows: yat.Rows(model.Window(must(model.Encode(data.Soliloquy)))), Record: []yat.Site{site}}
		return must(model.Run(ctx, pass))[site][0].Values()
	}
	substituted := must(sae.Substitute(model, s))
	return fields{"inputs": run(model, s.Site), "slots": run(substituted, yat.Slots.At(s.Site.Layer)), "rebuilt": run(substituted, s.Site)}
}
