package index

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
)

// A Context is a stretch of text around a token that fired a slot.
type Context struct {
	Tokens      []string  `json:"tokens"`
	TokenIDs    []int32   `json:"token_ids"`
	Activations []float32 `json:"activations"`
	At          int       `json:"at"`       // the index in Tokens of the strongest
	Position    int       `json:"position"` // of that token in the corpus
}

// Peak is the activation that put the context on its card.
func (c Context) Peak() float32 { return c.Activations[c.At] }

func (c Context) String() string {
	return fmt.Sprintf("%8.3f  %q → %q",
		c.Peak(), strings.Join(c.Tokens[:c.At+1], ""), strings.Join(c.Tokens[c.At+1:], ""))
}

// A Card is what fires a slot, what it writes, and what it is worth.
type Card struct {
	// The slot's Sign is that of its strongest activation, unless the card is from [Card.Signed].
	lens.Slot
	// Label is what it fires on and what it writes, with its Sign; see [lens.Label].
	Label string `json:"label"`
	// Contexts are the strongest of that sign, one to a window. There it writes Writes.
	Contexts []Context `json:"contexts"`
	// OppositeContexts are the strongest of the other sign, where it writes Opposite.
	OppositeContexts []Context `json:"opposite_contexts,omitempty"`
	// Pattern is the least text that fires it with that sign; see [Index.WithPatterns].
	Pattern *Pattern `json:"pattern,omitempty"`
	// Tokens is how many of the corpus's tokens the card is drawn from.
	Tokens int `json:"tokens"`
	// FiringRate is the share of them at which the size is Threshold or more.
	// A Yat slot is never quite off, so Threshold is about a tenth of the maximum.
	FiringRate float64 `json:"firing_rate"`
	Threshold  float64 `json:"threshold"`
	// Histogram counts tokens by size, in bins of BinWidth from 0.
	Histogram []int   `json:"histogram"`
	BinWidth  float64 `json:"bin_width"`
	Effect
}

func (c Card) String() string {
	text := fmt.Sprintf("%s\n%s", c.Label, c.Slot)
	if c.Agreement != 0 {
		text += "\n" + c.Check()
	}
	if c.Pattern != nil {
		text += "\n" + c.Pattern.String()
	}
	contexts := show.Lines(slices.Concat(c.Contexts, c.OppositeContexts))
	return fmt.Sprintf("%s\n%s; without it: %s\n%s\n", text, c.Rate(), c.Effect, contexts)
}

// fewTokens is too little text for a firing rate. The slot has then seldom met what really fires it, so its threshold
// is low and it seems to fire everywhere.
const fewTokens = 2000

// Rate says how often the slot fires, and on how much text.
func (c Card) Rate() string {
	if c.Tokens < fewTokens {
		return fmt.Sprintf("only %d tokens were read, too few to say how often it fires", c.Tokens)
	}
	return fmt.Sprintf("fires on %.2f%% of %d tokens", 100*c.FiringRate, c.Tokens)
}

// Check says how well the reading agrees with the truth, if that was measured.
func (c Card) Check() string {
	if c.Agreement == 0 {
		return ""
	}
	return fmt.Sprintf("what it is read as writing has cosine %.2f with the effect of really adding its value",
		c.Agreement)
}

// Fires returns the words on which two or more of the contexts peak, if those are most of the contexts.
func (c Card) Fires() (words lens.Words) {
	var peaks []string
	for _, context := range c.Contexts {
		peaks = append(peaks, lens.Words{}.With(context.Tokens[context.At])...)
	}
	covered := 0
	for i, peak := range peaks {
		same := func(other string) bool { return strings.EqualFold(peak, other) }
		if slices.ContainsFunc(peaks[:i], same) || slices.ContainsFunc(peaks[i+1:], same) {
			words = words.With(peak)
			covered++
		}
	}
	if 2*covered <= len(c.Contexts) {
		return nil
	}
	return words.First(3)
}

