package whitebox

import (
	"slices"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
)

func TestTheLeadersAreMeasuredOnTheWholeSample(t *testing.T) {
	model, done, total := TinyGPT2(), 0, 0
	request := AblateRequest{Layer: 1, Windows: slices.Collect(slices.Chunk(Must(model.Tokenizer().Encode(data.Soliloquy))[:64], 16))}
	request.Slots, request.Progress = Must(slotsOrAll(model, 1, nil)), func(d, t int) { done, total = d, t }
	ranked := func(windows int) []Card {
		var catalogue Catalogue
		for slot, effect := range Must(ablateLeaders(t.Context(), model, request, windows)) {
			catalogue.Cards = append(catalogue.Cards, Card{Slot: Slot{Slot: slot}, Effect: effect})
		}
		return catalogue.Ranked()
	}
	whole, screened := ranked(4), ranked(1)
	if screened[0].Slot.Slot != whole[0].Slot.Slot || screened[leaders-1].LossTokens != 60 || screened[leaders].LossTokens != 15 || done != total {
		t.Errorf("screening gives %s first, and not %s; progress ends at %d of %d", screened[0], whole[0], done, total)
	}
	Near(t, "divergence", screened[0].Divergence/whole[0].Divergence, 1, 1e-3)
}
