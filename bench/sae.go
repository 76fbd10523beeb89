package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/yat"
)

// activations MODEL CORPUS FOLDER saves the last FFN's output on both splits, as raw float32.
func activations(ctx context.Context, args []string) fields {
	model := must(yat.Open(ctx, args[0]))
	corpus := corpusOf(args[1])
	length := model.Span()
	for name, windows := range map[string][][]int32{
		"train": corpus.Batch(0, 0, 8192, length), "validation": must(corpus.ValidationWindows(length)),
	} {
		for i := range windows {
			windows[i] = windows[i][:length]
		}
		file := must(os.Create(filepath.Join(args[2], name)))
		site := yat.FFNOutput.At(model.LastLayer())
		check(model.Stream(ctx, site, slices.Values(windows), func(_ []int32, vectors *yat.Tensor) {
			must(file.Write(memory.Recast[byte](vectors.Values())))
		}))
		check(file.Close())
	}
	return fields{}
}

// fitSAE ACTIVATIONS OUT times the default SAE on saved activations.
func fitSAE(ctx context.Context, args []string) fields {
	const width = 128
	rest := memory.Recast[float32](must(os.ReadFile(args[0])))
	var source sae.Source = func(count int) (vectors []float32, err error) {
		vectors, rest = rest[:count*width], rest[count*width:]
		return vectors, nil
	}
	s := sae.SAE{Site: yat.FFNOutput.At(2)}
	took := seconds(func() { s.Memory = must(sae.Fit(ctx, must(yat.DefaultRuntime()), width, source, sae.Options{})) })
	check(s.Save(args[1]))
	return fields{"seconds": took}
}
