package train_test

import (
	"slices"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/train"
)

func TestDevicesTrainAsOneDoes(t *testing.T) {
	XLAOnCPUOnly(t)
	on := func(devices int) train.Options {
		o := tiny(t, train.Prototype(), 30)
		o.Batch = 64 // On two devices that is two shards, and on four it is one.
		o.Devices = devices
		return o
	}
	want := Must(train.Run(t.Context(), speech, on(1)))

	o := on(2)
	Fails(t, Err(train.Run(cancelAt(t, &o, 20), speech, o)), "holds step 20")
	resumed := Must(train.Run(t.Context(), speech, train.Options{Out: o.Out, Resume: true, Devices: 4}))
	AllNear(t, "20 steps on two devices and 10 on four", resumed.Curve.Losses, want.Losses, 5e-3)
	Near(t, "the validation loss", resumed.ValLoss, want.ValLoss, 5e-3)

	Fails(t, Err(train.Run(t.Context(), speech, on(3))), "the 64 rows of the batch", "--devices 1, 2, 4, 8 or 16")
}

func TestWhenGradientsAreAddedUpChangesNothing(t *testing.T) {
	GoBackendOnly(t)
	run := func() *train.Result {
		o := tiny(t, train.Prototype(), 3)
		o.Batch = 16 * 19 // shards of 16 rows
		return Must(train.Run(t.Context(), speech, o))
	}
	want := run()
	defer train.HoldFewShards()()
	if got := run(); got.Model.Fingerprint() != want.Model.Fingerprint() || !slices.Equal(got.Losses, want.Losses) {
		t.Errorf("the losses are %v, and were %v", got.Losses, want.Losses)
	}
}

func TestBFloat16RoundsAndLearnsAsWell(t *testing.T) {
	in := func(precision train.Precision) train.Options {
		o := tiny(t, train.Fast(), 30)
		o.Config, _ = train.GPT2()
		o.Config = train.WithHeads(train.WithWidth(o.Config, 16), 2)
		o.Config.Layers, o.Config.Context = 1, 32
		o.Precision = precision
		return o
	}
	exact, o := Must(train.Run(t.Context(), speech, in(train.Float32))), in(train.BFloat16)
	Fails(t, Err(train.Run(cancelAt(t, &o, 10), speech, o)), "holds step 10")
	var precision train.Precision
	note := func(p train.Progress) { precision = p.Precision }
	halved := Must(train.Run(t.Context(), speech, train.Options{Out: o.Out, Resume: true, Progress: note}))
	AllNear(t, "the losses", halved.Curve.Losses, exact.Losses, 0.02)
	if precision != train.BFloat16 || halved.Curve.Losses[0] == exact.Losses[0] {
		t.Errorf("it resumed in %s, and its first loss is %v, against %v", precision, halved.Losses[0], exact.Losses[0])
	}
	Fails(t, Err(train.Run(t.Context(), speech, in("half"))), "unknown precision")
}

func TestTheBatchGrowsOnAGPUAsFarAsTheTextAllows(t *testing.T) {
	config, recipe := train.GPT2()
	for _, c := range []struct {
		recipe                             train.Recipe
		context, tokens, stepTokens, batch int
	}{
		{recipe, config.Context, 1e10, 0, 1},
		{recipe, config.Context, 1e10, 32768, 32},
		{recipe, config.Context, 1e8, 32768, 4},
		{train.Fast(), yat.PostConfig().Context, 1e6, 32768, 8},
	} {
		if got := train.SuitedBatch(c.recipe, c.context, c.tokens, c.stepTokens); got != c.batch {
			t.Errorf("a batch of %d for %+v", got, c)
		}
	}
	o := tiny(t, train.Fast(), 1)
	o.Backend, o.Devices = backend.Go, 2
	Fails(t, Err(train.Run(t.Context(), speech, o)), "has 1 device")
}
