package nb

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlySlowWorkShowsProgressAndItGoesAtTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shown []string
		line := &progressLine{show: func(text string) { shown = append(shown, text) }}
		line.report("reading", 0, 2)
		time.Sleep(redrawEvery / 2)
		line.report("reading", 2, 2)
		line.report("fitting", 1, 30)
		time.Sleep(5 * redrawEvery / 2)
		line.report("fitting", 30, 30)
		time.Sleep(time.Minute)
		want := []string{"fitting: 1 of 30, after 1 s", "fitting: 1 of 30, after 2 s", ""}
		if !slices.Equal(shown, want) {
			t.Errorf("it showed %q, and should show %q", shown, want)
		}
	})
}
