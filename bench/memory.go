package main

import (
	"context"
	"fmt"
	"os"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/train"
)

// resident is the process's memory in MiB, on Linux.
func resident() (mebibytes float64) {
	var size, pages int
	must(fmt.Sscan(string(must(os.ReadFile("/proc/self/statm"))), &size, &pages))
	return float64(pages*os.Getpagesize()) / (1 << 20)
}

// trainingMemory CORPUS reads the memory every 1,000 of 5,000 steps, at batch 2.
func trainingMemory(ctx context.Context, args []string) fields {
	recipe := train.Post()
	recipe.Steps, recipe.Batch = 6000, 2
	var readings []float64
	watch(ctx, corpusOf(args[0]), recipe, func(step int) bool {
		if step > 0 && step%1000 == 0 {
			readings = append(readings, resident())
		}
		return step == 5000
	})
	return fields{"mebibytes": readings}
}

// analysisMemory reads the memory every 1,000 of 5,000 attributions, each of a newly edited model.
func analysisMemory(context.Context, []string) fields {
	var readings []float64
	for i := 1; i <= 5000; i++ {
		edited := must(whitebox.Amplify(must(yat.Shakespeare()), 2, i%256, 2))
		must(whitebox.Attribute(edited, data.Soliloquy[:1+i%60]))
		if i%1000 == 0 {
			readings = append(readings, resident())
		}
	}
	return fields{"mebibytes": readings}
}
