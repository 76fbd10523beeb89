package main

import (
	"bytes"
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// size MODEL counts the weights' bytes, and those that each generated token reads.
func size(ctx context.Context, args []string) fields {
	model := must(yat.Open(ctx, args[0]))
	bytes, read := 0, 0
	for _, p := range model.Parameters() {
		bytes += p.Bytes()
		if p.Role != nn.PositionTable && (p.Role != nn.TokenTable || model.Config().Tied) {
			read += p.Bytes()
		}
	}
	return fields{"bytes": bytes, "read": read}
}

// bandwidth measures the best rate at which all cores read far more memory than their caches hold.
func bandwidth(context.Context, []string) fields {
	memory := bytes.Repeat([]byte{1}, 1<<30)
	best := math.Inf(1)
	for range 8 {
		best = min(best, seconds(func() {
			var cores sync.WaitGroup
			for share := range slices.Chunk(memory, len(memory)/runtime.GOMAXPROCS(0)+1) {
				cores.Go(func() { _ = bytes.IndexByte(share, 0) })
			}
			cores.Wait()
		}))
	}
	return fields{"bytes_per_second": float64(len(memory)) / best}
}

// generate MODEL PROMPT COUNT times greedy generation of one row.
func generate(ctx context.Context, args []string) fields {
	model := must(yat.Open(ctx, args[0]))
	sampling := yat.Sampling{Tokens: must(strconv.Atoi(args[2])), Endless: true}
	var text string
	result := warm(func() { text = must(model.Generate(ctx, args[1], sampling)) })
	result["text"] = text
	return result
}

// readPrompt MODEL COUNT times the first token of a reply to COUNT random tokens.
// The tokens are new each time, so no cache helps.
func readPrompt(ctx context.Context, args []string) fields {
	model := must(yat.Open(ctx, args[0]))
	tokens := make([]int32, must(strconv.Atoi(args[1])))
	stopAtOnce := func(int, int32) bool { return false }
	return warm(func() {
		for i := range tokens {
			tokens[i] = rand.Int32N(int32(model.Vocabulary()))
		}
		check(model.ContinueEach(ctx, yat.Rows(tokens), yat.Sampling{Tokens: 64, Endless: true}, stopAtOnce))
	})
}

// record MODEL times a pass over rows of ids from standard input that records every MLP's activations.
// It returns those of each layer at the last token of the last row.
func record(ctx context.Context, args []string) fields {
	model := must(yat.Open(ctx, args[0]))
	pass := yat.Pass{Rows: yat.Rows(given[[][]int32]()...)}
	for layer := range model.Config().Layers {
		pass.Record = append(pass.Record, yat.Slots.At(layer))
	}
	var recording yat.Recording
	result := warm(func() {
		recording = must(model.Run(ctx, pass))
		for _, rows := range recording {
			for _, row := range rows {
				row.Values() // Copy them to the host, as the peer does.
			}
		}
	})
	var last [][]float32
	for _, site := range pass.Record {
		last = append(last, recording.Last(site).Row(len(pass.Rows)-1))
	}
	result["last"] = last
	return result
}

// trace PROMPT SUBJECT times a full causal trace of GPT-2, compilation included.
func trace(ctx context.Context, args []string) fields {
	model := must(yat.Open(ctx, "gpt2"))
	var result *whitebox.CausalTrace
	took := seconds(func() { result = must(whitebox.Trace(ctx, model, args[0], args[1], whitebox.TraceOptions{})) })
	return fields{"seconds": took, "clean": result.Clean}
}
