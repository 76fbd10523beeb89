package main

import (
	"context"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/train"
)

// start CORPUS OUT saves the default recipe's starting weights, and returns the recipe.
func start(_ context.Context, args []string) fields {
	check(must(train.Fast().Start.Model(yat.PostConfig(), corpusOf(args[0]).Tokenizer, 0)).Save(args[1]))
	return fields{"recipe": train.Fast()}
}

// firstSteps CORPUS OUT saves the post recipe's starting weights, and returns its first batches and losses.
func firstSteps(ctx context.Context, args []string) fields {
	const steps = 5
	corpus := corpusOf(args[0])
	recipe := train.Post()
	model := must(recipe.Start.Model(yat.PostConfig(), corpus.Tokenizer, 0))
	check(model.Save(args[1]))
	var batches [][][]int32
	for step := range steps {
		batches = append(batches, corpus.Batch(0, step, recipe.Batch, model.Span()))
	}
	return fields{
		"batches": batches,
		"logits":  must(model.NextLogits(ctx, yat.Row{Tokens: batches[0][0][:model.Span()]})).Values(),
		"losses":  must(train.Run(ctx, corpus, train.Options{Recipe: recipe, Steps: steps})).Losses,
	}
}

// watch trains until progress returns true.
func watch(ctx context.Context, corpus *data.Corpus, recipe train.Recipe, progress func(step int) (enough bool)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	_, err := train.Run(ctx, corpus, train.Options{Recipe: recipe, Progress: func(p train.Progress) {
		if progress(p.Step) {
			cancel()
		}
	}})
	if !errors.Is(err, context.Canceled) {
		check(err)
	}
}

func secondsPerStep(ctx context.Context, corpus *data.Corpus, recipe train.Recipe, steps int) float64 {
	const warmUp = 10
	var began, ended time.Time
	watch(ctx, corpus, recipe, func(step int) bool {
		ended = time.Now()
		if step == warmUp {
			began = ended
		}
		return step == warmUp+steps
	})
	return ended.Sub(began).Seconds() / float64(steps)
}

// step CORPUS times a step of the post's recipe.
func step(ctx context.Context, args []string) fields {
	return fields{"seconds": secondsPerStep(ctx, corpusOf(args[0]), train.Post(), 20)}
}

// sweep SLOT samples 200 characters at each of 11 gains.
func sweep(ctx context.Context, args []string) fields {
	gains := []float64{0, 5, 10, 15, 20, 25, 30, 35, 40, 45, 50}
	sampling := yat.Sampling{Tokens: 200, Temperature: 0.8}
	return warm(func() {
		model := must(yat.Shakespeare())
		slot := must(strconv.Atoi(args[0]))
		must(whitebox.Sweep(ctx, model, 2, slot, gains, "GLOUCESTER:\n", sampling))
	})
}

// product measures the best rate of a large matrix product.
func product(context.Context, []string) fields {
	const n = 3072
	matrix := yat.Filled(1, n, n)
	best := math.Inf(1)
	for range 8 {
		best = min(best, seconds(func() {
			must(must(yat.DefaultRuntime()).Compute("product", func(in []*graph.Node) []*graph.Node {
				return []*graph.Node{graph.ReduceAllMax(graph.MatMul(in[0], in[0]))}
			}, matrix))
		}))
	}
	return fields{"gflops": 2 * n * n * n / best / 1e9}
}

// remember CORPUS times 1,000 one-character memories, and 50 steps of the default recipe.
func remember(ctx context.Context, args []string) fields {
	corpus := corpusOf(args[0])
	var lessons []whitebox.Lesson
	for i, window := range corpus.Batch(1, 0, 1000, 31) {
		lessons = append(lessons, whitebox.Lesson{
			Context:      corpus.Tokenizer.Decode(window...),
			Continuation: data.RandomText(corpus.Tokenizer, 1, uint64(i)),
		})
	}
	result := warm(func() { must(whitebox.RememberAll(ctx, must(yat.Shakespeare()), lessons)) })
	result["steps"] = 50 * secondsPerStep(ctx, corpus, train.Fast(), 50)
	return result
}
