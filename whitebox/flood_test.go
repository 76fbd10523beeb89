package whitebox_test

import (
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

func TestFlooderPassesOverAWriterThatNeverFires(t *testing.T) {
	model := Tiny(yat.ReLU, 1)
	weights := model.Weights()
	memory := &weights.Blocks[1].Memories[0]
	memory.Values = memory.Values.Edited(func(values []float32) { copy(values[16:32], values[:16]) })
	memory.KeyBias = yat.Filled(-100, 24).Edited(func(bias []float32) { bias[1] = 10 })
	weights.FinalNorm.Gain = yat.Filled(30, 16) // so that the leading token is nearly always drawn
	model = Must(model.WithWeights(weights))    // Slots 0 and 1 write alike, and only slot 1 fires.

	token := Must(whitebox.Read(model, 1, whitebox.ReadOptions{Slots: []int{0}})).Slots[0].Writes[0].Token
	writer := Must(whitebox.Writers(model, 1, token, 1, whitebox.ReadOptions{})).Slots[0]
	if flooder := Must(whitebox.Flooder(t.Context(), model, 1, token)); flooder.Slot != 1 || writer.Slot == 1 {
		t.Errorf("slot %d floods, and slot %d writes best; want 1, and another", flooder.Slot, writer.Slot)
	}
}
