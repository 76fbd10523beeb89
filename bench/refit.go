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

// recordFFNs FOLDER TOKENS LAYER... saves what SmolLM2-135M's FFNs read and write, as raw float32, on random windows of Opticks and on 64 others.
func recordFFNs(ctx context.Context, args []string) fields {
	model, heldOut := must(yat.Open(ctx, "HuggingFaceTB/SmolLM2-135M")), 64
	windows := slices.Collect(slices.Chunk(must(model.Tokenizer().Encode(must(data.Opticks(ctx)))), model.TextWindow()))
	windows = windows[:len(windows)-1]
	rand.New(rand.NewPCG(0, 0)).Shuffle(len(windows), func(i, j int) { windows[i], windows[j] = windows[j], windows[i] })
	var sites []yat.Site
	for _, layer := range args[2:] {
		sites = append(sites, yat.Sites([]int{must(strconv.Atoi(layer))}, yat.FFNInput, yat.FFNOutput)...)
	}
	count := (must(strconv.Atoi(args[1]))-1)/model.TextWindow() + 1
	for split, some := range map[string][][]int32{"test": windows[:heldOut], "train": windows[heldOut:][:count]} {
		for group := range slices.Chunk(some, 16) {
			for site, rows := range must(yat.RunText(ctx, model, group, sites)) {
				file := must(os.OpenFile(recordingPath(args[0], split, site.Layer, site.Kind), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))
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
	inputs, outputs := must(os.Open(recordingPath(args[0], "train", args[1], yat.FFNInput))), must(os.Open(recordingPath(args[0], "train", args[1], yat.FFNOutput)))
	recording := refit.Recording{Inputs: inputs, Outputs: outputs, Tokens: int(must(inputs.Stat()).Size()) / 4 / width, Width: width}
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
	return fields{"seconds": took, "test": unexplained(fitted.Memory), "linear": unexplained(fitted.Linear), "cosine": fitted.Cosine()}
}

// cite FOLDER checks a refit of SmolLM2-135M on 20 pieces of everyday prose: how far it moves any logit, and
// how often removing the passages that are cited lowers the answer more than removing other slots that fire.
func cite(ctx context.Context, args []string) fields {
	const prompts, length = 20, 32
	model := must(yat.Open(ctx, "HuggingFaceTB/SmolLM2-135M"))
	spliced, wins, moved := must(refit.SpliceFolder(model, args[0])), 0, 0.0
	for tokens := range slices.Chunk(must(model.Tokenizer().Encode(teach.Ordinary()))[:prompts*length], length) {
		var request whitebox.ExampleRequest
		request.Prompt = model.Tokenizer().Decode(tokens...)
		if e := must(whitebox.ExplainByExample(ctx, spliced, request)); e.Refit.Without < min(e.Refit.Others, e.Probability) {
			wins++
		}
		row := yat.Row{Tokens: must(model.Encode(request.Prompt))}
		for _, change := range vec.Minus(must(spliced.NextLogits(ctx, row)).Values(), must(model.NextLogits(ctx, row)).Values()) {
			moved = max(moved, math.Abs(float64(change)))
		}
	}
	return fields{"prompts": prompts, "wins": wins, "moved": moved}
}
