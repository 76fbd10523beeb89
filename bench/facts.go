package main

import (
	"context"
	"log"
	"slices"
	"strconv"

	"github.com/yatbox/yatbox/whitebox/rome"
	"github.com/yatbox/yatbox/yat"
)

// facts FILE MODEL METHOD FROM TO keeps each subject's first record, teaches a range
// of those at once, and scores them. It also times generation before and after.
func facts(ctx context.Context, args []string) fields {
	seen := map[string]bool{}
	all := slices.DeleteFunc(must(rome.LoadFacts(args[0])), func(f rome.Fact) bool {
		repeated := seen[f.Subject]
		seen[f.Subject] = true
		return repeated
	})
	chosen := all[must(strconv.Atoi(args[3])):min(must(strconv.Atoi(args[4])), len(all))]
	model, progress := must(yat.Open(ctx, args[1])), func(stage string, done, total int) { log.Printf("%s: %d of %d", stage, done, total) }
	var edited *rome.Edited
	took := seconds(func() {
		edited = must(rome.Edit(ctx, model, chosen, rome.Options{Method: rome.Method(args[2]), Progress: progress}))
	})
	c := must(rome.Compare(ctx, model, edited.Model, chosen, progress))
	generating := func(model *yat.Model) any {
		return warm(func() { must(model.Generate(ctx, "Once upon a time", yat.Sampling{Tokens: 32, Endless: true})) })["seconds"]
	}
	return fields{
		"facts": len(chosen), "seconds": took, "before": c.Before, "after": c.After, "failed": c.Failed,
		"generating_before": generating(model), "generating_after": generating(edited.Model),
	}
}
