package train_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/train"
)

// quick is for tests of what surrounds the steps, which need no compiler.
func quick(t *testing.T, steps int) train.Options {
	o := tiny(t, train.Fast(), steps)
	o.Backend, o.Recipe.Batch = backend.Go, 2
	return o
}

func TestAStoppedRunSparesTheFinishedModel(t *testing.T) {
	o := quick(t, 20)
	first := Must(train.Run(t.Context(), speech, o)).Model.Fingerprint()
	for _, again := range []train.Options{
		{Out: o.Out, Backend: o.Backend, Resume: true, Steps: 40},
		{Out: o.Out, Backend: o.Backend, Force: true, Steps: 40, Seed: 4, Config: o.Config, Recipe: o.Recipe},
	} {
		ctx := cancelAt(t, &again, 30)
		Fails(t, Err(train.Run(ctx, speech, again)), "is as it was", ".partial holds step 30")
		if kept := Must(yat.Load(o.Out)); kept.Fingerprint() != first || !train.Finished(kept) {
			t.Fatal("the finished model was replaced")
		}
	}
	if train.Finished(Must(yat.Load(o.Out + ".partial"))) {
		t.Error("a checkpoint passes for finished")
	}

	whole := quick(t, 40)
	whole.Seed = 4
	Must(train.Run(t.Context(), speech, train.Options{Out: o.Out, Backend: o.Backend, Resume: true}))
	if Must(yat.Load(o.Out)).Fingerprint() != Must(train.Run(t.Context(), speech, whole)).Model.Fingerprint() {
		t.Error("the stopped run did not resume exactly")
	}
	if _, err := os.Stat(o.Out + ".partial"); err == nil {
		t.Error("the checkpoint outlived its run")
	}
}

func TestASecondRunIntoOneFileIsRefused(t *testing.T) {
	first, tried := quick(t, 1), false
	second := first
	first.Progress = func(train.Progress) {
		tried = true
		Fails(t, Err(train.Run(t.Context(), speech, second)), "another run")
	}
	if Must(train.Run(t.Context(), speech, first)); !tried {
		t.Error("the second run was never tried")
	}
}

func TestAModelKnowsItsCorpus(t *testing.T) {
	named, o := *speech, quick(t, 1)
	named.Source.Name, o.WeightsOnly = "hamlet.txt", true
	Must(train.Run(t.Context(), &named, o))
	model := Must(yat.Load(o.Out))
	if source, _ := yat.TrainedOn(model); source != named.Source || source.Split != data.Spread {
		t.Errorf("the file records %+v", source)
	}
	Fails(t, Err(yat.DefaultText(t.Context(), model)), "hamlet.txt", "--corpus")
	Fails(t, Err(train.Run(t.Context(), speech, train.Options{Out: o.Out, Resume: true})), "no training state")
}

func TestVersion1FilesKeepTheirSplit(t *testing.T) {
	text := strings.Repeat(data.Soliloquy, 30)
	checkpoint := Must(yat.Load("../testdata/v1-checkpoint.safetensors"))
	for _, model := range []*yat.Model{checkpoint, checkpoint.WithAttachment(train.Attachment, nil)} {
		Fails(t, Err(yat.DefaultText(t.Context(), model)), "--corpus")
		ids := Must(model.Tokenizer().Encode(text))
		want := Must(model.Loss(t.Context(), data.Windows(ids[len(ids)*9/10:], model.Span())))
		Near(t, "the validation loss", Must(model.ValidationLoss(t.Context(), speech)), want, 1e-6)
	}
	if other := Must(yat.CorpusFor(checkpoint, text+"To be")); other.Source.Split != data.Spread {
		t.Errorf("a text that it was not trained on has the split %q", other.Source.Split)
	}
}

func TestShakespeareIsTheDefaultForItsOwnModels(t *testing.T) {
	corpus := Shakespeare(t)
	// As version 1 recorded it.
	state := []byte(`{"corpus":"` + corpus.Fingerprint() + `"}`)
	old := Post(t).WithAttachment(train.Attachment, &yat.Attachment{JSON: state})
	for _, model := range []*yat.Model{Must(yat.Shakespeare()), old, TinyGPT2()} {
		if text := Must(yat.DefaultText(t.Context(), model)); !strings.HasPrefix(text, "First Citizen") {
			t.Errorf("%s got %.20q", model, text)
		}
	}
}

func TestAStoppedRunNeverReplacesLaterWork(t *testing.T) {
	o := quick(t, 20)
	first := Must(train.Run(t.Context(), speech, o)).Model
	more := train.Options{Out: o.Out, Backend: o.Backend, Resume: true, Steps: 40}
	Fails(t, Err(train.Run(cancelAt(t, &more, 30), speech, more)), "step 30")
	if said := Must(yat.Load(o.Out + ".partial")).String(); !strings.Contains(said, "stopped at step 30 of 40") {
		t.Errorf("the half-trained model is %q", said)
	}

	Must(0, Must(whitebox.Remember(first, "To be", "k")).Model.Save(o.Out))
	more.Progress = nil
	Fails(t, Err(train.Run(t.Context(), speech, more)), "has changed since")
	if len(Must(yat.Load(o.Out)).Written().Memories) != 1 {
		t.Error("the memory is gone")
	}
}

func TestTheNextRunClearsAKilledOnesDrafts(t *testing.T) {
	o := quick(t, 1)
	dir, name := filepath.Split(o.Out)
	for _, left := range []string{"." + name + ".ABCD2345", "." + name + ".partial.ZZZZ7777", "." + name + ".mine"} {
		Must(0, os.WriteFile(filepath.Join(dir, left), nil, 0o600))
	}
	Must(train.Run(t.Context(), speech, o))
	if left := Must(os.ReadDir(dir)); len(left) != 2 || left[0].Name() != "."+name+".mine" {
		t.Errorf("the folder holds %v", left)
	}
}
