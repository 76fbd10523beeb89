package main

import (
	"context"

	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/yat"
)

// explain times the graph of a prompt, with its means and its checks: MODEL PROMPT.
func explain(ctx context.Context, args []string) fields {
	model := must(yat.Open(ctx, args[0]))
	var g *circuit.AttributionGraph
	result := warm(func() { g = must(circuit.Graph(ctx, model, circuit.GraphRequest{Prompt: args[1]})) })
	result["nodes"], result["check"] = g.Slots(), g.Check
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
