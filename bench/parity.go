package main

import (
	"context"
	"path/filepath"
	"strconv"

	"github.com/gomlx/go-huggingface/models/gguf"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// encode FOLDER, or FILE.gguf, tokenizes a JSON list of texts from standard input.
// The tokenizer is first serialised and read back, as it is in a model file's header.
func encode(_ context.Context, args []string) fields {
	return encoded(must(tokenizers.Unmarshal(must(tokenizers.Marshal(must(tokenizerAt(args[0])))))))
}

// tokenizerAt opens no model, since llama.cpp's vocabularies come without weights.
func tokenizerAt(path string) (data.Tokenizer, error) {
	if filepath.Ext(path) != ".gguf" {
		return tokenizers.Load(path)
	}
	metadata := map[string]any{}
	for _, pair := range must(gguf.Open(path)).KeyValues {
		metadata[pair.Key] = pair.Raw()
	}
	return tokenizers.FromGGUF(metadata)
}

// learn CORPUS SIZE OUT learns a tokenizer, saves it, and tokenizes a JSON list of texts from standard input.
func learn(ctx context.Context, args []string) fields {
	bpe := must(tokenizers.LearnBPE(ctx, must(textfile.Read(args[0])), must(strconv.Atoi(args[1]))))
	check(bpe.Save(args[2]))
	return encoded(bpe)
}

func encoded(tokenizer data.Tokenizer) fields {
	var (
		ids     [][]int32
		decoded []string
	)
	for _, text := range given[[]string]() {
		tokens := must(tokenizer.Encode(text))
		ids = append(ids, tokens)
		decoded = append(decoded, tokenizer.Decode(tokens...))
	}
	return fields{"ids": ids, "decoded": decoded, "size": tokenizer.Size(), "special": tokenizer.Special()}
}

// logits MODEL [PATCH...] gives the logits after each row of ids from standard input.
func logits(ctx context.Context, args []string) fields {
	model := must(yat.Open(ctx, args[0]))
	for _, path := range args[1:] {
		model = must(model.WithPatch(must(yat.LoadPatch(path))))
	}
	return fields{"logits": must(model.NextLogits(ctx, yat.Rows(given[[][]int32]()...)...)).Values()}
}

// latents SAE gives an autoencoder's input, latents and output, as the built-in model reads a soliloquy.
func latents(ctx context.Context, args []string) fields {
	model := must(yat.Shakespeare())
	s := must(sae.Load(args[0]))
	run := func(model *yat.Model, site yat.Site) []float32 {
		pass := yat.Pass{Rows: yat.Rows(model.Window(must(model.Encode(data.Soliloquy)))), Record: []yat.Site{site}}
		return must(model.Run(ctx, pass))[site][0].Values()
	}
	substituted := must(sae.Substitute(model, s))
	return fields{
		"inputs":  run(model, s.Site),
		"slots":   run(substituted, yat.Slots.At(s.Site.Layer)),
		"rebuilt": run(substituted, s.Site),
	}
}

// sites MODEL gives every site of layer 1, on a row of ids from standard input, and that layer's matrices.
func sites(ctx context.Context, args []string) fields {
	model := must(yat.Open(ctx, args[0]))
	pass := yat.Pass{Rows: yat.Rows(given[[]int32]())}
	for _, kind := range nn.SiteKinds() {
		pass.Record = append(pass.Record, kind.At(1))
	}
	weights := model.Weights()
	block := weights.Blocks[1]
	ffn := block.Memories[0]
	result := fields{
		"Tokens":      weights.Tokens.Values(),
		"Unembedding": weights.Unembedding.Values(),
		"QKV":         block.QKV.Weight.Values(),
		"Mix":         block.Mix.Weight.Values(),
		"Keys":        ffn.Keys.Values(),
		"Values":      ffn.Values.Values(),
	}
	if ffn.Gates != nil {
		result["Gates"] = ffn.Gates.Values()
	}
	for site, rows := range must(model.Run(ctx, pass)) {
		result[string(site.Kind)] = rows[0].Values()
	}
	return result
}
