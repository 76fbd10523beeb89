// Package testenv gives tests their reference data and their small models. Tests
// run on the backend that $YATBOX_BACKEND names.
package testenv

import (
	"context"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/nn"
)

// Reference returns the path of a file in $YATBOX_REFERENCE. Without that folder
// the test is skipped, or failed if $YATBOX_NO_SKIP is set, as it is in CI.
func Reference(t testing.TB, name string) string {
	t.Helper()
	need(t, "YATBOX_REFERENCE", "the folder of reference data")
	return filepath.Join(os.Getenv("YATBOX_REFERENCE"), name)
}

func need(t testing.TB, variable, what string) {
	t.Helper()
	if os.Getenv(variable) != "" {
		return
	}
	if os.Getenv("YATBOX_NO_SKIP") != "" {
		t.Fatalf("%s is not set", variable)
	}
	t.Skipf("set %s to %s; see docs/development.md", variable, what)
}

// Must returns value. An error panics, which fails the test and shows where.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Post returns the post's own model.
func Post(t testing.TB) *yat.Model {
	t.Helper()
	return Must(yat.Open(t.Context(), Reference(t, "post/model.json")))
}

// Shakespeare returns tinyshakespeare.
func Shakespeare(t testing.TB) *data.Corpus {
	t.Helper()
	text := Must(textfile.Read(Reference(t, "tinyshakespeare.txt")))
	return Must(data.NewCorpus(text, data.CharsOf(text)))
}

var opened sync.Map

// Real returns a model on the Hub, if $YATBOX_GPT2 allows downloads.
func Real(t testing.TB, name string) *yat.Model {
	t.Helper()
	need(t, "YATBOX_GPT2", "1 to download pretrained models")
	openOnce := sync.OnceValues(func() (*yat.Model, error) { return yat.Open(context.Background(), name) })
	open, _ := opened.LoadOrStore(name, openOnce)
	return Must(open.(func() (*yat.Model, error))())
}

// GoBackendOnly skips a long test of a method on any other backend, where it would only repeat itself more slowly.
func GoBackendOnly(t testing.TB) {
	t.Helper()
	if Must(yat.DefaultRuntime()).Backend().Kind != backend.Go {
		t.Skip("this test runs on the Go backend")
	}
}

// GPT2 is [Real] for GPT-2 small.
func GPT2(t testing.TB) *yat.Model { return Real(t, "openai-community/gpt2") }

// Families are the architectures of pretrained models, as transformers names them.
var Families = []string{
	"gpt2", "llama", "qwen2", "qwen3", "gpt_neox", "gemma3_text", "mistral", "granitemoe", "mixtral", "qwen3_moe",
	"smollm3", "gemma2", "phi3", "olmo2", "qwen3_5_text",
}

// Stored are [Families], whose weights are in float32, bfloat16 or float16, a Llama of width 32 in eight
// quantized types, and Qwen3.5 as it is published. That has its delta layer first, and its family has it last.
var Stored = append(slices.Clone(Families), "quantized", "qwen3_5")

// Varied is [Stored] or [Families] for a law. With -short, it leaves out those whose parts another family has too.
func Varied(families []string) []string {
	alike := []string{"qwen2", "qwen3", "gemma3_text", "mistral", "mixtral", "smollm3", "phi3", "qwen3_5"}
	return slices.DeleteFunc(slices.Clone(families), func(family string) bool {
		return testing.Short() && slices.Contains(alike, family)
	})
}

// TinyDir is a family's checkpoint of 2 layers and width 16 with random weights, as transformers saved it.
func TinyDir(family string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "testdata", "tiny-"+family)
}

// TinyGGUF is the file in [TinyDir] that llama.cpp made.
func TinyGGUF(family string) string { return filepath.Join(TinyDir(family), "model.gguf") }

// TinyOf opens [TinyDir], or the GGUF file of a quantized model.
func TinyOf(family string) *yat.Model {
	if strings.HasPrefix(family, "quantized") {
		return Must(yat.Open(context.Background(), TinyGGUF(family)))
	}
	return Must(yat.Open(context.Background(), TinyDir(family)))
}

// TinyGPT2Dir is [TinyDir] of GPT-2.
func TinyGPT2Dir() string { return TinyDir("gpt2") }

