// Command bench is yatbox's side of run.py and test_parity.py. It does one task
// on the backend that $YATBOX_BACKEND names, and prints a JSON object.
package main

import (
	"context"
	"encoding/json"
	"log"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/internal/memory"
)

type fields = map[string]any

var tasks = map[string]func(ctx context.Context, args []string) fields{
	"start": start, "check": firstSteps, "step": step, "sweep": sweep, "product": product, "remember": remember,
	"size": size, "bandwidth": bandwidth, "generate": generate, "prompt": readPrompt, "record": record, "trace": trace,
	"activations": activations, "sae": fitSAE, "training-memory": trainingMemory, "analysis-memory": analysisMemory,
	"facts": facts, "teach": teachSlots, "judge": judge, "neighbours": neighbours, "serve": serve,
	"encode": encode, "learn": learn, "logits": logits, "sites": sites, "latents": latents,
	"lens": fitLens, "graph": explain, "slowdown": slowdown, "circuit": findCircuit, "chat": chat,
	"record-ffns": recordFFNs, "refit": solveRefit, "cite": cite, "paths": patchPaths,
	"diff": diffModels, "patterns": patterns, "rates": scaledRates,
}

func main() {
	log.SetFlags(0)
	memory.PaceCollector() // as the command does
	if len(os.Args) < 2 || tasks[os.Args[1]] == nil {
		log.Fatal("usage: bench TASK [ARGUMENT...], with a task from ", slices.Sorted(maps.Keys(tasks)))
	}
	check(json.NewEncoder(os.Stdout).Encode(tasks[os.Args[1]](context.Background(), os.Args[2:])))
}

// check ends the program on an error: a benchmark has nothing to save.
func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// given reads JSON from standard input.
func given[T any]() (value T) {
	check(json.NewDecoder(os.Stdin).Decode(&value))
	return value
}

func corpusOf(path string) *data.Corpus {
	text := must(textfile.Read(path))
	return must(data.NewCorpus(text, data.CharsOf(text)))
}

func seconds(work func()) float64 {
	began := time.Now()
	work()
	return time.Since(began).Seconds()
}

// warm times work once with its compilation, and then takes the median of three, as the peers do.
func warm(work func()) fields {
	cold := seconds(work)
	times := []float64{seconds(work), seconds(work), seconds(work)}
	slices.Sort(times)
	return fields{"cold": cold, "seconds": times[1]}
}
