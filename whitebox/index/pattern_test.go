package index

import (
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

func TestAPatternFiresItsOwnSlotInNewTextAndNoOther(t *testing.T) {
	model := Must(yat.Shakespeare())
	x := Must(New(model, Options{Layers: []int{1}, Slots: vec.Range(16)}))
	Must(0, x.Scan(t.Context(), strings.NewReader(strings.Repeat(data.Soliloquy, 8)), nil))
	cards := slices.DeleteFunc(Must(x.WithPatterns(t.Context(), Must(x.Tallies(1)))), func(c Card) bool {
		return c.Pattern == nil
	})
	if len(cards) < 8 {
		t.Fatalf("only %d of 16 slots have a pattern", len(cards))
	}
	other := Must(model.Encode("KING:\nGo, call the duke, and bid him bring his sword; we ride for York at once."))
	fires := func(card Card, pattern *Pattern) bool {
		site := yat.Slots.At(1)
		pass := yat.Pass{Rows: yat.Rows(WrittenOver(other, pattern.TokenIDs)), Record: []yat.Site{site}}
		return float64(Must(model.Run(t.Context(), pass)).Last(site).Row(0)[card.Slot.Slot]) >= card.Pattern.Level
	}
	var own, next []bool
	for i, card := range cards {
		own = append(own, fires(card, card.Pattern))
		next = append(next, fires(card, cards[(i+1)%len(cards)].Pattern))
		if len(card.Pattern.TokenIDs) > card.Contexts[0].At && card.Contexts[0].At > 30 {
			t.Errorf("%q is a whole context", card.Pattern.Text)
		}
	}
	if vec.Share(true, own) < 0.7 || vec.Share(true, next) > 0.25 {
		t.Errorf("the slots fire under their own patterns in %v, and under the next one's in %v", own, next)
	}
}

func TestAPatternIsSpeltWithItsGaps(t *testing.T) {
	model := Must(yat.Shakespeare())
	ids := Must(model.Encode("It"))
	if got := spell(model, []int32{ids[0], AnyToken, AnyToken, ids[1], AnyToken}); got != "I …t …" {
		t.Errorf("the pattern is spelt %q", got)
	}
}
