package yat_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
)

// written collects a reply's tokens, and calls each after every piece.
func written(
	ctx context.Context, model *yat.Model, row yat.Row, s yat.Sampling, each func(int),
) (ids []int32, _ error) {
	for piece, err := range model.Write(ctx, row, s) {
		if err != nil {
			return ids, err
		}
		for _, drawn := range piece.Tokens {
			ids = append(ids, drawn.TokenID)
		}
		each(len(ids))
	}
	return ids, nil
}

func TestConcurrentWritersShareStepsAndGetWhatTheyDoAlone(t *testing.T) {
	const writers, tokens = 8, 60
	runtime := Must(yat.NewRuntime(""))
	defer runtime.Close()
	model := Tiny(yat.SwiGLU, 3).On(runtime)
	rows, samplings, want := make([]yat.Row, writers), make([]yat.Sampling, writers), make([][]int32, writers)
	for i := range rows {
		rows[i] = yat.Row{Tokens: Must(model.Encode(data.Soliloquy[i : 2*i+1]))}
		rows[i].Edits = []yat.Edit{Must(model.Gain(i%2, i, float64(3*i)))}
		samplings[i] = yat.Sampling{Tokens: tokens, Temperature: float64(i % 3), TopK: 4 * (i % 2), Seed: uint64(i)}
		want[i] = Must(written(t.Context(), model, rows[i], samplings[i], func(int) {}))
	}
	var joined, done sync.WaitGroup
	joined.Add(writers)
	for i := range rows {
		done.Go(func() {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			got, err := written(ctx, model, rows[i], samplings[i], func(count int) {
				if count == 1 {
					joined.Done()
					joined.Wait()
				}
				if i == 0 && count == 1 {
					cancel()
				}
			})
			if i == 0 && !errors.Is(err, context.Canceled) {
				t.Errorf("the cancelled writer ended with %v", err)
			}
			if i > 0 && (err != nil || !slices.Equal(got, want[i])) {
				t.Errorf("writer %d got %v and %v; alone it gets %v", i, got, err, want[i])
			}
		})
	}
	done.Wait()
}

func TestAPausedWriterIsCarriedAlongByAnother(t *testing.T) {
	runtime := Must(yat.NewRuntime(""))
	defer runtime.Close()
	model, sampling := Tiny(yat.GELU, 4).On(runtime), yat.Sampling{Tokens: 10}
	row := yat.Row{Tokens: Must(model.Encode("To"))}
	var afterOther yat.Traffic
	got := Must(written(t.Context(), model, row, sampling, func(count int) {
		if count == 1 {
			Must(written(t.Context(), model, row, sampling, func(int) {}))
			afterOther = runtime.Traffic()
		}
	}))
	if used := runtime.Traffic().Since(afterOther); used.Launches > 0 || len(got) != sampling.Tokens {
		t.Errorf("%d tokens, of which the last 9 should have come with the other's: %v", len(got), used)
	}
}

func TestATokenIsOneLaunchAndAFewBytes(t *testing.T) {
	runtime := Must(yat.NewRuntime(""))
	defer runtime.Close()
	model := TinyOf("llama").On(runtime)
	row := yat.Row{Tokens: Must(model.Encode("To")), Edits: []yat.Edit{Must(model.Gain(0, 1, 2))}}
	for _, temperature := range []float64{0, 1} {
		var last yat.Traffic
		count, sampling := 0, yat.Sampling{Tokens: 8, Temperature: temperature, Endless: true}
		err := model.ContinueEach(t.Context(), []yat.Row{row}, sampling, func(int, int32) bool {
			used := runtime.Traffic().Since(last)
			last = runtime.Traffic()
			count++
			if count > 2 && (used.Launches != 1 || used.BytesIn+used.BytesOut > 24) {
				t.Errorf("token %d at temperature %g: %v", count, temperature, used)
			}
			return true
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestModelsWithOtherGainsShareABatchAndGiveWhatTheirWeightsDo(t *testing.T) {
	runtime := Must(yat.NewRuntime(""))
	defer runtime.Close()
	model, sampling := TinyOf("llama").On(runtime), yat.Sampling{Tokens: 10, Endless: true}
	gained := Must(Must(model.WithGain(yat.Slots.At(0), 3, 40)).WithGain(yat.Heads.At(1), 1, -9))
	row := yat.Row{Tokens: Must(model.Encode("To be"))}
	var got []int32
	var afterOther yat.Traffic
	plain := Must(written(t.Context(), model, row, sampling, func(int) {
		if got == nil {
			got = Must(written(t.Context(), gained, row, sampling, func(int) {}))
			afterOther = runtime.Traffic()
		}
	}))
	if used := runtime.Traffic().Since(afterOther); used.Launches > 0 || slices.Equal(got, plain) {
		t.Errorf("%v with the gains and %v without; after the first had ended: %v", got, plain, used)
	}
	for _, token := range got {
		if want := Must(gained.Predict(t.Context(), row)); token != want {
			t.Fatalf("generation gave %d, and the weights give %d", token, want)
		}
		row.Tokens = append(row.Tokens, token)
	}
}

// Each window of such a text begins as the last one did, which kept no state because it had filled the context.
func TestATextThatRepeatsItselfGoesOnPastTheContext(t *testing.T) {
	model := Must(yat.Shakespeare())
	row := yat.Row{Tokens: Must(model.Encode("ROMEO:\n")), Edits: []yat.Edit{Must(model.Gain(2, 212, 50))}}
	got := Must(written(t.Context(), model, row, yat.Sampling{Tokens: 200}, func(int) {}))
	row.Tokens = append(row.Tokens, got[:199]...)
	if want := Must(model.Predict(t.Context(), row)); got[199] != want {
		t.Errorf("the last token is %d, and a whole pass gives %d", got[199], want)
	}
}