// TinyGPT2 opens [TinyGPT2Dir].
func TinyGPT2() *yat.Model { return TinyOf("gpt2") }

// TinyConfig is small enough to compile and train in a moment.
func TinyConfig(kind yat.Kind) yat.Config {
	return yat.Config{Layers: 2, Width: 16, Heads: 2, Context: 32, FFN: kind, Slots: 24, NormEpsilon: 1e-6}
}

// Tiny returns a model over the characters of [data.Soliloquy]. Every weight is
// random, gains and biases too, so that leaving one out shows.
func Tiny(kind yat.Kind, seed uint64) *yat.Model {
	rng := rand.New(rand.NewPCG(seed, 0))
	random := func(p yat.Parameter, shape []int) (*yat.Tensor, error) {
		return Random(rng, 0.3, shape...).Edited(func(values []float32) {
			if p.Role == nn.Gain {
				vec.AddScaled(values, 1, yat.Filled(1, shape...).Values())
			}
		}), nil
	}
	return Must(yat.New(TinyConfig(kind), data.CharsOf(data.Soliloquy), random))
}

// Random returns a tensor of normal values.
func Random(rng *rand.Rand, spread float64, shape ...int) *yat.Tensor {
	return nn.NewTensor(vec.Normal(rng, vec.Size(shape), spread), shape...)
}

// RandomRefit returns a memory of prototypes with a skip, to replace an FFN of width 16.
func RandomRefit(slots, k int) yat.Memory {
	rng := rand.New(rand.NewPCG(5, 5))
	keys := make([][]float32, slots)
	for i := range keys {
		key := vec.Normal(rng, 16, 1)
		keys[i] = vec.Scaled(key, 1/vec.Norm(key))
	}
	return yat.Memory{
		Kind:   nn.Prototype,
		K:      k,
		Splice: nn.ForFFN,
		Keys:   yat.Matrix(keys...).Transposed(),
		Centre: Random(rng, 0.3, 16),
		Values: Random(rng, 3, slots, 16),
		Bias:   Random(rng, 0.3, 16),
		Skip:   Random(rng, 0.1, 16, 16),
	}
}

// Next returns the logits after a prompt.
func Next(model *yat.Model, prompt string) []float32 {
	return Must(model.NextLogits(context.Background(), yat.Row{Tokens: Must(model.Encode(prompt))})).Row(0)
}

// Near fails the test unless got is within tolerance of want.
func Near(t testing.TB, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s = %.7g, want %.7g ± %g", what, got, want, tolerance)
	}
}

// AllNear is [Near] for each entry, and reports the first miss.
func AllNear[A, B float32 | float64](t testing.TB, what string, got []A, want []B, tolerance float64) {
	t.Helper()
	if len(got) != len(want) || len(got) == 0 {
		t.Fatalf("%s has %d entries, want %d", what, len(got), len(want))
	}
	for i := range got {
		if !(math.Abs(float64(got[i])-float64(want[i])) <= tolerance) {
			t.Errorf("%s[%d] = %.7g, want %.7g ± %g", what, i, got[i], want[i], tolerance)
			return
		}
	}
}

// Fails fails the test unless err is one line that mentions every one of words.
func Fails(t testing.TB, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("no error; want one about %q", words)
		return
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) || strings.Contains(err.Error(), "\n") {
			t.Errorf("the error is %q; want one line with %q", err, word)
		}
	}
}

// Err returns the error of a call with two results.
func Err[T any](_ T, err error) error { return err }

// File writes content to a new file, and returns its path.
func File(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// AnswerLoss is the loss of each token of an answer. The row must end with all but the last token of the answer.
func AnswerLoss(model *yat.Model, row yat.Row, answer []int32) []float32 {
	ctx := context.Background()
	output := model.Output()
	recording := Must(model.Run(ctx, yat.Pass{Rows: []yat.Row{row}, Record: []yat.Site{output}}))
	return Must(model.Score(ctx, recording[output], [][]int32{answer}))[0].Loss
}

// XLAOnCPUOnly skips a test of several devices on any other backend. Only xla:cpu has as many as a test asks for.
func XLAOnCPUOnly(t testing.TB) {
	t.Helper()
	if Must(yat.DefaultRuntime()).Backend().Kind != backend.CPU {
		t.Skip("this test runs on xla:cpu")
	}
}
