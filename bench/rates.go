package main

import (
	"context"
	"strconv"

	"github.com/yatbox/yatbox/yat/train"
)

// scaledRates CORPUS LAYERS WIDTH STEPS returns the validation loss of the preset gpt2 at a smaller size: with the
// rates that [train.Recipe.For] gives it, with half and twice those, and with those that were tuned on the post's size.
func scaledRates(ctx context.Context, args []string) fields {
	steps := must(strconv.Atoi(args[3]))
	config, _ := train.GPT2()
	config = train.WithWidth(config, must(strconv.Atoi(args[2])))
	config.Layers = must(strconv.Atoi(args[1]))
	config.Context = 128

	times := func(factor float64) train.Recipe {
		recipe := train.Fast().For(config)
		recipe.AdamRate *= factor
		recipe.AttentionRate *= factor
		recipe.KeyRate *= factor
		return recipe
	}
	recipes := map[string]train.Recipe{
		"half": times(0.5), "scaled": times(1), "twice": times(2), "unscaled": train.Fast(),
	}
	corpus, losses := corpusOf(args[0]), fields{}
	for name, recipe := range recipes {
		losses[name] = must(train.Run(ctx, corpus, train.Options{Config: config, Recipe: recipe, Steps: steps})).ValLoss
	}
	return losses
}
