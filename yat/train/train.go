package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/novelty"
	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
)

// Options says what to train. The zero value trains the post's architecture with
// the [Fast] recipe, and saves nothing.
type Options struct {
	Config yat.Config
	Recipe Recipe
	// Steps, if set, takes the place of the recipe's.
	Steps   int
	Seed    uint64
	Backend backend.Name

	// Out is the model file. It is also the checkpoint, and is replaced in one
	// step every CheckpointEvery, when training ends, and when it is cancelled.
	Out string
	// CheckpointEvery is 5 seconds unless set.
	CheckpointEvery time.Duration
	// Force allows Out to exist.
	Force bool
	// Resume goes on from Out. What is not set above is then taken from the file.
	// On the same backend, the weights are those of a run that never stopped.
	// With more Steps than before, the rates follow the longer schedule from here on.
	Resume bool

	// Progress, if set, is called before the first step and then every few steps.
	Progress func(Progress)
}

// Progress is how far a run has come.
type Progress struct {
	Backend     *backend.Backend
	Step, Steps int
	// Losses is the training loss of each step that this run has taken.
	Losses []float32
}

// A Result is a trained model, calibrated for novelty if the corpus was long enough.
type Result struct {
	Model   *yat.Model   `json:"-"`
	Losses  []float32    `json:"-"`
	ValLoss float64      `json:"val_loss"`
	Steps   int          `json:"steps"`
	Seconds float64      `json:"seconds"`
	Backend backend.Name `json:"backend"`
}

func (r *Result) String() string {
	return fmt.Sprintf("validation loss %.4f after %d steps, in %.1f s on %s", r.ValLoss, r.Steps, r.Seconds, r.Backend)
}

// Run trains a model on corpus. It checks its options, the corpus and Out before
// the first step. If the loss stops being finite, Out keeps the last checkpoint.
func Run(ctx context.Context, corpus *data.Corpus, o Options) (_ *Result, err error) {
	defer device.Catch(&err)
	began := time.Now()
	c := device.Must(o.begin(corpus))
	t := newTrainer(o.Backend, c)
	defer t.close()

	losses := o.loop(ctx, corpus, t, &c)
	o.keep(t, &c) // The weights are safe even if measuring them is interrupted.
	result := &Result{Losses: losses, Steps: c.Step, Backend: t.team[0].Kind}
	if c.model, result.ValLoss, err = measure(ctx, c.model, corpus, result.Backend); err != nil {
		return nil, fmt.Errorf("validation stopped (%w); %s", err, o.kept(c.Step))
	}
	o.save(c)
	result.Model, result.Seconds = c.model, time.Since(began).Seconds()
	return result, nil
}

func (o Options) begin(corpus *data.Corpus) (c checkpoint, err error) {
	if o.Resume {
		c, err = o.resumed(corpus)
	} else {
		c, err = o.fresh(corpus)
	}
	if err != nil {
		return c, err
	}
	if o.Out != "" {
		err = outfile.Check(o.Out, o.Force || o.Resume)
	}
	return c, cmp.Or(err, c.Recipe.validate())
}

func (o Options) fresh(corpus *data.Corpus) (checkpoint, error) {
	config := cmp.Or(o.Config, yat.PostConfig())
	c := checkpoint{Recipe: cmp.Or(o.Recipe, Fast()), Seed: o.Seed, Corpus: fingerprint(corpus)}
	c.Recipe.Steps = cmp.Or(o.Steps, c.Recipe.Steps)
	_, err := corpus.ValidationWindows(max(config.Context, 1))
	if err == nil {
		c.model, err = c.Recipe.Start.Model(config, corpus.Tokenizer, o.Seed)
	}
	return c, err
}

func (o Options) loop(ctx context.Context, corpus *data.Corpus, t *trainer, c *checkpoint) (losses []float32) {
	saved := time.Now()
	for {
		if o.Progress != nil {
			o.Progress(Progress{t.team[0].Backend, t.step, c.Recipe.Steps, losses})
		}
		if t.step == c.Recipe.Steps {
			return losses
		}
		stopping := ctx.Err()
		if o.Out != "" && len(losses) > 0 && (stopping != nil || time.Since(saved) >= cmp.Or(o.CheckpointEvery, 5*time.Second)) {
			o.keep(t, c)
			saved = time.Now()
		}
		if stopping != nil {
			panic(fmt.Errorf("training stopped at step %d (%w); %s", t.step, stopping, o.kept(c.Step)))
		}
		taken := t.advance(corpus, min(t.stride(), c.Recipe.Steps-t.step))
		if !yat.NewTensor(taken, len(taken)).Finite() {
			panic(o.diverged(t.step, c.Step))
		}
		losses = append(losses, taken...)
	}
}

// keep makes the trainer's state the checkpoint, unless it has overflowed.
func (o Options) keep(t *trainer, c *checkpoint) {
	model, moments := t.download()
	for _, moment := range moments {
		if !moment.Finite() {
			panic(o.diverged(t.step, c.Step))
		}
	}
	c.model, c.moments, c.Step = model.WithAttachment(novelty.Attachment, nil), moments, t.step
	o.save(*c)
}

func (o Options) diverged(step, kept int) error {
	return fmt.Errorf("training turned NaN by step %d, so lower the rates; %s", step, o.kept(kept))
}

func (o Options) save(c checkpoint) {
	if o.Out != "" {
		device.Check(c.save(o.Out))
	}
}

func (o Options) kept(step int) string {
	if o.Out == "" || step == 0 {
		return "nothing was saved"
	}
	return fmt.Sprintf("%s holds step %d, and can be resumed", o.Out, step)
}

// measure validates and calibrates a model in full precision.
func measure(ctx context.Context, model *yat.Model, corpus *data.Corpus, name backend.Name) (_ *yat.Model, loss float64, err error) {
	defer device.Catch(&err)
	runtime := device.Must(yat.NewRuntime(name))
	defer runtime.Close()
	model = model.On(runtime)
	loss = device.Must(model.ValidationLoss(ctx, corpus))
	if calibrated, err := novelty.Calibrate(ctx, model, corpus); !errors.Is(err, novelty.ErrTooLittleText) {
		model = device.Must(calibrated, err)
	}
	return model.On(nil), loss, nil
}
