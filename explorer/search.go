package explorer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/index"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
)

// A search finds slots, and ranks them.
type search struct {
	Text   string `json:"text,omitempty"`
	Within string `json:"within,omitempty"` // any, fires or writes
	Layer  *int   `json:"layer,omitempty"`
	Slot   *int   `json:"slot,omitempty"`
	// Order is match, number, rate or effect. By effect, slots that have not been measured are left out.
	Order   string `json:"order,omitempty"`
	Reverse bool   `json:"reverse,omitempty"`
	Offset  int    `json:"offset,omitempty"`
	Count   int    `json:"count,omitempty"`
}

type found struct {
	Total int         `json:"total"`
	Cards []foundCard `json:"slots"`
}

// A foundCard is led by the sign with which its slot fires on the text that was searched for.
type foundCard struct {
	whitebox.Card
	// Fired is set if the text fires the slot.
	Fired *index.Match `json:"fired,omitempty"`
	// Suppresses says that the slot writes the text only with the sign that it does not have in talk of that text.
	Suppresses bool `json:"suppresses,omitempty"`
}

func (s search) check() error {
	switch {
	case !slices.Contains([]string{"", "any", "fires", "writes"}, s.Within):
		return fmt.Errorf("within is %q; it must be any, fires or writes", s.Within)
	case !slices.Contains([]string{"", "match", "number", "rate", "effect"}, s.Order):
		return fmt.Errorf("the order is %q; it must be match, number, rate or effect", s.Order)
	case s.Offset < 0 || s.Count < 0:
		return fmt.Errorf("the offset is %d and the count %d; neither may be negative", s.Offset, s.Count)
	}
	return cmp.Or(
		atMost(maxListed, s.Count, "cards"),
		atMost(maxListed, len([]rune(s.Text)), "characters to search for"),
	)
}

// A hit is a slot that a search finds.
type hit struct {
	layer, slot int
	sign        int // that its card is to lead with, or 0
	fired       *index.Match
	written     *writing
	// key is the card's firing rate or effect, if the order is by that.
	key float64
}

// A writing is the best place of a text among what a slot writes.
type writing struct {
	suppressed bool
	whole      bool // the text is all of a token or word, and not just a part of one
	score      float64
}

