package refit

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/cache"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/stream"
	"github.com/yatbox/yatbox/whitebox/prototype"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A window is a row of text, without the start token, and where each token stands in the corpus.
type window struct {
	tokens []int32
	places []place
}

type place struct{ file, line int32 }

// A draw is the windows to fit on, and others to measure on.
type draw struct {
	fitted, heldOut []window
	files           []string
	read            int // the corpus's tokens
}

const mostHeldOut = 64 // windows

// sunk is how many of a window's own tokens are left out, as the model's sink.
func sunk(model *yat.Model) int { return model.Sink() - len(model.Start()) }

// perWindow is how many of a window's tokens are fitted on, which is all those past the sink.
func perWindow(model *yat.Model) int { return model.TextWindow() - sunk(model) }

// drawText takes windows at random from a corpus or, if that is nil, has the model write them. A tenth is held out.
func drawText(
	ctx context.Context, model *yat.Model, corpus iter.Seq2[data.Piece, error], o Options, journal cache.Journal,
) (d draw, err error) {
	fitted := (o.Tokens + perWindow(model) - 1) / perWindow(model)
	wanted := fitted + min(fitted/9+1, mostHeldOut)
	rng := rand.New(rand.NewPCG(o.Seed, 0))
	var all []window
	if corpus == nil {
		all, err = sampled(ctx, model, wanted, o.Seed, journal)
	} else {
		all, err = d.reservoir(ctx, model, corpus, wanted, rng)
	}
	if err != nil {
		return d, err
	}
	rng.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	held := min(len(all)/10+1, wanted-fitted, len(all))
	d.heldOut, d.fitted = all[:held], all[held:]
	return d, d.check(model, o.Slots)
}

// reservoir reads a corpus of any size once, and keeps so many of its windows, each with the same chance.
func (d *draw) reservoir(
	ctx context.Context, model *yat.Model, corpus iter.Seq2[data.Piece, error], wanted int, rng *rand.Rand,
) (kept []window, _ error) {
	tokenizer := model.Tokenizer()
	length := model.TextWindow()
	report := progress.Of(ctx, "reading tokens")
	breaks := make([]int32, tokenizer.Size())
	for id := range breaks {
		breaks[id] = int32(strings.Count(tokenizer.Decode(int32(id)), "\n"))
	}
	var w window
	for piece, err := range corpus {
		if err != nil {
			return nil, err
		}
		tokens, err := tokenizers.Continuation(tokenizer, piece.Text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", piece.File, err)
		}
		if len(d.files) == 0 || d.files[len(d.files)-1] != piece.File {
			d.files = append(d.files, piece.File)
		}
		at := place{int32(len(d.files) - 1), int32(piece.Line)}
		for _, token := range tokens {
			w.tokens = append(w.tokens, token)
			w.places = append(w.places, at)
			if !piece.Record {
				at.line += breaks[token]
			}
			d.read++
			if len(w.tokens) < length {
				continue
			}
			if len(kept) < wanted {
				kept = append(kept, w)
			} else if i := rng.IntN(d.read / length); i < wanted {
				kept[i] = w
			}
			w = window{}
		}
		report(d.read, 0)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	return kept, nil
}

// sampled returns windows that the model writes itself. The journal keeps them for a run that is resumed.
func sampled(
	ctx context.Context, model *yat.Model, wanted int, seed uint64, journal cache.Journal,
) (all []window, _ error) {
	const atOnce = 32 // bounds the key-value cache
	length := model.TextWindow()
	report := progress.Of(ctx, "sampling text")
	reportPart := func(done, _ int) { report(len(all)*length+done, wanted*length) }
	for part := 0; len(all) < wanted; part++ {
		ids, err := journal.Part(part, func() (*yat.Tensor, error) {
			count := min(atOnce, wanted-len(all))
			rows, err := stream.Sample(ctx, model, count, length, seed<<20+uint64(part), reportPart)
			if err != nil {
				return nil, err
			}
			// Token ids are small enough to be exact in float32.
			return nn.NewTensor(converted[float32](slices.Concat(rows...)), len(rows), length), nil
		})
		if err != nil {
			return nil, err
		}
		for _, row := range ids.AllRows() {
			all = append(all, window{tokens: converted[int32](row)})
		}
	}
	return all, nil
}

func converted[To, From int32 | float32](from []From) []To {
	to := make([]To, len(from))
	for i, id := range from {
		to[i] = To(id)
	}
	return to
}

// check refuses a text that can't give each slot a key of its own.
func (d draw) check(model *yat.Model, slots int) error {
	tokens := len(d.fitted) * perWindow(model)
	if tokens < slots {
		return fmt.Errorf("the corpus gives %d tokens to fit on, which is fewer than the %d slots; "+
			"use more text, or fewer --slots", tokens, slots)
	}
	const longest, mostRepeats = 8, 20
	needed := max(slots, min(tokens, defaultTokens)/mostRepeats)
	seen := map[[longest]int32]bool{}
	for _, w := range d.fitted {
		for end := min(longest, len(w.tokens)); end <= len(w.tokens); end++ {
			var phrase [longest]int32
			copy(phrase[:], w.tokens[max(end-longest, 0):end])
			seen[phrase] = true
			if len(seen) >= needed {
				return nil
			}
		}
	}
	return fmt.Errorf("the text repeats itself: its %d tokens hold only %d different phrases, and %d are needed; "+
		"use more varied text, or fewer --slots", tokens, len(seen), needed)
}

// passages cites, for each slot, the fitted token that is nearest to its key.
func (d draw) passages(model *yat.Model, nearest []Nearest) []prototype.Prototype {
	all := make([]prototype.Prototype, len(nearest))
	for slot, n := range nearest {
		all[slot].Distance = 2 - 2*float64(n.Cosine)
		if n.Cosine <= 0 {
			continue
		}
		w := d.fitted[n.Token/perWindow(model)]
		position := n.Token%perWindow(model) + sunk(model)
		excerpt := prototype.ExcerptOf(model.Tokenizer(), w.tokens, position)
		all[slot].Text = excerpt
		if w.places != nil {
			excerpt.File = d.files[w.places[position].file]
			excerpt.Line = int(w.places[position].line)
		}
	}
	return all
}

func tokensOf(windows []window) (all [][]int32) {
	for _, w := range windows {
		all = append(all, w.tokens)
	}
	return all
}
