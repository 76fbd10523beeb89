package whitebox_test

import (
	"slices"
	"sync"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
)

// `make devices` holds several devices to all the other laws.

func split(t *testing.T, model *yat.Model, devices int) (*yat.Model, *yat.Runtime) {
	runtime := Must(yat.NewRuntimeFor(model, backend.CPU, devices))
	t.Cleanup(runtime.Close)
	return model.On(runtime), runtime
}

func partsOf(model *yat.Model, prompt string) (values []float64) {
	for _, part := range Must(whitebox.Attribute(model, prompt)).Parts {
		values = append(values, part.Value)
	}
	return values
}

func TestDevicesShareGPT2AndAgreeOnItsAttribution(t *testing.T) {
	XLAOnCPUOnly(t)
	const prompt = "The Eiffel Tower is in the city of"
	want := partsOf(GPT2(t), prompt)
	for _, devices := range []int{2, 4} {
		model, runtime := split(t, GPT2(t), devices)
		AllNear(t, "the parts", partsOf(model, prompt), want, 1e-3)
		// Every device holds as much as every other, so this is each one's bytes over its share.
		Near(t, "the weights held", float64(runtime.Traffic().ResidentBytes)/float64(4*model.Size()), 1, 0.1)
	}
}

func TestDevicesGenerateTogetherAsOneDoes(t *testing.T) {
	XLAOnCPUOnly(t)
	sampling := yat.Sampling{Tokens: 4, Endless: true}
	for _, family := range []string{"mixtral", "quantized"} {
		want := Must(TinyOf(family).Generate(t.Context(), prompt, sampling))
		model, _ := split(t, TinyOf(family), 2)
		var callers sync.WaitGroup
		for range 3 { // Their programs must reach both devices in one order.
			callers.Go(func() {
				if got := Must(model.Generate(t.Context(), prompt, sampling)); got != want {
					t.Errorf("%s writes %q on two devices, and %q on one", family, got, want)
				}
			})
			callers.Go(func() { Must(model.NextLogits(t.Context(), yat.Row{Tokens: slices.Repeat([]int32{5}, 9)})) })
		}
		callers.Wait()
	}
}

func TestABadCountOfDevicesNamesTheGoodOnes(t *testing.T) {
	model := TinyOf("llama")
	Fails(t, Err(yat.NewRuntimeFor(model, backend.Go, 2)), "has 1 device, not 2", "--devices 1, or --backend xla:cpu")
	XLAOnCPUOnly(t)
	Fails(t, Err(yat.NewRuntimeFor(model, backend.CPU, 3)), "don't divide the 4 heads", "--devices 1, 2 or 4")
	Fails(t, Err(yat.NewRuntimeFor(model, backend.CPU, 1000)), "has 16 devices", "--devices 1, 2 or 4")
	Fails(t, Err(yat.NewRuntimeFor(model, backend.CPU, -1)), "--devices 1, 2 or 4")
}
