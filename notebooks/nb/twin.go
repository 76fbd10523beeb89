package nb

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/whitebox/plot"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/train"
)

// Corpus returns tinyshakespeare.
func Corpus() *data.Corpus {
	text := Must(data.Shakespeare(context.Background()))
	return Must(data.NewCorpus(text, data.CharsOf(text)))
}

// TwinCorpus is [Corpus], or on a quick [Budget] a little of it.
func TwinCorpus() *data.Corpus {
	corpus := Corpus()
	corpus.Train = corpus.Train[:Budget(len(corpus.Train), 20_000)]
	corpus.Validation = corpus.Validation[:Budget(len(corpus.Validation), 6000)]
	return corpus
}

// Twin trains the post's architecture, with some kind of FFN, on [TwinCorpus]. The
// result is kept under [Path], and a later call with the same arguments loads it.
func Twin(kind yat.Kind, recipe train.Recipe, seed uint64) *train.Result {
	name := Path(fmt.Sprintf("twin-%s-%d-%08x", kind, seed, crc32.ChecksumIEEE(fmt.Append(nil, recipe))))
	result := &train.Result{}
	if textfile.ReadJSON(name+".json", result) == nil {
		result.Model = Must(yat.Load(name + ".safetensors"))
		return result
	}
	steps := Progress(fmt.Sprintf("training %s, seed %d", kind, seed))
	result = Must(train.Run(context.Background(), TwinCorpus(), train.Options{
		Config: yat.PostConfig().WithFFN(kind), Recipe: recipe, Seed: seed,
		Progress: func(p train.Progress) { steps(p.Step, p.Steps) },
	}))
	Check(result.Model.Save(name + ".safetensors"))
	Check(outfile.Write(name+".json", bytes.NewReader(Must(json.Marshal(result)))))
	return result
}

// A Contender is a way to train a [Twin].
type Contender struct {
	Name   string
	FFN    yat.Kind
	Recipe train.Recipe
}

// Twin is the contender's model for a seed. On a quick [Budget] it takes only a few steps.
func (c Contender) Twin(seed int) *train.Result {
	c.Recipe.Steps = Budget(c.Recipe.Steps, 5)
	return Twin(c.FFN, c.Recipe, uint64(seed))
}

// Compare is a table with a column for each contender, and a row for each of the named
// numbers that measure returns. A cell has their mean and range over three seeds.
func Compare(contenders []Contender, names []string, measure func(*train.Result) []float64) plot.HTML {
	header, rows := []string{""}, make([][]any, len(names))
	for i, name := range names {
		rows[i] = []any{name}
	}
	seeds, models := Budget(3, 1), Progress("models measured")
	for done, c := range contenders {
		samples := make([][]float64, len(names))
		for seed := range seeds {
			for i, value := range measure(c.Twin(seed)) {
				samples[i] = append(samples[i], value)
			}
			models(done*seeds+seed+1, len(contenders)*seeds)
		}
		header = append(header, c.Name)
		for i, sample := range samples {
			rows[i] = append(rows[i], meanAndRange(sample))
		}
	}
	return plot.Table(header, rows...)
}

func meanAndRange(sample []float64) string {
	mean, decimals := stat.Mean(sample, nil), 3
	if math.Abs(mean) >= 10 {
		decimals = 0
	}
	if slices.Min(sample) == slices.Max(sample) {
		return fmt.Sprintf("%.*f", decimals, mean)
	}
	return fmt.Sprintf("%.*f (%.*f–%.*f)", decimals, mean, decimals, slices.Min(sample), decimals, slices.Max(sample))
}
