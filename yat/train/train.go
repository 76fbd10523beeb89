package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/whitebox/novelty"
	"github.com/yatbox/yatbox/whitebox/prototype"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/nn"
)

// Options says what to train. The zero value trains the post's architecture with
// the [Fast] recipe, and saves nothing.
type Options struct {
	Config yat.Config
	// Recipe is Fast().For(Config) unless set.
	Recipe Recipe
	// Steps and Batch, if set, take the place of the recipe's. Where neither Batch nor a Recipe gives a batch, it is
	// the default recipe's on a CPU, and larger on a GPU if the corpus is long enough.
	Steps, Batch int
	Seed         uint64
	Precision    Precision
	Backend      backend.Name
	// Devices, if set, is how many devices share each batch. It must divide a batch that is given.
	Devices int

	// Out is the model file. It is also the checkpoint, and is replaced in one
	// step every CheckpointEvery, when training ends, and when it is cancelled.
	// What Out already holds is replaced only by a finished model: until then the
	// checkpoints go to Out + ".partial". A second run with the same Out is refused.
	Out string
	// CheckpointEvery is 5 seconds unless set, or longer for a model that is slow to write.
	// Steps go on while a checkpoint is written.
	CheckpointEvery time.Duration
	// Force allows Out to exist.
	Force bool
	// Resume goes on from Out. What is not set above is then taken from the file.
	// On the same backend and count of devices, the weights are those of a run that never stopped.
	// With more Steps than before, the rates follow the longer schedule from here on.
	Resume bool
	// WeightsOnly leaves the optimizer's state out of the finished file, which can't then be resumed.
	WeightsOnly bool

	// Progress, if set, is called before the first step and then every few steps.
	Progress func(Progress)
}

// A Corpus is the text that a run trains on: a [*data.Corpus] in memory, or a [*tokencache.Corpus] on disk.
type Corpus interface {
	// Sample returns as much of the corpus as is held in memory. The model is validated and calibrated on that.
	Sample() *data.Corpus
	// TrainingTokens counts the tokens that are not held out, and Fingerprint is their SHA-256.
	TrainingTokens() int
	Fingerprint() string
	// Draw is [data.Corpus.Batch].
	Draw(seed uint64, step, rows, length int) ([][]int32, error)
}

// A Result is a trained model, calibrated for novelty if the corpus was long enough.
type Result struct {
	Model   *yat.Model `json:"-"`
	Losses  []float32  `json:"-"`
	Curve   Curve      `json:"-"`
	ValLoss float64    `json:"val_loss"`
	// BitsPerByte is the same loss in a measure that does not depend on the tokenizer.
	BitsPerByte float64 `json:"bits_per_byte"`
	Steps       int     `json:"steps"`
	Seconds     float64 `json:"seconds"`
	// StepSeconds is the mean time of a step, but for the first few, which wait for the compiler.
	// It is 0 if there were no others.
	StepSeconds float64      `json:"step_seconds"`
	Backend     backend.Name `json:"backend"`
}

func (r *Result) String() string {
	return fmt.Sprintf("validation loss %.4f (%.3f bits per byte) after %d steps, in %.1f s on %s",
		r.ValLoss, r.BitsPerByte, r.Steps, r.Seconds, r.Backend)
}

