package engine_test

import (
	"slices"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat/nn"
)

func TestWhatCannotFitOnTheCardIsRefusedBeforeAnythingIsSent(t *testing.T) {
	m := roomy(t, "llama")
	rows := slices.Repeat([]nn.Row{{Tokens: make([]int32, 1000)}}, 20)
	e := nn.Experiment{Rows: rows, Readouts: []nn.Readout{{Site: nn.Residual.At(0), Of: nn.Logits}}}
	for bytes, message := range map[int]string{1000: "the model needs", 10 << 20: "beside the model"} {
		m.Device.MemoryBytes = bytes
		Fails(t, Err(m.Measure(t.Context(), e)), message, "GiB")
	}
	if sent := m.Traffic().BytesIn; sent > 0 {
		t.Errorf("%d bytes were sent", sent)
	}
}
