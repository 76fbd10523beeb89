package explorer

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yatbox/yatbox/data"
	report "github.com/yatbox/yatbox/internal/progress"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
)

func TestEveryStageOfTheLensIsKnown(t *testing.T) {
	t.Setenv("YATBOX_CACHE", t.TempDir())
	var stages []string
	ctx := yat.WithProgress(t.Context(), func(stage string, _, _ int) { stages = append(stages, stage) })
	Must(lens.Read(ctx, TinyGPT2(), lens.Request{}))
	if stages = slices.Compact(stages); !slices.Equal(stages, lensStages) {
		t.Errorf("the lens reports %q", stages)
	}
}

func TestAFitGivesWayToAPauseAndToARequestAndEndsWithTheServer(t *testing.T) {
	model := Tiny(yat.Yat, 1)
	for _, wake := range []string{"request", "go on", "stop"} {
		synctest.Test(t, func(t *testing.T) {
			x, ended := Must(newIndexer(model, Options{}, &traffic{})), false
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			Must(x.status(ctx, nil, indexRequest{Pause: new(true)}))
			go func() {
				ended = nil == x.inBackground(ctx, func(int, int) { x.giveWay(ctx) }, func(ctx context.Context) error {
					report.Of(ctx, "fitting the lens")(1, 2)
					return nil
				})
			}()
			time.Sleep(time.Minute)
			now := Must(x.status(ctx, nil, indexRequest{}))
			if now.Lens == nil || *now.Lens != (step{"fitting the lens", 1, 2}) {
				t.Fatalf("paused, the status is %+v", now)
			}
			if wake == "request" { // It needs no lens, and outlasts the pause.
				x.traffic.begin()
				Must(x.status(ctx, nil, indexRequest{Pause: new(false)}))
				if time.Sleep(time.Minute); Must(x.status(ctx, nil, indexRequest{})).Lens == nil {
					t.Error("the fit went on beside a request")
				}
			}
			goOn := func() { Must(x.status(ctx, nil, indexRequest{Pause: new(false)})) }
			map[string]func(){"request": x.traffic.end, "stop": stop, "go on": goOn}[wake]()
			time.Sleep(time.Second)
			if synctest.Wait(); !ended || Must(x.status(ctx, nil, indexRequest{})).Lens != nil {
				t.Errorf("after a %s, the fit did not end", wake)
			}
		})
	}
}

func TestRequestsThatNeedTheLensAreAnsweredWhileItsFitIsPaused(t *testing.T) {
	t.Setenv("YATBOX_CACHE", t.TempDir())
	e := start(t, TinyGPT2(), Options{Corpus: data.Soliloquy})
	for now := (progress{}); now.Lens == nil; now = result[progress](t, e, "index", "") {
		if now.Tokens > 0 {
			t.Fatal("the fit never showed")
		}
	}
	post(e, "index", `{"pause": true}`)
	if card := result[slotCard](t, e, "card", `{"layer": 0, "slot": 3}`); card.Lens != lens.Jacobian {
		t.Errorf("the card was read through %q", card.Lens)
	}
}

func TestASearchThroughTheJacobianLensFindsOnlyClearWords(t *testing.T) {
	slot := whitebox.Slot{
		Lens: lens.Jacobian, Sign: 1, Words: lens.Words{"Paris"}, OppositeWords: lens.Words{"Rome"},
		Writes:   lens.Ranking{{Token: " Paris", Score: 6}, {Token: "ikhail", Score: 3}},
		Opposite: lens.Ranking{{Token: " Rome", Score: 5}},
	}
	for text, want := range map[string]bool{
		"paris": true, " paris": true, "paris ": true,
		"rome": false, "ikhail": false, " ": false,
	} {
		if got := writingOf(slot, text) != nil; got != want {
			t.Errorf("%q matches: %t", text, got)
		}
	}
}
