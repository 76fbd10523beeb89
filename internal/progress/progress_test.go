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
			if got := log.String(); !strings.HasPrefix(got, want) || strings.Count(got, "\n") > 10 || strings.Contains(got, "\r") {
				t.Errorf("with a total of %d, the log is %q", total, got)
			}
		}
	})
}
