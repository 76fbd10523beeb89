package plot

import (
	"strings"

	"github.com/yatbox/yatbox/whitebox"
)

// Page is a whole page in which to browse and search a catalogue. It needs no network.
func Page(catalogue *whitebox.Catalogue) HTML {
	type entry struct {
		Slot   int      `json:"slot"`
		Rate   float64  `json:"rate"`
		Loss   float64  `json:"loss"`
		Writes []string `json:"writes"`
		Fires  string   `json:"fires"`
		Card   HTML     `json:"card"`
	}
	entries := []entry{}
	for _, card := range catalogue.Cards {
		var fires []string
		for _, context := range card.Contexts {
			fires = append(fires, strings.Join(context.Tokens, ""))
		}
		entries = append(entries, entry{card.Slot.Slot, card.FiringRate, card.LossRise, card.Writes.Tokens(), strings.Join(fires, "\x00"), Cards(card)})
	}
	return render("page.html", map[string]any{"Catalogue": catalogue, "Entries": entries})
}
