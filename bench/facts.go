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
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/names"
	"github.com/yatbox/yatbox/data/records"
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

// neighbours FILE MODEL EVERY scores one fact's neighbour in so many, on a model that holds all the facts. A value does
// not depend on the others, and acts only where its name stands, so just those that these prompts fire are fitted.
func neighbours(ctx context.Context, args []string) fields {
	all := firstFacts(args[0])
	model := must(yat.Open(ctx, args[1]))
	every := must(strconv.Atoi(args[2]))
	table, layer := namesOf(all), teach.FactLayer(model)
	var rows []yat.Row
	var answers [][]int32
	fired := map[int]bool{}
	touched := 0
	for i := 0; i < len(all); i += every {
		f := all[i]
		var mentions []names.Mention
		for _, answer := range []string{cmp.Or(f.NeighbourAnswers[0], f.True), f.New} {
			tokens := must(tokenizers.Continuation(model.Tokenizer(), yat.Spaced(model, f.Neighbours[0], answer)))
			row := slices.Concat(must(model.Encode(f.Neighbours[0])), tokens[:len(tokens)-1])
			mentions = append(mentions, must(yat.Mentions(ctx, model, layer, table, row))...)
			rows = append(rows, yat.Row{Tokens: row})
			answers = append(answers, tokens)
		}
		for _, mention := range mentions {
			fired[mention.Subject] = true
		}
		if len(mentions) > 0 {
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
	for _, subject := range slices.Sorted(maps.Keys(fired)) {
		facts = append(facts, all[subject])
	}
	log.Printf("%d of %d neighbours name a subject; fitting %d", touched, len(rows)/2, len(facts))
	edited := must(teach.Edit(ctx, model, facts, teach.Options{Method: teach.Slots}))
	return fields{
		"subjects": len(all), "neighbours_that_name_one": touched, "scored": len(rows) / 2, "fitted": len(facts),
		"held": edited.Held, "before": neighbourhood(model), "after": neighbourhood(edited.Model),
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
	return fields{
		"method": args[2], "facts": len(chosen), "seconds": took,
		"before": c.Before, "pasted": c.Pasted, "after": c.After, "failed": c.Failed,
	}
}

// teachSlots FILE MODEL FROM TO PATCH adds a range of facts to a patch as slots, so that a long run can go in parts.
func teachSlots(ctx context.Context, args []string) fields {
	base, model, chosen := factRange(ctx, args, nil)
	var edited *teach.Edited
	took := seconds(func() { edited = must(teach.Edit(ctx, model, chosen, teach.Options{Method: teach.Slots})) })
	check(yat.NewPatch(base, nil, edited.Model.Written()).Save(args[4]))
	return fields{"facts": len(chosen), "held": edited.Held, "memories": edited.Taught.Total, "seconds": took}
}

// judge FILE MODEL FROM TO PATCH ROW... gives some rows of scores for a range of facts. The rows before, pasted and
// after are those of `yatbox edit`. The row plain is of [plainText].
func judge(ctx context.Context, args []string) fields {
	base, taught, chosen := factRange(ctx, args, nil)
	result := fields{"facts": len(chosen), "memories": len(must(teach.Memories(taught)).Memories)}
	for _, row := range args[5:] {
		switch row {
		case "before", "pasted":
			result[row] = must(teach.Judge(ctx, base, chosen, row == "pasted"))
		case "after":
			result[row] = must(teach.Judge(ctx, taught, chosen, false))
		case "plain":
			result[row] = plainText(ctx, args)
		default:
			log.Fatalf("there is no row %q; give before, pasted, after or plain", row)
		}
	}
	return result
}

// plainText lets a model go on from the statements that taught questions were made from, outside any chat. It gives
// the percentages of texts that miss the answer, and that loop, which is to have it three times or more. As a control,
// it also counts loops when the untaught model is handed the answer.
func plainText(ctx context.Context, args []string) fields {
	base, taught, facts := factRange(ctx, args, records.Fields{"prompt": "statement"})
	var statements, answered []string
	for _, f := range facts {
		statement := "As we know, " + strings.TrimSpace(f.Text())
		statements = append(statements, statement)
		answered = append(answered, statement+" "+f.New)
	}
	texts := must(teach.Reply(ctx, taught, data.Setting{}, statements...))
	controls := must(teach.Reply(ctx, base, data.Setting{}, answered...))
	var missed, looped, controlLooped []bool
	for i, f := range facts {
		count := func(text string) int {
			text = strings.ToLower(strings.ReplaceAll(text, f.Subject, "{}"))
			return len(names.WholeWords(text, strings.ToLower(f.New)))
		}
		missed = append(missed, count(texts[i]) == 0)
		looped = append(looped, count(texts[i]) >= 3)
		controlLooped = append(controlLooped, 1+count(controls[i]) >= 3)
	}
	percent := func(flags []bool) float64 { return 100 * vec.Share(true, flags) }
	return fields{"missed": percent(missed), "looped": percent(looped), "untaught_looped": percent(controlLooped)}
}

// factRange reads the arguments FILE MODEL FROM TO PATCH. The patch need not exist yet.
func factRange(ctx context.Context, args []string, f records.Fields) (base, taught *yat.Model, chosen []teach.Fact) {
	base = must(yat.Open(ctx, args[1]))
	chosen = must(teach.LoadFacts(args[0], f))[must(strconv.Atoi(args[2])):must(strconv.Atoi(args[3]))]
	patch, err := yat.LoadPatch(args[4])
	if errors.Is(err, fs.ErrNotExist) {
		return base, base, chosen
	}
	return base, must(base.WithPatch(must(patch, err))), chosen
}

// slowdown FILE MODEL times generation without a slot for each subject and with them, by turns. Their values
// are zero, which costs the same.
func slowdown(ctx context.Context, args []string) fields {
	const rounds = 15
	model := must(yat.Open(ctx, args[1]))
	slots := yat.Memory{Kind: nn.Triggered, Splice: nn.BesideFFN, Names: namesOf(firstFacts(args[0]))}
	slots.Values = yat.Filled(0, len(slots.Names.Of), model.Config().Width)
	patched := must(model.WithMemory(teach.FactLayer(model), slots))
	generating := func(model *yat.Model) float64 {
		sampling := yat.Sampling{Tokens: 64, Endless: true}
		return seconds(func() { must(model.Generate(ctx, "Once upon a time", sampling)) })
	}
	var ratios []float64
	for range 1 + rounds {
		ratios = append(ratios, generating(patched)/generating(model))
	}
	ratios = slices.Sorted(slices.Values(ratios[1:])) // The first round compiles.
	return fields{"median": ratios[rounds/2], "least": ratios[0], "most": ratios[rounds-1]}
}
