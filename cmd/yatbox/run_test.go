package main

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/internal/tensorfile"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

func TestRunReducesAsTheHostWould(t *testing.T) {
	model, dir := TinyGPT2(), t.TempDir()
	width := model.Config().Width
	directions := Random(rand.New(rand.NewPCG(1, 0)), 1, 2, width)
	arrays, out := filepath.Join(dir, "arrays"), filepath.Join(dir, "out")
	Must(0, tensorfile.Write(arrays, map[string]tensorfile.Array{
		"two": {Shape: []int{2, width}, Values: directions.Values()},
		"one": {Shape: []int{width}, Values: directions.Row(0)},
	}, nil))
	experiment := File(t, "experiment.json", `{
		"rows": [{"token_ids": [5, 6]}, {"token_ids": [7, 8, 9], "edits": [
			{"site": {"layer": 0, "kind": "ffn_output"}, "position": -2, "scale": [0], "shift": {"array": "one"}}]}],
		"readouts": {
			"stream": {},
			"logits": {"of": "logits", "position": -1},
			"projected": {"rows": [1], "position": 2, "directions": {"array": "two"}},
			"along": {"position": -1, "along": {"array": "two"}},
			"means": {"at": [{"row": 1, "from": 1, "to": 3}], "reduce": "row_means"},
			"mean": {"rows": [0], "reduce": "mean"},
			"gram": {"rows": [0], "position": 0, "reduce": "gram"},
			"difference": {"of": "logits", "position": -1, "weights": [{"id:3": 1, "id:4": -1}]},
			"loss": {"of": "logits", "position": -1, "targets": [3, 4]},
			"top": {"of": "logits", "rows": [1], "position": -1, "top": 1}}}`)
	object(t, "arrays lengths out", "run", experiment, "--model", TinyGPT2Dir(), "--arrays", arrays, "--out", out)

	rows := yat.Rows([]int32{5, 6}, []int32{7, 8, 9})
	rows[1].Edits = []yat.Edit{yat.Replace(yat.FFNOutput.At(0), 1, directions.Row(0))}
	stream := Must(model.MeasureOne(t.Context(), rows, yat.Readout{Site: model.Output()}))
	logits := Must(model.NextLogits(t.Context(), rows...))
	a, b := logits.Row(0), logits.Row(1)
	var gram []float32
	for _, entry := range stream.Row(0) {
		gram = append(gram, vec.Scaled(stream.Row(0), float64(entry))...)
	}
	dot := func(place, direction int) float32 {
		return float32(vec.Dot(stream.Row(place), directions.Row(direction)))
	}
	saved := Must(tensorfile.Read(out))
	for name, want := range map[string][]float32{
		"stream": stream.Values(), "logits": logits.Values(), "gram": gram,
		"projected":  {dot(4, 0), dot(4, 1)},
		"along":      {dot(1, 0), dot(4, 1)},
		"means":      stream.Slice(3, 5).MeanRow(),
		"mean":       stream.Slice(0, 2).MeanRow(),
		"difference": {a[3] - a[4], b[3] - b[4]},
		"loss":       {float32(-math.Log(vec.Softmax(a, 1)[3])), float32(-math.Log(vec.Softmax(b, 1)[4]))},
		"top":        {slices.Max(b), float32(vec.ArgMax(b))},
	} {
		AllNear(t, name, Must(saved.Array(name)).Values, want, 1e-3)
	}
	if lengths := saved.Metadata["lengths"]; lengths != "[2,3]" {
		t.Errorf("the lengths are %s", lengths)
	}
}

func TestRunSaysWhatIsWrong(t *testing.T) {
	const rows = `"rows": [{"prompt": "To be"}]`
	reading := func(readout string) string { return rows + `, "readouts": {"x": {` + readout + `}}` }
	many := func(count int) string {
		long := `{"prompt": "` + strings.Repeat("e", 128) + `"}`
		return `"rows": [` + strings.Repeat(long+",", count) + long + `], ` +
			`"readouts": {"x": {"site": {"layer": 0, "kind": "pattern"}}}`
	}
	for fields, want := range map[string]string{
		rows:                                    "number of readouts is 0",
		reading(`"place": 1`):                   "place",
		reading(`"position": 5`):                `"x": in row 0, its position is 5`,
		reading(`"rows": [1]`):                  "its row is 1",
		reading(`"rows": []`):                   "reads no row",
		reading(`"top": 0`):                     "largest entries is 0",
		reading(`"top": 1, "reduce": "mean"`):   "only one of",
		reading(`"reduce": "sum"`):              "row_means",
		reading(`"targets": [1]`):               "are for logits",
		reading(`"of": "gradients"`):            "metric",
		reading(`"directions": [[1], [1, 2]]`):  "same count",
		reading(`"directions": [[1, 2]]`):       "rows of width 128",
		reading(`"directions": {"array": "d"}`): `names the array "d"`,

		reading(`"of": "logits", "weights": [{"e": 1}, {"e": 1}]`): "each of its 5 places",
		many(20):     "--out",
		many(20_000): "GiB of memory",
	} {
		_, stderr, status := call("", "run", File(t, "experiment.json", "{"+fields+"}"))
		if status != 1 || !strings.Contains(stderr, want) {
			t.Errorf("%.100s: status %d, %s", fields, status, stderr)
		}
	}
}
