package main

import (
	"context"
	"log"
	"slices"
	"strconv"

	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

// facts FILE MODEL METHOD FROM TO PATCH keeps each subject's first record, and does
// with a range of those what `yatbox edit` does.
func facts(ctx context.Context, args []string) fields {
	seen := map[string]bool{}
	all := slices.DeleteFunc(must(teach.LoadFacts(args[0])), func(f teach.Fact) bool {
		repeated := seen[f.Subject]
		seen[f.Subject] = true
		return repeated
	})
	chosen := all[must(strconv.Atoi(args[3])):min(must(strconv.Atoi(args[4])), len(all))]
	model := must(yat.Open(ctx, args[1]))
	ctx = yat.WithProgress(ctx, func(stage string, done, total int) { log.Printf("%s: %d of %d", stage, done, total) })
	var edited *teach.Edited
	took := seconds(func() {
		edited = must(teach.Edit(ctx, model, chosen, teach.Options{Method: teach.Method(args[2])}))
	})
	check(edited.Patch.Save(args[5]))
	c := must(teach.Compare(ctx, model, edited.Model, chosen))
	return fields{"method": args[2], "facts": len(chosen), "seconds": took, "before": c.Before, "after": c.After, "failed": c.Failed}
}

// slowdown MODEL PATCH times generation without a patch and with it, by turns.
func slowdown(ctx context.Context, args []string) fields {
	const rounds = 15
	model := must(yat.Open(ctx, args[0]))
	patched := must(model.WithPatch(must(yat.LoadPatch(args[1]))))
	generating := func(model *yat.Model) float64 {
		return seconds(func() { must(model.Generate(ctx, "Once upon a time", yat.Sampling{Tokens: 64, Endless: true})) })
	}
	var ratios []float64
	for range 1 + rounds {
		ratios = append(ratios, generating(patched)/generating(model))
	}
	ratios = slices.Sorted(slices.Values(ratios[1:])) // The first round compiles.
	return fields{"median": ratios[rounds/2], "least": ratios[0], "most": ratios[rounds-1]}
}
