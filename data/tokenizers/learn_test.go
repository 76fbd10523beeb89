package tokenizers_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	. "github.com/yatbox/yatbox/internal/testenv"
)

// learnPlainly counts every pair afresh for each merge, until no pair occurs twice.
func learnPlainly(words [][]int32) (merged [][]int32, size int) {
	for size = 256; ; size++ {
		counts, best := map[[2]int32]int{}, [2]int32{-1, -1}
		for _, word := range words {
			for i := 1; i < len(word); i++ {
				counts[[2]int32(word[i-1:])]++
			}
		}
		for pair, count := range counts {
			if count > counts[best] || count == counts[best] && slices.Compare(pair[:], best[:]) < 0 {
				best = pair
			}
		}
		if counts[best] < 2 {
			return words, size
		}
		for w := range words {
			for i := 1; i < len(words[w]); i++ {
				if [2]int32(words[w][i-1:]) == best {
					words[w] = slices.Replace(words[w], i-1, i+1, int32(size))
				}
			}
		}
	}
}

func TestLearnBPEMatchesTheDefinition(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		spelt := rapid.SliceOfN(rapid.StringMatching(` [abc]{1,12}`), 1, 30).Draw(r, "words")
		var words [][]int32
		for _, word := range spelt {
			words = append(words, []int32(word))
		}
		merged, size := learnPlainly(words)
		text := strings.Join(spelt, "")
		got := Must(Must(tokenizers.LearnBPE(t.Context(), text, size)).Encode(text))
		if !slices.Equal(got, slices.Concat(merged...)) {
			r.Fatalf("%q is %d, want %d", text, got, merged)
		}
		Fails(t, Err(tokenizers.LearnBPE(t.Context(), text, size+1)), fmt.Sprintf("only %d tokens", size))
	})
}

func TestLearnedBPEIsSavedAndRoundTrips(t *testing.T) {
	learned, dir := Must(tokenizers.LearnBPE(t.Context(), data.Soliloquy, 280)), t.TempDir()
	Must(0, learned.Save(filepath.Join(dir, "tokenizer.json")))
	loaded := Must(tokenizers.Load(dir))
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text") + data.Soliloquy
		ids := Must(learned.Encode(text))
		if learned.Decode(ids...) != text || !slices.Equal(ids, Must(loaded.Encode(text))) {
			t.Fatalf("%q comes back as %q", text, loaded.Decode(ids...))
		}
	})
}

func TestLearnBPERefusesAndStops(t *testing.T) {
	Fails(t, Err(tokenizers.LearnBPE(t.Context(), data.Soliloquy, 100)), "256")
	Fails(t, Err(tokenizers.LearnBPE(t.Context(), "\xff", 256)), "UTF-8")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Err(tokenizers.LearnBPE(ctx, data.Soliloquy, 280)); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled call returns %v", err)
	}
}
