package nb

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/janpfeifer/gonb/gonbui"

	"github.com/yatbox/yatbox/whitebox/plot"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/train"
)

// redrawEvery is how often a display of progress changes. Work that is quicker shows none.
const redrawEvery = time.Second

// Context returns a context whose long work, such as fitting a lens or a direction, shows its progress under the cell.
// The line goes when the work is done.
func Context() context.Context {
	id := gonbui.UniqueId()
	line := &progressLine{show: func(text string) { display(id, text) }}
	return yat.WithProgress(context.Background(), line.report)
}

// A progressLine draws the latest report on a timer, so that the seconds count up even while one step takes long.
type progressLine struct {
	show func(text string)

	mutex  sync.Mutex
	latest string
	began  time.Time
	timer  *time.Timer // It is nil between stages.
	shown  bool
}

func (l *progressLine) report(stage string, done, total int) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if total > 0 && done >= total {
		l.clear()
		return
	}
	l.latest = counted(stage, done, total)
	if l.timer == nil {
		l.began = time.Now()
		l.timer = time.AfterFunc(redrawEvery, l.draw)
	}
}

func (l *progressLine) draw() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.timer == nil {
		return
	}
	l.show(fmt.Sprintf("%s, after %.0f s", l.latest, time.Since(l.began).Seconds()))
	l.shown = true
	l.timer.Reset(redrawEvery)
}

func (l *progressLine) clear() {
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
	if l.shown {
		l.show("")
		l.shown = false
	}
}

func counted(what string, done, total int) string {
	if total == 0 {
		return fmt.Sprintf("%s: %d so far", what, done)
	}
	return fmt.Sprintf("%s: %d of %d", what, done, total)
}

// Progress returns a function that keeps one line up to date with how much is done. A total of 0 is unknown.
func Progress(what string) func(done, total int) {
	id := gonbui.UniqueId()
	var shown time.Time
	return func(done, total int) {
		if done == total || time.Since(shown) >= redrawEvery {
			shown = time.Now()
			display(id, counted(what, done, total))
		}
	}
}

// LiveLoss returns a [train.Options] Progress that redraws the loss curve as it grows.
func LiveLoss() func(train.Progress) {
	id := gonbui.UniqueId()
	var drawn time.Time
	return func(p train.Progress) {
		if len(p.Losses) == 0 {
			Show("training on " + p.Backend.String())
		} else if p.Step == p.Steps || time.Since(drawn) > redrawEvery {
			display(id, plot.Loss(p.Losses, p.Steps))
			drawn = time.Now()
		}
	}
}
