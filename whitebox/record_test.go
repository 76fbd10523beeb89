package whitebox_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nlpodyssey/safetensors"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/memory"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

func TestRecordHasARowForEachToken(t *testing.T) {
	const window = 15
	model, out := TinyGPT2(), filepath.Join(t.TempDir(), "recording")
	tokens := Must(model.Tokenizer().Encode(data.Soliloquy))
	rest := len(tokens) % window
	for site, rowShape := range map[yat.Site][]int{yat.Slots.At(1): {64}, yat.Pattern.At(0): {2, 1 + window}} {
		request := whitebox.RecordRequest{Text: strings.NewReader(data.Soliloquy), Site: site, Window: window, Out: out}
		recorded := Must(whitebox.Record(t.Context(), model, request))
		file := Must(safetensors.Deserialize(Must(os.ReadFile(out))))
		ids, _ := file.Tensor("tokens")
		activations, _ := file.Tensor("activations")
		shape := append([]int{len(tokens)}, rowShape...)
		if !slices.Equal(memory.Recast[int32](ids.Data()), tokens) || !slices.Equal(recorded.Shape, shape) ||
			rest == 0 {
			t.Fatalf("%s has shape %d for %d tokens", site.Kind, recorded.Shape, len(tokens))
		}
		// The last token ends a short window, which runs after the start token.
		row := slices.Concat(model.Start(), tokens[len(tokens)-rest:])
		pass := yat.Pass{Rows: yat.Rows(row), Record: []yat.Site{site}}
		want := Must(model.Run(t.Context(), pass))[site][0].Slice(rest, rest+1).Values()
		if site.Kind == yat.Pattern {
			zeros := make([]float32, window-rest)
			want = slices.Concat(want[:len(row)], zeros, want[len(row):], zeros)
		}
		got := memory.Recast[float32](activations.Data())
		AllNear(t, string(site.Kind), got[len(got)-len(want):], want, 1e-4)
	}
}

func TestAFailedRecordingLosesNothing(t *testing.T) {
	model, out := Tiny(yat.Yat, 1), File(t, "recording", "old")
	record := func(ctx context.Context, text string, site yat.Site, window int) error {
		request := whitebox.RecordRequest{Text: strings.NewReader(text), Site: site, Window: window, Out: out}
		return Err(whitebox.Record(ctx, model, request))
	}
	Fails(t, record(t.Context(), "To be é", yat.Slots.At(0), 0), "'é'", "position 6")
	Fails(t, record(t.Context(), "", yat.Slots.At(0), 0), "empty")
	Fails(t, record(t.Context(), "To be", yat.Slots.At(2), 0), "0 to 1")
	Fails(t, record(t.Context(), "To be", yat.Slots.At(0), 33), "1 to 32")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	long := strings.NewReader(strings.Repeat("To be ", 2000))
	interrupted := yat.WithProgress(ctx, func(string, int, int) { cancel() })
	_, err := whitebox.Record(interrupted, model, whitebox.RecordRequest{Text: long, Site: yat.Slots.At(0), Out: out})
	files := Must(os.ReadDir(filepath.Dir(out)))
	if !errors.Is(err, context.Canceled) || len(files) != 1 || string(Must(os.ReadFile(out))) != "old" {
		t.Errorf("an interrupted recording returns %v, and leaves %v", err, files)
	}
}

func TestRecordedPromptsAreAsEachRunAlone(t *testing.T) {
	model, out, layers := TinyOf("llama"), filepath.Join(t.TempDir(), "recording"), []int{1, 0}
	prompts := []data.Example{{}} // It is left out.
	for _, word := range strings.Fields(data.Soliloquy)[:60] {
		prompts = append(prompts, data.Example{Text: "To be, or not " + word}) // What they share runs once.
	}
	for _, position := range []whitebox.Position{"last", "mean", "all"} {
		recorded := Must(whitebox.Record(t.Context(), model, whitebox.RecordRequest{
			Prompts:  prompts,
			Site:     yat.Slots.At(0),
			Layers:   layers,
			Position: position,
			Out:      out,
		}))
		want, rows := map[string][]int32{}, []float32(nil)
		for i, prompt := range prompts[1:] {
			tokens := Must(model.Encode(prompt.Text))
			pass := yat.Pass{Rows: yat.Rows(tokens), Record: yat.Sites(layers, yat.Slots)}
			alone := Must(model.Run(t.Context(), pass))
			first := len(tokens) - 1
			if position == "all" {
				first = 0
			}
			for at := first; at < len(tokens); at++ {
				for _, layer := range layers {
					if matrix := alone[yat.Slots.At(layer)][0]; position == "mean" {
						rows = append(rows, matrix.Slice(1, len(tokens)).MeanRow()...)
					} else {
						rows = append(rows, matrix.Row(at)...)
					}
				}
			}
			want["tokens"] = append(want["tokens"], tokens[first:]...)
			want["records"] = append(want["records"], int32(i+1))
			want["lengths"] = append(want["lengths"], int32(len(tokens)))
		}
		content := Must(os.ReadFile(out))
		file := Must(safetensors.Deserialize(content))
		for name, list := range want {
			if got, _ := file.Tensor(name); !slices.Equal(memory.Recast[int32](got.Data()), list) {
				t.Errorf("%s: %s are not %v", position, name, list)
			}
		}
		activations, _ := file.Tensor("activations")
		AllNear(t, string(position), memory.Recast[float32](activations.Data()), rows, 1e-4)
		shape := []int{len(want["tokens"]), 2, model.Slots(0)}
		if !slices.Equal(recorded.Shape, shape) || len(recorded.Skipped) != 1 || recorded.Bytes != int64(len(content)) {
			t.Error(recorded)
		}
	}
}