// rank is numbers to compare in turn; a greater one is better.
func (w *writing) rank() []float64 {
	if w == nil {
		return nil
	}
	return []float64{oneIf(!w.suppressed), oneIf(w.whole), w.score}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// compareMatches puts the slots that the text fires first, and then those that write it.
func compareMatches(a, b hit) int {
	strength := func(h hit) float64 { return cmp.Or(h.fired, &index.Match{}).Strength }
	return cmp.Or(cmp.Compare(strength(b), strength(a)), slices.Compare(b.written.rank(), a.written.rank()))
}

// searches keeps what the model did on the last few texts, so that turning a page runs nothing.
type searches struct {
	fired *lru.Cache[string, *index.Matches]
	signs *lru.Cache[string, lens.Signs]
}

func newSearches() searches {
	const kept = 8 // Only a size under 1 fails.
	fired, _ := lru.New[string, *index.Matches](kept)
	signs, _ := lru.New[string, lens.Signs](kept)
	return searches{fired, signs}
}

func remembered[T any](kept *lru.Cache[string, T], text string, compute func() (T, error)) (T, error) {
	if known, ok := kept.Get(text); ok {
		return known, nil
	}
	computed, err := compute()
	if err == nil {
		kept.Add(text, computed)
	}
	return computed, err
}

func (e *Explorer) searchSlots(ctx context.Context, model *yat.Model, s search) (*found, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	var hits []hit
	for layer := range model.Config().Layers {
		for slot := range model.Slots(layer) {
			if *cmp.Or(s.Layer, &layer) == layer && *cmp.Or(s.Slot, &slot) == slot {
				hits = append(hits, hit{layer: layer, slot: slot})
			}
		}
	}
	hits, err := e.index.matching(ctx, s, hits)
	if err != nil {
		return nil, err
	}
	hits, err = ordered(e.index.index.Load(), hits, s.Order)
	if err != nil {
		return nil, err
	}
	if s.Reverse {
		slices.Reverse(hits)
	}
	page := hits[min(s.Offset, len(hits)):]
	cards, err := cardsOf(ctx, e.index.index.Load(), page[:min(cmp.Or(s.Count, 24), len(page))])
	return &found{len(hits), cards}, err
}

// matching keeps the hits that the search's text fires, or that write it.
func (x *indexer) matching(ctx context.Context, s search, hits []hit) ([]hit, error) {
	if s.Text == "" {
		return hits, nil
	}
	if _, err := x.model.Tokenizer().Encode(s.Text); err != nil {
		return nil, nil // The model lacks one of those characters.
	}
	if s.Within != "fires" {
		if err := x.markWriters(ctx, s.Text, hits); err != nil {
			return nil, err
		}
	}
	if s.Within != "writes" {
		if err := x.markFired(ctx, s.Text, hits); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(hits, func(h hit) bool { return h.fired == nil && h.written == nil }), nil
}

func (x *indexer) markFired(ctx context.Context, text string, hits []hit) error {
	matches, err := remembered(x.searches.fired, text, func() (*index.Matches, error) {
		return index.FiredBy(ctx, x.model, text)
	})
	if err != nil {
		return err
	}
	bySlot := map[[2]int]index.Match{}
	for _, match := range matches.Slots {
		bySlot[[2]int{match.Layer, match.Slot}] = match
	}
	for i, h := range hits {
		if match, ok := bySlot[[2]int{h.layer, h.slot}]; ok {
			hits[i].fired = &match
			hits[i].sign = match.Sign()
		}
	}
	return nil
}

func (x *indexer) markWriters(ctx context.Context, text string, hits []hit) error {
	for i, h := range hits {
		slot := x.writes.of(h.layer, h.slot)
		if writingOf(slot, text) == nil && writingOf(slot.Signed(-slot.Sign), text) == nil {
			continue
		}
		signs, err := remembered(x.searches.signs, text, func() (lens.Signs, error) {
			topic, err := index.AsWord(x.model, text)
			if err != nil {
				return nil, err
			}
			return lens.SignsOn(ctx, x.model, topic)
		})
		if err != nil {
			return err
		}
		sign := signs[h.layer][h.slot]
		written := writingOf(slot.Signed(sign), text)
		if written == nil {
			written = writingOf(slot.Signed(-sign), text)
			written.suppressed = true
		}
		hits[i].sign = sign
		hits[i].written = written
	}
	return nil
}

// writingOf looks for a text, in any case, in what a card shows a slot to write with its sign. It returns nil if the
// text is not there.
func writingOf(slot whitebox.Slot, text string) (best *writing) {
	text = strings.ToLower(text)
	if strings.Trim(text, " ") != "" {
		text = strings.Trim(text, " ")
	}
	for _, written := range legible(slot) {
		token := strings.ToLower(written.Token)
		if !strings.Contains(token, text) {
			continue
		}
		this := &writing{whole: token == text || strings.Trim(token, " ") == text, score: written.Score}
		if slices.Compare(this.rank(), best.rank()) > 0 {
			best = this
		}
	}
	return best
}

// legible is what a card shows as written. Through the Jacobian lens that is the clear words, which take the top
// scores in turn.
func legible(slot whitebox.Slot) lens.Ranking {
	if slot.Lens != lens.Jacobian {
		return slot.Writes
	}
	words := make(lens.Ranking, len(slot.Words))
	for i, word := range slot.Words {
		words[i] = lens.Scored{Token: word, Score: slot.Writes[i].Score}
	}
	return words
}

// ordered sorts hits, which come by number.
func ordered(index *whitebox.Index, hits []hit, order string) ([]hit, error) {
	switch order {
	case "number":
		return hits, nil
	case "", "match":
		slices.SortStableFunc(hits, compareMatches)
		return hits, nil
	}
	var keyed []hit
	for layer, places := range byLayer(hits) {
		cards, err := index.Tallies(layer, slotsAt(hits, places)...)
		if err != nil {
			return nil, err
		}
		for i, card := range cards {
			h := hits[places[i]]
			h.key = card.FiringRate
			if order == "effect" {
				h.key = card.Divergence
			}
			if order == "rate" || card.LossTokens > 0 {
				keyed = append(keyed, h)
			}
		}
	}
	slices.SortFunc(keyed, func(a, b hit) int {
		return cmp.Or(cmp.Compare(b.key, a.key), a.layer-b.layer, a.slot-b.slot)
	})
	return keyed, nil
}

// cardsOf reads whole cards a layer at a time, as each call reads all of the unembedding.
func cardsOf(ctx context.Context, index *whitebox.Index, hits []hit) ([]foundCard, error) {
	cards := make([]foundCard, len(hits))
	for layer, places := range byLayer(hits) {
		read, err := index.CardsAt(ctx, layer, slotsAt(hits, places)...)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		for i, place := range places {
			h := hits[place]
			cards[place] = foundCard{read[i].Signed(h.sign), h.fired, h.written != nil && h.written.suppressed}
		}
	}
	return cards, nil
}

// byLayer returns the places of each layer's hits.
func byLayer(hits []hit) map[int][]int {
	places := map[int][]int{}
	for place, h := range hits {
		places[h.layer] = append(places[h.layer], place)
	}
	return places
}

func slotsAt(hits []hit, places []int) (slots []int) {
	for _, place := range places {
		slots = append(slots, hits[place].slot)
	}
	return slots
}
