package main

import (
	"context"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
)

// fitLens times the first reading of a layer's slot 0, with nothing cached: MODEL TEXT LAYER.
func fitLens(ctx context.Context, args []string) fields {
	model, empty := must(yat.Open(ctx, args[0])), must(os.MkdirTemp("", "yatbox"))
	defer os.RemoveAll(empty)
	check(os.Setenv("YATBOX_CACHE", empty))
	must(model.Runtime())
	ids, scores := []int32{}, []float64{}
	taken := seconds(func() {
		r := lens.Request{Layer: new(must(strconv.Atoi(args[2]))), Slots: []int{0}}
		fitted := lens.FittedOn(model, must(textfile.Read(args[1])))
		for _, written := range must(lens.Read(ctx, fitted, r)).Slots[0].Writes {
			ids, scores = append(ids, written.TokenID), append(scores, written.Score)
		}
	})
	return fields{"seconds": taken, "ids": ids, "scores": scores}
}

// explain times the graph of a prompt, with its groups and checks, and the lens fitted on a text: MODEL PROMPT TEXT.
func explain(ctx context.Context, args []string) fields {
	model := must(yat.Open(ctx, args[0]))
	model = lens.FittedOn(model, must(textfile.Read(args[2])))
	var g *circuit.AttributionGraph
	result := warm(func() { g = must(circuit.Graph(ctx, model, circuit.GraphRequest{Prompt: args[1]})) })
	result["nodes"], result["edges"], result["groups"], result["check"] = g.Nodes, g.Edges, g.Groups, g.Check
	return result
}

// findCircuit times a circuit and its curve once, compilation included: MODEL TRAIN TEST.
func findCircuit(ctx context.Context, args []string) fields {
	model := must(yat.Open(ctx, args[0]))
	var c *circuit.Circuit
	taken := seconds(func() {
		r := circuit.FindRequest{Task: must(circuit.OpenTask(args[1])), Test: new(must(circuit.OpenTask(args[2])))}
		c = must(circuit.Find(ctx, model, r))
	})
	return fields{"seconds": taken, "curve": c.Curve}
}

// patchPaths times path patching into some heads' queries, and then the next logits of the clean prompts, as client.py
// does: MODEL HEADS, with the pairs on standard input.
func patchPaths(ctx context.Context, args []string) fields {
	model, pairs := must(yat.Open(ctx, args[0])), given[[]circuit.Pair]()
	r := circuit.InterveneRequest{Task: circuit.Task{Pairs: pairs}, Over: circuit.Heads, Pairs: len(pairs)}
	for head := range strings.SplitSeq(args[1], ",") {
		r.Receivers = append(r.Receivers, head+":queries")
	}
	var found *circuit.Patching
	sweep := func() { found = must(circuit.Intervene(ctx, model, r)) }
	cold, taken := seconds(sweep), seconds(sweep)

	var rows []yat.Row
	for _, pair := range pairs {
		rows = append(rows, yat.Row{Tokens: must(model.Encode(pair.Clean))})
	}
	runs := make([]float64, 10)
	for i := range runs {
		runs[i] = seconds(func() { must(model.NextLogits(ctx, rows...)).Values() })
	}
	return fields{"cold": cold, "seconds": taken, "run": slices.Sorted(slices.Values(runs[1:]))[4], "patching": found}
}
