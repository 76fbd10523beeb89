package whitebox_test

import (
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/probes"
	"github.com/yatbox/yatbox/yat"
)

func TestNoveltyTable(t *testing.T) {
	rows := Must(probes.Table(t.Context(), Must(yat.Shakespeare()), Shakespeare(t)))
	for _, row := range rows {
		t.Logf("%-24s peak %.3f  loss %.3f  Mahalanobis %.3f  novelty %.3f  flagged %.3f",
			row.Name, row.Peak, row.Loss, row.Mahalanobis, row.Novelty, row.Flagged)
		switch best := max(row.Peak, row.Loss, row.Mahalanobis); {
		case row.Name == probes.HeldOut:
			Near(t, "false alarms", row.Flagged, 0.055, 0.025)
		case row.Novelty < best-0.02:
			t.Errorf("%s: the AUROC is more than 0.02 below the best", row.Name)
		case row.Flagged < 0.95 && row.Name != probes.GoSource && row.Name != probes.Opticks:
			t.Errorf("%s: too few are flagged", row.Name)
		}
	}
}

func TestNoveltyCoversAllTheText(t *testing.T) {
	model := Must(yat.Shakespeare())
	report := Must(whitebox.Novelty(t.Context(), model, data.Soliloquy+strings.Repeat(" ", 130)))
	end := report.Windows[len(report.Windows)-1]
	if report.Novel || report.Windows[0].Novel || !end.Novel ||
		end.End != len(data.Soliloquy)+130 || len(report.Tokens) != end.End {
		t.Errorf("%+v", report.Windows)
	}
	for text, novel := range map[string]bool{
		"What say you, my lord?": false,
		"zxq jkvw qqpz":          true,
		"What say you, café?":    true,
	} {
		if report := Must(whitebox.Novelty(t.Context(), model, text)); report.Novel != novel {
			t.Errorf("%q: %s", text, report)
		}
	}
	if token := Must(whitebox.Novelty(t.Context(), model, "cafe\u0301")).Tokens[3]; token.Token != "é" || !token.Novel {
		t.Errorf("%+v", token)
	}
	Fails(t, Err(whitebox.Novelty(t.Context(), model, "a")), "too short")
}

func TestCalibratingOnAnotherText(t *testing.T) {
	for _, model := range []*yat.Model{Tiny(yat.SwiGLU, 1), TinyGPT2()} {
		random := func(count int, seed uint64) string {
			return data.RandomText(data.CharsOf(data.Soliloquy), count, seed)
		}
		calibrate := func(text string) (*yat.Model, error) {
			return whitebox.Calibrate(t.Context(), model, Must(data.NewCorpus(text, model.Tokenizer())))
		}
		Fails(t, Err(whitebox.Novelty(t.Context(), model, prompt)), "no novelty calibration", "yatbox calibrate")
		Fails(t, Err(calibrate(random(999, 1))), "too little text")
		calibrated := Must(calibrate(random(300_000, 1)))
		report := Must(whitebox.Novelty(t.Context(), calibrated, random(30_000, 2)))
		Near(t, "false alarms", report.Flagged(), 0.05, 0.04)
		if !Must(whitebox.Novelty(t.Context(), calibrated, strings.Repeat("k", 99))).Novel {
			t.Error("a repeated letter passes for random text")
		}
	}
}