// Run trains a model on corpus. It checks its options, the corpus and Out before
// the first step. If the loss stops being finite, Out keeps the last checkpoint.
func Run(ctx context.Context, corpus Corpus, o Options) (*Result, error) {
	began := time.Now()
	release, err := o.claim()
	if err != nil {
		return nil, err
	}
	defer release()
	if err := o.Precision.check(); err != nil {
		return nil, err
	}
	r := &run{Options: o, corpus: corpus, out: output{path: o.Out, checkpoints: o.Out}}
	if o.Resume {
		r.kept, r.corpus, err = o.resumed(corpus)
	} else {
		r.kept, err = o.fresh(corpus)
	}
	if err != nil {
		return nil, err
	}
	r.kept.Precision = cmp.Or(o.Precision, r.kept.Precision)
	r.out.spare(o.Resume, r.kept)
	r.kept.saved = o.Resume && r.out.checkpoints == latest(o.Out)

	result, err := r.train(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.measure(ctx, result); err != nil {
		return nil, fmt.Errorf("validation stopped (%w); %s", err, r.out.holds(r.kept))
	}
	if err := r.finish(result.Model); err != nil {
		return nil, err
	}
	result.Seconds = time.Since(began).Seconds()
	return result, nil
}

// A run is one call of [Run].
type run struct {
	Options
	corpus Corpus
	out    output
	kept   checkpoint // the last state that was read back from the devices

	saving   chan save // nil unless a checkpoint is being written
	nextSave time.Time
	pace     pace
}

// Check returns what [Run] would find wrong with the options of a new run, whatever its corpus.
func (o Options) Check() error {
	const leastVocabulary = 2
	_, _, err := o.settings(leastVocabulary)
	return err
}

// settings returns the architecture and the recipe of a new run, if it can be trained.
func (o Options) settings(vocabulary int) (yat.Config, Recipe, error) {
	config := cmp.Or(o.Config, yat.PostConfig())
	if err := config.Check(vocabulary); err != nil {
		return config, Recipe{}, err
	}
	recipe := cmp.Or(o.Recipe, Fast().For(config))
	recipe.Steps = cmp.Or(o.Steps, recipe.Steps)
	recipe.Batch = cmp.Or(o.Batch, recipe.Batch, Fast().For(config).Batch)
	if err := recipe.validate(config); err != nil {
		return config, recipe, err
	}
	if err := memory.Check("training at this size", memoryFor(config, vocabulary, recipe)); err != nil {
		return config, recipe, fmt.Errorf("%w; choose a smaller width or context, or fewer layers or slots", err)
	}
	return config, recipe, nil
}

func (o Options) fresh(whole Corpus) (c checkpoint, err error) {
	corpus := whole.Sample()
	config, recipe, err := o.settings(corpus.Tokenizer.Size())
	if err != nil {
		return c, err
	}
	c = checkpoint{Recipe: recipe, Seed: o.Seed, Corpus: whole.Fingerprint()}
	if _, err := corpus.ValidationWindows(config.Context); err != nil {
		return c, err
	}
	c.model, err = c.Recipe.Start.Model(config, corpus.Tokenizer, o.Seed)
	if err != nil {
		return c, err
	}
	c.model, err = withSource(c.model, corpus)
	return c, err
}

// train takes the steps that remain. Its last checkpoint keeps the weights safe while they are measured.
func (r *run) train(ctx context.Context) (*Result, error) {
	batchIsOpen := !r.Resume && r.Batch == 0 && r.Recipe.Batch == 0
	p, err := r.place(&r.kept, r.corpus, batchIsOpen)
	if err != nil {
		return nil, err
	}
	defer p.team.Close()
	t, err := newTrainer(p, r.kept)
	if err != nil {
		return nil, err
	}
	defer t.release()

	progress, err := r.takeSteps(ctx, t)
	done := t.step == progress.Steps
	if err == nil && (done || r.Out != "" && len(progress.Losses) > 0) {
		err = r.saveNow(t, progress.Curve)
	}
	if err := cmp.Or(r.awaitSave(), err); err != nil {
		return nil, fmt.Errorf("%w; %s", err, r.out.holds(r.kept))
	}
	if !done {
		return nil, fmt.Errorf("training stopped at step %d (%w); %s", t.step, ctx.Err(), r.out.holds(r.kept))
	}
	return &Result{
		Losses: progress.Losses, Curve: progress.Curve, Steps: t.step,
		StepSeconds: r.pace.perStep.Seconds(), Backend: progress.Backend.Kind,
	}, nil
}

func diverged(step int) error {
	return fmt.Errorf("training turned NaN by step %d, so lower the rates", step)
}

// takeSteps goes on until the last step, or until ctx ends.
func (r *run) takeSteps(ctx context.Context, t *trainer) (Progress, error) {
	earlier := len(r.kept.losses)
	progress := Progress{
		Backend: t.team[0].Backend, Step: t.step, Steps: t.recipe.Steps, Model: t.model,
		Curve: Curve{Skipped: t.step - earlier, Losses: slices.Clip(r.kept.losses)},
		Batch: t.recipe.Batch, Precision: t.precision,
	}
	r.scheduleSave(0)
	for {
		if r.Progress != nil {
			r.Progress(progress)
		}
		if t.step == progress.Steps || ctx.Err() != nil {
			return progress, nil
		}
		if len(progress.Losses) > 0 {
			if err := r.saveIfDue(t, progress.Curve); err != nil {
				return progress, err
			}
		}
		losses, err := t.advance(r.corpus, min(t.stride(), progress.Steps-t.step))
		if err != nil {
			return progress, err
		}
		if !nn.NewTensor(losses, len(losses)).Finite() {
			return progress, diverged(t.step)
		}
		progress.Step = t.step
		progress.Curve.Losses = append(progress.Curve.Losses, losses...)
		progress.Losses = progress.Curve.Losses[earlier:]
		progress.Remaining = r.pace.remaining(t.step, progress.Steps)
	}
}

// measure validates and calibrates the model in full precision, and finds its prototypes if it has any.
func (r *run) measure(ctx context.Context, result *Result) error {
	runtime, err := yat.NewRuntime(result.Backend)
	if err != nil {
		return err
	}
	defer runtime.Close()
	model, corpus := r.kept.model.On(runtime), r.corpus.Sample()
	result.ValLoss, err = model.ValidationLoss(ctx, corpus)
	if err != nil {
		return err
	}
	result.BitsPerByte = corpus.BitsPerByte(result.ValLoss, model.Span())
	if calibrated, err := novelty.Calibrate(ctx, model, corpus); err == nil {
		model = calibrated
	} else if !errors.Is(err, novelty.ErrTooLittleText) {
		return err
	}
	if r.kept.Recipe.Pull != 0 {
		found, err := prototype.Find(ctx, model, prototype.Request{Corpus: corpus})
		if err != nil {
			return err
		}
		model, err = prototype.With(model, found)
		if err != nil {
			return err
		}
	}
	result.Model = model.On(nil)
	return nil
}

func (r *run) finish(model *yat.Model) (err error) {
	r.kept.model = model
	if !r.WeightsOnly {
		model, err = r.kept.attached()
		if err != nil {
			return err
		}
	}
	return r.out.finish(model)
}
