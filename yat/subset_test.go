package yat_test

import (
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

func TestASubsetIsTheModelWithTheOtherSlotsSilenced(t *testing.T) {
	models := map[yat.Kind]*yat.Model{"experts": TinyOf("granitemoe")}
	for _, kind := range nn.FFNKinds() {
		models[kind] = Tiny(kind, 1)
	}
	for kind, model := range models {
		row := yat.Row{Tokens: Must(model.Encode("To be")), Edits: []yat.Edit{
			{Site: yat.Slots.At(0), Position: yat.Everywhere, Only: vec.Range(24)[3:], Scale: []float32{0}},
			{Site: yat.Slots.At(1), Position: yat.Everywhere, Only: vec.Range(21), Scale: []float32{0}},
		}}
		subset := Must(model.Subset([][]int{{2, 0, 1}, {23, 21, 22}}))
		AllNear(t, string(kind), Next(subset, "To be"), Must(model.NextLogits(t.Context(), row)).Row(0), 1e-4)
		Fails(t, Err(model.Subset([][]int{{0}, {24}})), "0 to 23")
		Fails(t, Err(model.Subset([][]int{{0}, {0, 1}})), "number of slots")
		Fails(t, Err(model.Subset(nil)), "layers")
	}
}
