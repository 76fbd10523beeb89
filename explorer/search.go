package explorer

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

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
	Total int             `json:"total"`
	Cards []whitebox.Card `json:"slots"`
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
	return cmp.Or(atMost(maxListed, s.Count, "cards"), atMost(maxListed, len([]rune(s.Text)), "characters to search for"))
}

// A rank is numbers to compare in turn. For a match they are: how far the text stands out as a word in the
// slot's contexts, as shares of the strongest; 1 if a written token is the text itself; the activations
// on it anywhere; and the written token's score.
type rank [4]float64

// A hit is a slot that matches.
type hit struct {
	layer, slot int
	rank        rank
}

func (e *Explorer) searchSlots(ctx context.Context, model *yat.Model, s search) (*found, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	s.Text = strings.ToLower(s.Text)
	var hits []hit
	for layer := range model.Config().Layers {
		more, err := s.inLayer(e.index, layer)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		hits = append(hits, more...)
	}
	slices.SortStableFunc(hits, func(a, b hit) int { return slices.Compare(b.rank[:], a.rank[:]) })
	if s.Reverse {
		slices.Reverse(hits)
	}
	page := hits[min(s.Offset, len(hits)):]
	cards, err := cardsOf(ctx, e.index.index.Load(), page[:min(cmp.Or(s.Count, 24), len(page))])
	return &found{len(hits), cards}, err
}

func (s search) inLayer(x *indexer, layer int) (hits []hit, err error) {
	if s.Layer != nil && *s.Layer != layer {
		return nil, nil
	}
	index, fired := x.index.Load(), make([]rank, x.model.Slots(layer))
	if s.Text != "" && s.Within != "writes" {
		firesOn, strongest := matcher(x.lowerCase(), s.Text), make([]float64, len(fired))
		for slot, excerpt := range index.Excerpts(layer) {
			strongest[slot] = cmp.Or(strongest[slot], math.Abs(float64(excerpt.Peak()))) // The strongest comes first.
			anywhere, asWord := firesOn(excerpt)
			fired[slot][0] += asWord / strongest[slot]
			fired[slot][2] += anywhere / strongest[slot]
		}
	}
	var slots []int
	for slot := range fired {
		if rank, ok := s.match(x.writes.of(layer, slot), fired[slot]); ok && (s.Slot == nil || *s.Slot == slot) {
			hits, slots = append(hits, hit{layer, slot, rank}), append(slots, slot)
		}
	}
	if len(hits) == 0 || s.Order == "" || s.Order == "match" {
		return hits, nil
	}
	cards, err := index.Tallies(layer, slots...)
	hits = hits[:0]
	for _, card := range cards {
		switch next := (hit{layer: layer, slot: card.Slot.Slot}); {
		case s.Order == "number":
			hits = append(hits, next)
		case s.Order == "rate":
			next.rank[0] = card.FiringRate
			hits = append(hits, next)
		case card.LossTokens > 0:
			next.rank[0] = card.Divergence
			hits = append(hits, next)
		}
	}
	return hits, err
}

// cardsOf reads whole cards a layer at a time, as each call reads all of the unembedding.
func cardsOf(ctx context.Context, index *whitebox.Index, hits []hit) ([]whitebox.Card, error) {
	cards, slots, places := make([]whitebox.Card, len(hits)), map[int][]int{}, map[int][]int{}
	for place, hit := range hits {
		slots[hit.layer], places[hit.layer] = append(slots[hit.layer], hit.slot), append(places[hit.layer], place)
	}
	for layer := range slots {
		read, err := index.CardsAt(ctx, layer, slots[layer]...)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		for i, place := range places[layer] {
			cards[place] = read[i]
		}
	}
	return cards, nil
}

// match adds what a slot writes to the rank of what it fired on.
func (s search) match(slot whitebox.Slot, fired rank) (best rank, matches bool) {
	best, matches = fired, fired != rank{} || s.Text == ""
	if s.Text == "" || s.Within == "fires" {
		return best, matches
	}
	text := s.Text
	if slot.Lens == lens.Jacobian && strings.TrimSpace(text) != "" { // Words have lost their leading space.
		text = strings.TrimPrefix(text, " ")
	}
	for _, written := range slices.Concat(legible(slot), legible(slot.Signed(-slot.Sign))) {
		lower := strings.ToLower(written.Token)
		if !strings.Contains(lower, text) {
			continue
		}
		this := rank{fired[0], 0, fired[2], max(written.Score, 0)}
		if strings.Trim(lower, " ") == strings.Trim(s.Text, " ") {
			this[1] = 1
		}
		if matches = true; slices.Compare(this[:], best[:]) > 0 {
			best = this
		}
	}
	return best, matches
}

// legible is what a card shows as written. Through the Jacobian lens, that is the clear words, with the top scores in turn.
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

// matcher returns the size of a slot's activation on text, where that reaches half of a context's peak, and
// how far it stands out from the other tokens if the text is a word there. A slot that is always on scores
// nothing for that. The text and the vocabulary are in lower case. It runs on a million contexts.
func matcher(vocabulary []string, text string) func(index.Context) (anywhere, asWord float64) {
	const contrast = 3 // times the other tokens' mean
	var whole []byte
	wanted := []byte(text)
	letter := func(at int) bool { return at >= 0 && at < len(whole) && 'a' <= whole[at] && whole[at] <= 'z' }
	withinWord := func(at int) bool { return letter(at-1) && letter(at) }
	return func(c index.Context) (anywhere, asWord float64) {
		whole = whole[:0]
		for _, id := range c.TokenIDs {
			whole = append(whole, vocabulary[id]...)
		}
		if !bytes.Contains(whole, wanted) {
			return 0, 0
		}
		from, others, background := 0, 0.0, 0.0
		for i, id := range c.TokenIDs {
			to, size, spells := from+len(vocabulary[id]), math.Abs(float64(c.Activations[i])), false
			for at := max(from-len(text)+1, 0); at < to; at++ {
				if !bytes.HasPrefix(whole[at:], wanted) {
					continue
				}
				if spells = true; c.Activations[i]/c.Peak() >= 0.5 {
					if anywhere = max(anywhere, size); !withinWord(at) && !withinWord(at+len(text)) {
						asWord = max(asWord, size)
					}
				}
			}
			if from = to; !spells {
				others, background = others+1, background+size
			}
		}
		return anywhere, max(asWord-contrast*background/max(others, 1), 0)
	}
}

// lowerCase spells every token for searching. Part of a character stays as it is, to join with the rest.
func lowerCase(model *yat.Model) []string {
	vocabulary := make([]string, model.Vocabulary())
	for id := range vocabulary {
		if vocabulary[id] = model.Tokenizer().Decode(int32(id)); utf8.ValidString(vocabulary[id]) {
			vocabulary[id] = strings.ToLower(vocabulary[id])
		}
	}
	return vocabulary
}