// Labelled returns the card with what its slot writes, turned to the card's sign.
func (c Card) Labelled(slot lens.Slot) Card {
	c.Slot = slot.Signed(c.Sign)
	fires := c.Fires()
	if fires == nil && c.Pattern != nil {
		fires = fires.With(c.Pattern.Text)
	}
	c.Label = lens.Label(fires, c.Words.First(3))
	return c
}

// Signed returns the card led by a sign, such as the one that the slot has on some prompt. A slot that fires with only
// one sign keeps its card.
func (c Card) Signed(sign int) Card {
	if c.Opposite == nil || sign != -c.Sign {
		return c
	}
	c.Slot = c.Slot.Signed(sign)
	c.Pattern = nil
	c.Contexts, c.OppositeContexts = c.OppositeContexts, c.Contexts
	return c.Labelled(c.Slot)
}

// Purity is the share of the card's contexts that peak on its commonest token.
func (c Card) Purity() float64 {
	counts, most := map[int32]int{}, 0
	for _, context := range c.Contexts {
		counts[context.TokenIDs[context.At]]++
		most = max(most, counts[context.TokenIDs[context.At]])
	}
	return float64(most) / float64(max(len(c.Contexts), 1))
}

// Brief returns the card with at most so many contexts of each sign.
func (c Card) Brief(contexts int) Card {
	first := func(all []Context) []Context { return all[:min(max(contexts, 0), len(all))] }
	c.Contexts, c.OppositeContexts = first(c.Contexts), first(c.OppositeContexts)
	return c
}

// A Catalogue is the cards of a layer's slots on one corpus.
type Catalogue struct {
	Layer  int `json:"layer"`
	Tokens int `json:"tokens"`
	// LossTokens is the size of the random sample that the effects were measured on.
	LossTokens int    `json:"loss_tokens"`
	Cards      []Card `json:"slots"`
}

// Ranked returns the cards from the slot that matters most down, by divergence.
func (c *Catalogue) Ranked() []Card {
	return slices.SortedStableFunc(slices.Values(c.Cards), func(a, b Card) int {
		return cmp.Compare(b.Divergence, a.Divergence)
	})
}

func (c *Catalogue) String() string {
	return fmt.Sprintf("%s\nfrom %d tokens; the slots that matter most come first", show.Lines(c.Ranked()), c.Tokens)
}

// CardOptions say what [Contexts] keeps. The zero value is 8 contexts for every slot.
type CardOptions struct {
	Slots      []int `json:"slots,omitempty" name:"slot" placeholder:"U" doc:"Default: all."`
	Top        int   `json:"top,omitempty" default:"8" minimum:"1" doc:"How many contexts to keep for a slot."`
	LossTokens int   `json:"loss_tokens,omitempty" minimum:"1" placeholder:"N" doc:"Remove each slot on this many tokens. Default: 4096; on a large model, all but the 16 that matter most are then estimated."`
}

// Contexts streams a text of any size through the model, in memory that does not
// grow with it, and returns a card for each slot of a layer. The 16 that matter most have their patterns.
func Contexts(ctx context.Context, model *yat.Model, layer int, text io.Reader, o CardOptions) (*Catalogue, error) {
	index, err := New(model, Options{Layers: []int{layer}, Slots: o.Slots, Top: o.Top, LossTokens: o.LossTokens})
	if err != nil {
		return nil, err
	}
	if err := index.Scan(ctx, text, nil); err != nil {
		return nil, err
	}
	effects, err := index.Measure(ctx, layer, o.Slots)
	if err != nil {
		return nil, err
	}
	cards, err := index.CardsAt(ctx, layer, o.Slots...)
	if err == nil {
		cards, err = index.withLeadersPatterns(ctx, cards, effects)
	}
	if err != nil {
		return nil, err
	}
	return &Catalogue{layer, index.Tokens(), effects[0].LossTokens, cards}, nil
}
