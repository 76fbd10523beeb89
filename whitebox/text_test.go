package whitebox_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/novelty"
	"github.com/yatbox/yatbox/yat"
)

// endless is a text that can't be held whole.
type endless struct{ read int }

func (e *endless) Read(into []byte) (int, error) {
	if e.read += len(into); e.read > 8<<20 {
		return 0, errors.New("megabytes were read before the first result")
	}
	return copy(into, strings.Repeat("to be ", len(into)/6+1)), nil
}

func TestResultsComeBeforeTheTextEnds(t *testing.T) {
	model, enough := Must(yat.Shakespeare()), errors.New("enough")
	_, peakErr := whitebox.StreamPeaks(t.Context(), model, whitebox.PeakRequest{
		Text:   &endless{},
		Tokens: func([]whitebox.TokenPeak) error { return enough },
	})
	_, noveltyErr := whitebox.StreamNovelty(t.Context(), model, novelty.Request{
		Text:    &endless{},
		Windows: func([]novelty.Window) error { return enough },
	})
	if !errors.Is(peakErr, enough) || !errors.Is(noveltyErr, enough) {
		t.Error(peakErr, noveltyErr)
	}
}

func TestAFaultAtATextsEndComesBeforeTheWork(t *testing.T) {
	_, err := whitebox.StreamPeaks(t.Context(), Tiny(yat.Yat, 1), whitebox.PeakRequest{
		Text:   strings.NewReader(strings.Repeat("to be ", 500_000) + "é"),
		Tokens: func([]whitebox.TokenPeak) error { return errors.New("the model ran") },
	})
	Fails(t, err, "'é'", "position 3000000")
}

func TestNoveltyIsTheSameWhereverABatchEnds(t *testing.T) {
	model, text := Must(yat.Shakespeare()), strings.Repeat(data.Soliloquy, 8)
	for _, length := range []int{4096, 4097, 4098} {
		report := Must(whitebox.Novelty(t.Context(), model, text[:length]))
		final := report.Windows[len(report.Windows)-1]
		alone := Must(whitebox.Novelty(t.Context(), model, text[length-129:length]))
		if len(report.Tokens) != length || len(report.Windows) != (length+126)/128 || final.End != length ||
			report.Tokens[length-1].Token != text[length-1:length] {
			t.Errorf("%d characters give %d tokens and %d windows, the last %+v",
				length, len(report.Tokens), len(report.Windows), final)
		}
		got := []float64{final.Score, report.Tokens[length-1].Score}
		want := []float64{alone.Highest.Score, alone.Tokens[128].Score}
		AllNear(t, "the last window and token", got, want, 1e-3)
	}
}
