package main

import (
	"context"
	"errors"
	"io/fs"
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

// teachSlots FILE MODEL FROM TO PATCH adds a range of facts to a patch as slots, so that a long run can be made in parts.
func teachSlots(ctx context.Context, args []string) fields {
	base, model, chosen := factRange(ctx, args)
	var edited *teach.Edited
	took := seconds(func() { edited = must(teach.Edit(ctx, model, chosen, teach.Options{Method: teach.Slots})) })
	check(yat.NewPatch(base, nil, edited.Model.Written()).Save(args[4]))
	return fields{"facts": len(chosen), "held": edited.Held, "memories": edited.Taught.Total, "seconds": took}
}

// judge FILE MODEL FROM TO PATCH ROW... gives the rows before, pasted or after, as `yatbox edit` does, for a range of facts.
func judge(ctx context.Context, args []string) fields {
	base, taught, chosen := factRange(ctx, args)
	result := fields{"facts": len(chosen), "memories": len(must(teach.Memories(taught)).Memories)}
	for _, row := range args[5:] {
		result[row] = must(teach.Judge(ctx, map[string]*yat.Model{"before": base, "pasted": base, "after": taught}[row], chosen, row == "pasted"))
	}
	return result
}

func factRange(ctx context.Context, args []string) (base, taught *yat.Model, chosen []teach.Fact) {
	base = must(yat.Open(ctx, args[1]))
	patch, err := yat.LoadPatch(args[4])
	if taught = base; !errors.Is(err, fs.ErrNotExist) {
		taught = must(base.WithPatch(must(patch, err)))
	}
	return base, taught, must(teach.LoadFacts(args[0]))[must(strconv.Atoi(args[2])):must(strconv.Atoi(args[3]))]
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
