package engine_test

import (
	"testing"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/engine"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/nn"
)

func TestAModelTakesAsFewCardsAsItFitsIn(t *testing.T) {
	XLAOnCPUOnly(t)
	runtime := engine.NewRuntime(Must(device.Open(backend.CPU, backend.Options{Devices: 4})))
	defer runtime.Close()
	weights, bytes := new(TinyOf("llama").Weights()), 0
	for _, tensor := range nn.Tensors(weights.Fields(0)) {
		bytes += tensor.Bytes()
	}
	// Three devices would hold the last but one, but they don't divide its four heads.
	for room, want := range map[int]int{2 * bytes: 1, bytes: 2, bytes * 45 / 100: 4, bytes / 100: 4} {
		runtime.Device.MemoryBytes = room
		if got := Must(runtime.For(weights, true)).Device.Count(); got != want {
			t.Errorf("%d bytes take %d cards of %d, not %d", bytes, got, room, want)
		}
		if got := Must(runtime.For(weights, false)); got != runtime {
			t.Error("a count that was asked for gave way")
		}
	}
}
