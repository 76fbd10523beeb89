package index

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// AnyToken stands in a pattern where any token will do.
const AnyToken int32 = -1

// A Pattern is the least text that still fires a slot, wherever it stands.
type Pattern struct {
	// Text spells the tokens, with an ellipsis for each run of [AnyToken].
	Text     string  `json:"text"`
	TokenIDs []int32 `json:"token_ids"`
	// Level is the activation that counts as firing: half of that in the context which the pattern was cut from.
	Level float64 `json:"level"`
	// Fires is the share of some other Texts in which the slot fires, once the pattern is written over their ends.
	// Control is that share in the same texts as they are.
	Texts   int     `json:"texts"`
	Fires   float64 `json:"fires"`
	Control float64 `json:"control"`
}

func (p *Pattern) String() string {
	return fmt.Sprintf("the pattern %q fires it in %.0f%% of %d other texts, and %.0f%% do without",
		p.Text, 100*p.Fires, p.Texts, 100*p.Control)
}

const (
	// A pattern is sought in so many of a card's contexts, on so many other texts, and then scored on so many more.
	contextsTried, searchTexts, scoringTexts = 3, 3, 16
	// Each of those texts has so many tokens before the longest pattern.
	leadTokens = 3
)

// WithPatterns returns some cards of one layer, each with its pattern if it has one. A pattern must fire its slot in
// half of the texts that it is scored on. It then stands in the card's label, unless a word does.
func (x *Index) WithPatterns(ctx context.Context, cards []Card) ([]Card, error) {
	texts := x.stretches(searchTexts + scoringTexts)
	if texts == nil || len(cards) == 0 {
		return cards, nil
	}
	p := patternSearch{x.model, cards[0].Layer, texts[:searchTexts]}
	found, err := p.shortestEnds(ctx, cards)
	if err == nil {
		err = p.loosen(ctx, found)
	}
	if err != nil {
		return nil, err
	}
	p.texts = texts[searchTexts:]
	trials := slices.Clone(found)
	for _, t := range found {
		t.tokens = nil
		trials = append(trials, t)
	}
	shares, err := p.firingShares(ctx, trials)
	if err != nil {
		return nil, err
	}
	cards = slices.Clone(cards)
	for i, t := range found {
		fires, control := shares[i], shares[len(found)+i]
		if fires >= 0.5 && fires > 2*control {
			card := &cards[t.card]
			card.Pattern = &Pattern{spell(x.model, t.tokens), t.tokens, float64(t.level), scoringTexts, fires, control}
			*card = card.Labelled(card.Slot)
		}
	}
	return cards, nil
}

// stretches returns so many pieces of the sample, spread over it, or nil if it has too few.
func (x *Index) stretches(count int) (spread [][]int32) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	length := min(leadTokens+x.state.Keep.Before+1, x.model.TextWindow())
	var all [][]int32
	for _, window := range x.state.Sample {
		all = slices.AppendSeq(all, slices.Chunk(window[:len(window)/length*length], length))
	}
	for i := 0; i < count && len(all) >= count; i++ {
		spread = append(spread, all[i*len(all)/count])
	}
	return spread
}

// A trial asks whether some tokens take a card's slot to a level, which has the card's sign.
type trial struct {
	card, slot int
	level      float32
	tokens     []int32
}

// A patternSearch tries patterns at the ends of some texts.
type patternSearch struct {
	model *yat.Model
	layer int
	texts [][]int32
}

