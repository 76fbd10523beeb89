package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log"
	"maps"
	"slices"
	"strconv"

	"github.com/yatbox/yatbox/data/names"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// firstFacts keeps each subject's first record.
func firstFacts(path string) []teach.Fact {
	seen := map[string]bool{}
	return slices.DeleteFunc(must(teach.LoadFacts(path)), func(f teach.Fact) bool {
		repeated := seen[f.Subject]
		seen[f.Subject] = true
		return repeated
	})
}

func namesOf(facts []teach.Fact) *names.Table {
	table := &names.Table{}
	for _, f := range facts {
		table.Of = append(table.Of, []string{f.Subject})
	}
	return table
}

// neighbours FILE MODEL EVERY scores one fact's neighbour in so many, as a model would that held all the facts. A value
// does not depend on the others, and acts only where its name stands, so just those that these prompts name are fitted.
func neighbours(ctx context.Context, args []string) fields {
	all, model, every := firstFacts(args[0]), must(yat.Open(ctx, args[1])), must(strconv.Atoi(args[2]))
	names, needed, touched := namesOf(all), map[int]teach.Fact{}, 0
	var rows []yat.Row
	var answers [][]int32
	for i, f := range all {
		prompt, fires := must(model.Encode(f.Neighbours[0])), false
		for _, answer := range []string{cmp.Or(f.NeighbourAnswers[0], f.True), f.New} {
			tokens := must(tokenizers.Continuation(model.Tokenizer(), yat.Spaced(model, f.Neighbours[0], answer)))
			row := slices.Concat(prompt, tokens[:len(tokens)-1])
			for _, mention := range names.In(model.Pieces(row)) {
				if fires = true; i%every == 0 {
					needed[mention.Subject] = all[mention.Subject]
				}
			}
			if i%every == 0 {
				rows, answers = append(rows, yat.Row{Tokens: row}), append(answers, tokens)
			}
		}
		if fires {
			touched++
		}
	}
	neighbourhood := func(model *yat.Model) float64 {
		outputs := must(model.Run(ctx, yat.Pass{Rows: rows, Record: []yat.Site{model.Output()}}))[model.Output()]
		var kept []bool
		for pair := range slices.Chunk(must(model.Score(ctx, outputs, answers)), 2) {
			kept = append(kept, vec.Mean(pair[0].Loss) <= vec.Mean(pair[1].Loss))
		}
		return 100 * vec.Share(true, kept)
	}
	var facts []teach.Fact
	for _, subject := range slices.Sorted(maps.Keys(needed)) {
		facts = append(facts, needed[subject])
	}
	log.Printf("%d of %d neighbours name a subject; fitting %d", touched, len(all), len(facts))
	edited := must(teach.Edit(ctx, model, facts, teach.Options{Method: teach.Slots}))
	return fields{
		"subjects": len(all), "neighbours_that_name_one": touched, "scored": len(rows) / 2, "fitted": len(facts), "held": edited.Held,
		"before": neighbourhood(model), "after": neighbourhood(edited.Model),
	}
}

// facts FILE MODEL METHOD FROM TO PATCH does with a range of the subjects' first records what `yatbox edit` does.
func facts(ctx context.Context, args []string) fields {
	all := firstFacts(args[0])
	chosen := all[must(strconv.Atoi(args[3])):min(must(strconv.Atoi(args[4])), len(all))]
	model := must(yat.Open(ctx, args[1]))
	ctx = yat.WithProgress(ctx, func(stage string, done, total int) { log.Printf("%s: %d of %d", stage, done, total) })
	var edited *teach.Edited
	took := seconds(func() {
		edited = must(teach.Edit(ctx, model, chosen, teach.Options{Method: teach.Method(args[2])}))
	})
	check(edited.Patch.Save(args[5]))
	c := must(teach.Compare(ctx, model, edited.Model, chosen))
	return fields{"method": args[2], "facts": len(chosen), "seconds": took, "before": c.Before, "pasted": c.Pasted, "after": c.After, "failed": c.Failed}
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

// slowdown FILE MODEL times generation without a slot for each subject and with them, by turns. Their values are zero, which costs the same.
func slowdown(ctx context.Context, args []string) fields {
	const rounds = 15
	names, model := namesOf(firstFacts(args[0])), must(yat.Open(ctx, args[1]))
	slots := yat.Memory{Kind: nn.Triggered, Splice: nn.BesideFFN, Names: names, Values: yat.Filled(0, len(names.Of), model.Config().Width)}
	patched := must(model.WithMemory(teach.FactLayer(model), slots))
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
