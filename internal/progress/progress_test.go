package progress

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestALogGetsAFewPlainLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for total, want := range map[int64]string{1000: "step: 100 of 1000\n", 0: "step: 101 so far\n"} {
			var log strings.Builder
			meter := Meter{To: &log, What: "step"}
			for done := range int64(1000) {
				meter.Set(done+1, total)
				time.Sleep(logInterval / 100)
			}
			got := log.String()
			if !strings.HasPrefix(got, want) || strings.Count(got, "\n") > 10 || strings.Contains(got, "\r") {
				t.Errorf("with a total of %d, the log is %q", total, got)
			}
		}
	})
}

func TestALogHearsOfSlowWorkAndNotOfInstantWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		meter := Meter{To: &log, What: "step"}
		meter.Set(3, 3)
		meter.Set(0, 1000)
		time.Sleep(logInterval)
		if meter.Set(1, 1000); log.String() != "step: 1 of 1000\n" {
			t.Errorf("the log is %q", log.String())
		}
	})
}
