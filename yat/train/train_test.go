package train_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gomlx/gomlx/core/autodiff"
	"github.com/gomlx/gomlx/core/graph"

	. "github.com/yatbox/yatbox/internal/testenv"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/novelty"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/nn"
	"github.com/yatbox/yatbox/yat/train"
)

func corpusOf(text string) *data.Corpus { return Must(data.NewCorpus(text, data.CharsOf(text))) }

var speech = corpusOf(strings.Repeat(data.Soliloquy, 30))

func tiny(t *testing.T, recipe train.Recipe, steps int) train.Options {
	recipe.Batch = 32 // two shards
	out := filepath.Join(t.TempDir(), "m.safetensors")
	return train.Options{Config: TinyConfig(yat.Yat), Recipe: recipe, Steps: steps, Seed: 3, Out: out}
}

// cancelAt returns a context that ends when training reaches a step.
func cancelAt(t *testing.T, o *train.Options, step int) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	o.Progress = func(p train.Progress) {
		if p.Step >= step {
			cancel()
		}
	}
	return ctx
}

func TestEveryKindLearns(t *testing.T) {
	for _, kind := range nn.FFNKinds() {
		o := tiny(t, train.Fast(), 60)
		o.Config, o.Backend = TinyConfig(kind), backend.Go // XLA would spend a minute compiling.
		if kind == yat.Yat {
			o.Backend = ""
		}
		result := Must(train.Run(t.Context(), speech, o))
		if uniform := math.Log(float64(speech.Tokenizer.Size())); result.ValLoss > uniform-1.5 {
			t.Errorf("%s: loss %.2f, from %.2f", kind, result.ValLoss, uniform)
		}
		loaded := Must(yat.Load(o.Out))
		Near(t, "the saved model's loss", Must(loaded.ValidationLoss(t.Context(), speech)), result.ValLoss, 1e-5)
		Must(novelty.Of(loaded))
	}
}

func TestResumeIsExact(t *testing.T) {
	var o train.Options
	for _, recipe := range []train.Recipe{train.Prototype(), train.Fast()} {
		recipe.Dropout = 0.1
		want := Must(train.Run(t.Context(), speech, tiny(t, recipe, 20))).Model.Fingerprint()

		o = tiny(t, recipe, 20)
		ctx := cancelAt(t, &o, 10)
		Fails(t, Err(train.Run(ctx, speech, o)), "holds step 10")
		resumed := Must(train.Run(t.Context(), speech, train.Options{Out: o.Out, Resume: true}))
		if resumed.Model.Fingerprint() != want || len(resumed.Losses) != 10 {
			t.Errorf("with a pull of %g, 10 steps and 10 more differ from 20", recipe.Pull)
		}
	}

	resume := func(corpus *data.Corpus, with train.Options) error {
		with.Out = o.Out
		with.Resume = true
		return Err(train.Run(t.Context(), corpus, with))
	}
	Fails(t, resume(corpusOf(strings.Repeat(data.Soliloquy, 31)), train.Options{}), "another corpus")
	Fails(t, resume(speech, train.Options{Seed: 4}), "another seed")
	Fails(t, resume(speech, train.Options{Recipe: train.Post()}), "another recipe")
	Fails(t, resume(speech, train.Options{Steps: 5}), "already at step 20")
}

func TestAFinishedRunAtAConstantRateExtendsExactly(t *testing.T) {
	want := Must(train.Run(t.Context(), speech, tiny(t, train.Post(), 20))).Model.Fingerprint()
	o := tiny(t, train.Post(), 7)
	Must(train.Run(t.Context(), speech, o))
	o.Steps, o.Resume = 20, true
	if Must(train.Run(t.Context(), speech, o)).Model.Fingerprint() != want {
		t.Error("7 steps and 13 more differ from 20")
	}
}

func TestNaNKeepsTheLastCheckpoint(t *testing.T) {
	recipe := train.Post()
	recipe.AdamRate, recipe.WeightDecay = 1, -0.7 // The weights grow until they overflow.
	o := tiny(t, recipe, 100)
	o.CheckpointEvery = time.Nanosecond
	Fails(t, Err(train.Run(t.Context(), speech, o)), "NaN", "holds step")
	if !yat.Matrix(Next(Must(yat.Load(o.Out)), "To be")).Finite() {
		t.Error("the checkpoint is no good")
	}
}

