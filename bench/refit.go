package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/refit"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// recordFFNs FOLDER TOKENS LAYER... saves the inputs and outputs of SmolLM2-135M's FFNs, as raw float32.
// It reads random windows of Opticks for training, and 64 other windows for testing.
func recordFFNs(ctx context.Context, args []string) fields {
	const heldOut = 64
	model := must(yat.Open(ctx, "HuggingFaceTB/SmolLM2-135M"))
	windows := slices.Collect(slices.Chunk(must(model.Tokenizer().Encode(must(data.Opticks(ctx)))), model.TextWindow()))
	windows = windows[:len(windows)-1]
	rng := rand.New(rand.NewPCG(0, 0))
	rng.Shuffle(len(windows), func(i, j int) { windows[i], windows[j] = windows[j], windows[i] })
	var sites []yat.Site
	for _, layer := range args[2:] {
		sites = append(sites, yat.Sites([]int{must(strconv.Atoi(layer))}, yat.FFNInput, yat.FFNOutput)...)
	}
	count := (must(strconv.Atoi(args[1]))-1)/model.TextWindow() + 1
	for split, some := range map[string][][]int32{"test": windows[:heldOut], "train": windows[heldOut:][:count]} {
		for group := range slices.Chunk(some, 16) {
			for site, rows := range must(yat.RunText(ctx, model, group, sites)) {
				path := recordingPath(args[0], split, site.Layer, site.Kind)
				file := must(os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))
				for _, row := range rows {
					must(file.Write(memory.Recast[byte](row.Values())))
				}
				check(file.Close())
			}
		}
	}
	return fields{}
}

func recordingPath(folder, split string, layer any, kind yat.SiteKind) string {
	return filepath.Join(folder, fmt.Sprintf("%s.%v.%s", split, layer, kind))
}

// solveRefit FOLDER LAYER EPOCHS times a refit of what recordFFNs saved, and gives the variance left unexplained.
func solveRefit(ctx context.Context, args []string) fields {
	const width = 576
	inputs := must(os.Open(recordingPath(args[0], "train", args[1], yat.FFNInput)))
	outputs := must(os.Open(recordingPath(args[0], "train", args[1], yat.FFNOutput)))
	tokens := int(must(inputs.Stat()).Size()) / 4 / width
	recording := refit.Recording{Inputs: inputs, Outputs: outputs, Tokens: tokens, Width: width}
	runtime := must(yat.DefaultRuntime())
	var fitted *refit.Fitted
	took := seconds(func() {
		fitted = must(refit.Fit(ctx, runtime, recording, refit.Options{Epochs: must(strconv.Atoi(args[2]))}))
	})

	heldOut := func(kind yat.SiteKind) *yat.Tensor {
		values := memory.Recast[float32](must(os.ReadFile(recordingPath(args[0], "test", args[1], kind))))
		return nn.NewTensor(values, len(values)/width, width)
	}
	x, y := heldOut(yat.FFNInput), heldOut(yat.FFNOutput)
	unexplained := func(m yat.Memory) float64 { return must(refit.Unexplained(runtime, m, x, y)) }
	return fields{
		"seconds": took,
		"test":    unexplained(fitted.Memory),
		"linear":  unexplained(fitted.Linear),
		"cosine":  fitted.Cosine(),
	}
}

// cite FOLDER checks a refit of SmolLM2-135M on 20 pieces of everyday prose: how far it moves any logit, and
// how often removing the passages that are cited lowers the answer more than removing other slots that fire.
func cite(ctx context.Context, args []string) fields {
	const prompts, length = 20, 32
	model := must(yat.Open(ctx, "HuggingFaceTB/SmolLM2-135M"))
	spliced := must(refit.SpliceFolder(model, args[0]))
	wins := 0
	moved := 0.0
	for tokens := range slices.Chunk(must(model.Tokenizer().Encode(teach.Ordinary()))[:prompts*length], length) {
		var request whitebox.ExampleRequest
		request.Prompt = model.Tokenizer().Decode(tokens...)
		e := must(whitebox.ExplainByExample(ctx, spliced, request))
		if e.Refit.Without < min(e.Refit.Others, e.Probability) {
			wins++
		}
		row := yat.Row{Tokens: must(model.Encode(request.Prompt))}
		withRefit := must(spliced.NextLogits(ctx, row)).Values()
		original := must(model.NextLogits(ctx, row)).Values()
		for _, change := range vec.Minus(withRefit, original) {
			moved = max(moved, math.Abs(float64(change)))
		}
	}
	return fields{"prompts": prompts, "wins": wins, "moved": moved}
}