// firingShares returns, for each trial, the share of the texts in which its slot fires.
func (p patternSearch) firingShares(ctx context.Context, trials []trial) (shares []float64, err error) {
	if len(trials) == 0 {
		return nil, nil
	}
	e := yat.Experiment{Recurring: true}
	var weights []map[int32]float64
	for _, t := range trials {
		for _, text := range p.texts {
			e.Rows = append(e.Rows, yat.Row{Tokens: slices.Concat(p.model.Start(), WrittenOver(text, t.tokens))})
			weights = append(weights, map[int32]float64{int32(t.slot): 1 / float64(t.level)})
		}
	}
	e.Readouts = []yat.Readout{{Site: yat.Slots.At(p.layer), At: nn.LastOf(e.Rows), Reduce: nn.Weighted(weights)}}
	results, err := p.model.Measure(ctx, e)
	if err != nil {
		return nil, err
	}
	for levels := range slices.Chunk(results[0].Values(), len(p.texts)) {
		fired := slices.DeleteFunc(slices.Clone(levels), func(level float32) bool { return level < 1 })
		shares = append(shares, float64(len(fired))/float64(len(levels)))
	}
	return shares, nil
}

// WrittenOver returns a text with a pattern's tokens in place of its last ones. The text must be as long.
func WrittenOver(text, pattern []int32) []int32 {
	text = slices.Clone(text)
	for i, token := range pattern {
		if token != AnyToken {
			text[len(text)-len(pattern)+i] = token
		}
	}
	return text
}

// shortestEnds returns, for each card that has one, the shortest end of a context that fires the slot in every text.
func (p patternSearch) shortestEnds(ctx context.Context, cards []Card) (found []trial, err error) {
	done := make([]bool, len(cards))
	for length, tried := 1, 0; tried < len(p.texts[0]); length, tried = length+(length+1)/2, length {
		var trials []trial
		for i, card := range cards {
			for _, c := range card.Contexts[:min(contextsTried, len(card.Contexts))] {
				whole := c.TokenIDs[max(c.At+1-len(p.texts[0]), 0) : c.At+1]
				if !done[i] && len(whole) > tried {
					trials = append(trials, trial{i, card.Slot.Slot, c.Peak() / 2, whole[max(len(whole)-length, 0):]})
				}
			}
		}
		shares, err := p.firingShares(ctx, trials)
		if err != nil {
			return nil, err
		}
		for i, t := range trials {
			if shares[i] == 1 && !done[t.card] {
				done[t.card] = true
				found = append(found, t)
			}
		}
	}
	return found, nil
}

// loosen frees each token of the patterns in turn, from the left, if the slot still fires in every text without it.
func (p patternSearch) loosen(ctx context.Context, patterns []trial) error {
	for distance := len(p.texts[0]); distance > 0; distance-- {
		var trials []trial
		var owners []int
		for i, t := range patterns {
			if len(t.tokens) >= max(distance, 2) {
				t.tokens = slices.Clone(t.tokens)
				t.tokens[len(t.tokens)-distance] = AnyToken
				trials = append(trials, t)
				owners = append(owners, i)
			}
		}
		shares, err := p.firingShares(ctx, trials)
		if err != nil {
			return err
		}
		for i, t := range trials {
			first := slices.IndexFunc(t.tokens, func(token int32) bool { return token != AnyToken })
			if shares[i] == 1 && first >= 0 {
				patterns[owners[i]].tokens = t.tokens[first:]
			}
		}
	}
	return nil
}

func spell(model *yat.Model, pattern []int32) string {
	const gap = " …"
	var text []byte
	for i, token := range pattern {
		switch {
		case token != AnyToken:
			text = append(text, model.Tokenizer().Decode(token)...)
		case pattern[i-1] != AnyToken:
			text = append(text, gap...)
		}
	}
	return strings.ToValidUTF8(string(text), "\uFFFD")
}

// withLeadersPatterns finds the patterns of the cards that matter most.
func (x *Index) withLeadersPatterns(ctx context.Context, cards []Card, effects []Effect) ([]Card, error) {
	order, _ := leading(vec.Range(len(cards)), effects)
	var chosen []Card
	for _, i := range order[:min(leaders, len(order))] {
		chosen = append(chosen, cards[i])
	}
	chosen, err := x.WithPatterns(ctx, chosen)
	for n, card := range chosen {
		cards[order[n]] = card
	}
	return cards, err
}