func TestRefusalsComeBeforeTraining(t *testing.T) {
	o := tiny(t, train.Fast(), 10)
	o.Progress = func(train.Progress) { t.Error("training began") }
	Fails(t, Err(train.Run(t.Context(), corpusOf("too short"), o)), "too short")
	Fails(t, Err(train.Run(t.Context(), corpusOf(strings.Repeat("a", 9999)), o)), "vocabulary")
	o.Out = filepath.Join(t.TempDir(), "missing", "m")
	Fails(t, Err(train.Run(t.Context(), speech, o)), "can't write")
	o.Out = File(t, "mine", "precious")
	Fails(t, Err(train.Run(t.Context(), speech, o)), "exists", "--force")
	o.Resume = true
	Fails(t, Err(train.Run(t.Context(), speech, o)), "can't resume")
	if string(Must(os.ReadFile(o.Out))) != "precious" {
		t.Error("the file was overwritten")
	}
}

// The training graph's gradient, with its hand-written parts, against differences of
// the loss that the analysis path computes.
func TestGradientsMatchFiniteDifferences(t *testing.T) {
	for _, kind := range []yat.Kind{yat.Yat, yat.GELU, yat.SwiGLU} {
		model, rng := Tiny(kind, 1), rand.New(rand.NewPCG(1, 1))
		window := speech.Train[:17]
		var inputs []*yat.Tensor
		for _, parameter := range model.Parameters() {
			inputs = append(inputs, parameter.Tensor)
		}
		runtime := Must(yat.DefaultRuntime())
		gradients := Must(runtime.Compute("gradient "+string(kind), func(in []*graph.Node) []*graph.Node {
			ids := func(tokens []int32) *graph.Node { return graph.Const(in[0].Graph(), [][]int32{tokens}) }
			logits := model.Graph(in, ids(window[:16]), nil)
			return autodiff.Gradient(graph.ReduceAllMean(ops.CrossEntropy(logits, ids(window[1:]))), in...)
		}, inputs...))
		for i, parameter := range model.Parameters() {
			direction := Random(rng, 1, parameter.Shape()...).Values()
			vec.Scale(direction, 1/vec.Norm(direction))
			lossAt := func(step float64) float64 {
				moved := parameter.Edited(func(values []float32) { vec.AddScaled(values, step, direction) })
				edited := Must(model.WithParameters(yat.Parameter{Name: parameter.Name, Tensor: moved}))
				return Must(edited.Loss(t.Context(), [][]int32{window}))
			}
			Near(t, parameter.Name, vec.Dot(gradients[i].Values(), direction), (lossAt(0.01)-lossAt(-0.01))/0.02, 1e-4)
		}
	}
}

// TestKilledTrainingResumes kills a child that does little but write checkpoints.
func TestKilledTrainingResumes(t *testing.T) {
	if strings.HasPrefix(os.Getenv("YATBOX_BACKEND"), "xla") {
		t.Skip("this trains on the Go backend, whose run of the tests has it")
	}
	o := tiny(t, train.Fast(), 100_000)
	o.Backend, o.CheckpointEvery, o.Recipe.Batch = backend.Go, time.Nanosecond, 1
	if out := os.Getenv("YATBOX_TRAIN_INTO"); out != "" {
		o.Out, o.Resume = out, true
		o.Progress = func(p train.Progress) { fmt.Println(p.Step) }
		t.Fatal(train.Run(t.Context(), speech, o))
	}
	Fails(t, Err(train.Run(cancelAt(t, &o, 10), speech, o)), "holds step 10")
	rng, reached := rand.New(rand.NewPCG(1, 1)), 0
	for range 50 {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=TestKilledTrainingResumes")
		// A killed test can't clean up, so its temporary files go in this test's folder.
		child.Env = append(os.Environ(), "YATBOX_TRAIN_INTO="+o.Out, "TMPDIR="+t.TempDir())
		steps := Must(child.StdoutPipe())
		if err := child.Start(); err != nil {
			t.Fatal(err)
		}
		var resumedAt, next int
		if _, err := fmt.Fscan(steps, &resumedAt, &next); err != nil || resumedAt < reached {
			t.Fatalf("resumed at step %d, after %d: %v", resumedAt, reached, err)
		}
		time.Sleep(time.Duration(rng.IntN(30_000)) * time.Microsecond)
		_, _, reached = child.Process.Kill(), child.Wait(), resumedAt
		Must(yat.Load(o.Out))
	}
	if reached <= 10 {
		t.Error("no checkpoint was ever written")
	}
}

func TestAVersion1CheckpointStillResumes(t *testing.T) {
	out := File(t, "m", string(Must(os.ReadFile("../testdata/v1-checkpoint.safetensors"))))
	before := Must(Must(yat.Load(out)).ValidationLoss(t.Context(), speech))
	result := Must(train.Run(t.Context(), speech, train.Options{Out: out, Resume: true, Steps: 80}))
	if len(result.Losses) != 40 || result.ValLoss >= before {
		t.Errorf("from %.4f to %s", before, result)
	}
}
