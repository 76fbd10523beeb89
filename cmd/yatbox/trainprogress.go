package main

import (
	"bytes"
	"fmt"
	"sync"
	"time"

	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/whitebox/plot"
	"github.com/yatbox/yatbox/yat/train"
)

// A trainingProgress tells the user how a run goes, and keeps the files of its curve up to date.
type trainingProgress struct {
	*session
	out       string
	latest    train.Progress
	estimated bool
	drawn     time.Time
	drawing   sync.Mutex // is held while the curve is written
}

func (t *trainingProgress) report(p train.Progress) {
	const drawEvery = 30 * time.Second
	t.latest = p
	if len(p.Losses) == 0 {
		t.note(fmt.Sprintf("backend: %s", p.Backend))
		t.note(fmt.Sprintf("model: %s", p.Model))
		t.note(fmt.Sprintf("a step: %d × %d tokens, in %s", p.Batch, p.Model.Config().Context, p.Precision))
		t.drawn = time.Now()
	}
	if p.Remaining > 0 && !t.estimated {
		t.estimated = true
		if p.Remaining > 10*time.Second {
			t.note(fmt.Sprintf("%d steps will take about %s; Ctrl-C stops, and --resume goes on",
				p.Steps-p.Step, p.Remaining.Round(time.Second)))
		}
	}
	t.session.report("step", p.Step, p.Steps)
	if time.Since(t.drawn) >= drawEvery && t.drawing.TryLock() {
		t.drawn = time.Now()
		go func() {
			defer t.drawing.Unlock()
			_ = writeCurve(t.out, p) // The last write tells of any failure.
		}()
	}
}

// finish writes the curve for the last time. If that fails, the model is no worse for it.
func (t *trainingProgress) finish() {
	t.drawing.Lock()
	defer t.drawing.Unlock()
	if err := writeCurve(t.out, t.latest); err != nil {
		t.note(fmt.Sprintf("the curve was not saved: %s", err))
	}
}

// curveFiles names the table and the figure of a run's losses.
func curveFiles(out string) (table, figure string) { return out + ".loss.csv", out + ".loss.png" }

func writeCurve(out string, p train.Progress) error {
	if len(p.Curve.Losses) == 0 {
		return nil
	}
	table, figure := curveFiles(out)
	if err := outfile.Write(table, p.Curve.CSV(p.Batch*p.Model.Config().Context)); err != nil {
		return err
	}
	image, err := plot.LossAfter(p.Curve.Skipped, p.Curve.Losses, p.Steps).PNG()
	if err != nil {
		return err
	}
	return outfile.Write(figure, bytes.NewReader(image))
}
