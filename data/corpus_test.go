package data_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
)

func TestShakespeareSplit(t *testing.T) {
	corpus := Shakespeare(t)
	if size, windows := corpus.Tokenizer.Size(), len(Must(corpus.ValidationWindows(128))); size != 65 || windows != 871 {
		t.Errorf("%d characters and %d windows, want 65 and 871", size, windows)
	}
}

func TestShortestCorpus(t *testing.T) {
	windows := func(size int) error {
		return Err(Must(data.NewCorpus(strings.Repeat("a", size), data.CharsOf("a"))).ValidationWindows(128))
	}
	Fails(t, windows(1280), "too short", "1281")
	if err := windows(1281); err != nil {
		t.Error(err)
	}
}

func TestBatchesCoverTheTextWithoutRepeats(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		length, seed := rapid.IntRange(1, 20).Draw(t, "length"), rapid.Uint64().Draw(t, "seed")
		corpus := &data.Corpus{Train: make([]int32, rapid.IntRange(length+1, 900).Draw(t, "size"))}
		for i := range corpus.Train {
			corpus.Train[i] = int32(i)
		}
		seen := map[int32]bool{}
		for step := range max(len(corpus.Train)/length-1, 1) {
			window := corpus.Batch(seed, step, 1, length)[0]
			if len(window) != length+1 || !slices.Equal(window, corpus.Batch(seed, step, 1, length)[0]) {
				t.Fatalf("step %d gives %v", step, window)
			}
			for _, token := range window[1:] {
				if seen[token] {
					t.Fatalf("token %d is a target twice in one pass", token)
				}
				seen[token] = true
			}
		}
	})
}
