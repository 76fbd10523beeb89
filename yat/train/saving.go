package train

import (
	"cmp"
	"slices"
	"time"

	"github.com/yatbox/yatbox/whitebox/novelty"
	"github.com/yatbox/yatbox/whitebox/prototype"
)

// A save is the outcome of writing one checkpoint, which happens beside the steps.
type save struct {
	kept checkpoint
	err  error
	took time.Duration
}

// startSave begins to make the trainer's state the checkpoint. No other save may be under way.
func (r *run) startSave(t *trainer, curve Curve) {
	began, download := time.Now(), t.snapshot()
	c := r.kept
	c.Step = t.step
	c.losses = slices.Clip(curve.Losses)
	c.saved = true
	write := func() (err error) {
		c.model, c.moments, err = download()
		if err != nil {
			return err
		}
		for _, moment := range c.moments {
			if !moment.Finite() {
				return diverged(c.Step)
			}
		}
		c.model = c.model.WithAttachment(novelty.Attachment, nil).WithAttachment(prototype.Attachment, nil)
		return r.out.checkpoint(c)
	}
	saving := make(chan save, 1)
	r.saving = saving
	go func() {
		err := write()
		saving <- save{c, err, time.Since(began)}
	}()
}

// awaitSave waits for any save that is under way, and sets the time of the next.
func (r *run) awaitSave() error {
	if r.saving == nil {
		return nil
	}
	done := <-r.saving
	r.saving = nil
	if done.err == nil {
		r.kept = done.kept
	}
	r.scheduleSave(done.took)
	return done.err
}

// scheduleSave spaces the saves of a large model out, so that the disk is idle most of the time.
func (r *run) scheduleSave(lastTook time.Duration) {
	r.nextSave = time.Now().Add(cmp.Or(r.CheckpointEvery, max(5*time.Second, 20*lastTook)))
}

// saveIfDue never waits.
func (r *run) saveIfDue(t *trainer, curve Curve) error {
	if len(r.saving) > 0 {
		if err := r.awaitSave(); err != nil {
			return err
		}
	}
	if r.Out != "" && r.saving == nil && !time.Now().Before(r.nextSave) {
		r.startSave(t, curve)
	}
	return nil
}

// saveNow returns once the trainer's state is the checkpoint.
func (r *run) saveNow(t *trainer, curve Curve) error {
	if err := r.awaitSave(); err != nil {
		return err
	}
	r.startSave(t, curve)
	return r.awaitSave()
}
