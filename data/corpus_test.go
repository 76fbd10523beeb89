package data_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/unicode/norm"
	"pgregory.net/rapid"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
)

func TestShakespeareSplit(t *testing.T) {
	corpus := Shakespeare(t)
	size, windows := corpus.Tokenizer.Size(), len(Must(corpus.ValidationWindows(128)))
	if size != 65 || windows != 871 {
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

func TestALicenceIsNotAllThatIsHeldOut(t *testing.T) {
	text := strings.Repeat(data.Soliloquy, 250) + strings.Repeat("PROVIDED 'AS-IS' 1.E.8 #\n", 760)
	corpus := Must(data.NewCorpus(text, data.CharsOf(text)))
	heldOut := corpus.Tokenizer.Decode(corpus.Validation...)
	Near(t, "the share held out", float64(len(heldOut))/float64(len(text)), 0.1, 0.005)
	Near(t, "the licence's share of it", 25*float64(strings.Count(heldOut, "#"))/float64(len(heldOut)),
		25*760/float64(len(text)), 0.05)
	for line := range strings.Lines(heldOut) {
		if !strings.Contains("\n"+text, "\n"+line) {
			t.Errorf("a cut made the line %q", line)
		}
	}
}

func TestASplitLosesNothingWhateverTheFormOfAccents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "é", "\n", "한", "🙂", " "}), 1, 90).Draw(t,
			"unit"), "")
		text := strings.Repeat(unit, rapid.IntRange(1, 200).Draw(t, "times"))
		chars := data.CharsOf(text)
		composed, decomposed := Must(data.NewCorpus(text, chars)), Must(data.NewCorpus(norm.NFD.String(text), chars))
		if !slices.Equal(composed.Validation, decomposed.Validation) {
			t.Fatal("the two forms are split differently")
		}
		parts, whole := slices.Concat(composed.Train, composed.Validation), Must(chars.Encode(text))
		if !slices.Equal(slices.Sorted(slices.Values(parts)), slices.Sorted(slices.Values(whole))) {
			t.Fatal("the parts are not the text")
		}
	})
}

func TestAnUnknownCharacterIsPlacedInTheWholeText(t *testing.T) {
	Fails(t, Err(data.NewCorpus(strings.Repeat("a", 9000)+"é", data.CharsOf("a"))), "position 9000")
}

func TestBitsPerByte(t *testing.T) {
	corpus := Must(data.NewCorpus(strings.Repeat("é", 5000), data.CharsOf("é")))
	Near(t, "three bits for each two-byte token", corpus.BitsPerByte(3*math.Ln2, 32), 1.5, 1e-12)
}
