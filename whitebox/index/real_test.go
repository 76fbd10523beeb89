package index

import (
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/ordinary"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

func smol(t *testing.T) *yat.Model { return Real(t, "HuggingFaceTB/SmolLM2-135M") }

// firingOn counts the matches that fire at the ends of most of some sentences. A slot fires if it has its sign there,
// and is larger than on 99 in 100 tokens of a text that the search never saw.
func firingOn(t *testing.T, matches []Match, sentences ...string) (count int) {
	model := smol(t)
	sites := yat.Sites(vec.Range(model.Config().Layers), yat.Slots)
	other := Must(model.Tokenizer().Encode(data.Soliloquy))[:model.TextWindow()]
	usual := Must(yat.RunText(t.Context(), model, [][]int32{other}, sites))
	pass := yat.Pass{Record: sites}
	for _, sentence := range sentences {
		pass.Rows = append(pass.Rows, yat.Row{Tokens: Must(model.Encode(sentence))})
	}
	recording := Must(model.Run(t.Context(), pass))
	for _, m := range matches {
		sizes := usual[sites[m.Layer]][0].Column(m.Slot)
		for i := range sizes {
			sizes[i] = vec.Abs(sizes[i])
		}
		slices.Sort(sizes)
		fired := slices.DeleteFunc(recording.Last(sites[m.Layer]).Column(m.Slot), func(activation float32) bool {
			return activation*float32(m.Sign()) <= sizes[99*len(sizes)/100]
		})
		if 2*len(fired) > len(sentences) {
			count++
		}
	}
	return count
}

func TestRealSlotsThatASearchFindsFireInNewSentences(t *testing.T) {
	sentences := func(word string) (all []string) {
		for _, opening := range []string{
			"After the accident she was examined by a", "If the pain lasts, call your", "The village had only one",
			"My uncle trained for years to become a", "According to the",
		} {
			all = append(all, opening+" "+word)
		}
		return all
	}
	for _, word := range []string{"doctor", "nurse"} {
		matches := Must(FiredBy(t.Context(), smol(t), word+" ")).Slots
		firing := firingOn(t, matches[:10], sentences(word)...)
		control := firingOn(t, matches[:10], sentences("bicycle")...)
		t.Logf("%s has %d matches; %d of the top ten fire in new sentences, and %d on another word",
			word, len(matches), firing, control)
		if firing < 9 || control > 1 {
			t.Errorf("the top ten are %v", matches[:10])
		}
		if word != "doctor" {
			continue
		}
		for _, wanted := range [][2]int{{24, 161}, {12, 1151}} {
			if !slices.ContainsFunc(matches, func(m Match) bool { return [2]int{m.Layer, m.Slot} == wanted }) {
				t.Errorf("slot %v is not found", wanted)
			}
		}
	}
}

// A card's first half says that a slot fires on a word. Activations that belong to other tokens must give none.
func TestRealCardsOfShuffledTextNameNoWord(t *testing.T) {
	model := smol(t)
	text := string(Must(os.ReadFile(Reference(t, "tinyshakespeare.txt")))[:3000]) + ordinary.Passage + data.Soliloquy
	tokens := Must(model.Tokenizer().Encode(text))
	windows := slices.Collect(slices.Chunk(tokens, model.TextWindow()))
	site := yat.Slots.At(2)
	fired := Must(yat.RunText(t.Context(), model, windows, []yat.Site{site}))[site]
	rng := rand.New(rand.NewPCG(0, 0))
	named := map[bool]int{}
	for slot := range model.Slots(site.Layer) {
		for _, shuffled := range []bool{false, true} {
			var slotTally tally
			for i, window := range windows {
				activations := fired[i].Column(slot)
				if shuffled {
					rng.Shuffle(len(activations), func(a, b int) {
						activations[a], activations[b] = activations[b], activations[a]
					})
				}
				slotTally.add(window, activations, 0, true, keeping{Top: 8})
			}
			if slotTally.card(model, Card{}.Slot, len(tokens)).Fires() != nil {
				named[shuffled]++
			}
		}
	}
	t.Logf("of %d slots, %d name a word, and %d do when shuffled", model.Slots(site.Layer), named[false], named[true])
	if named[true] > model.Slots(site.Layer)/64 || named[false] < 10*named[true] || named[false] < 100 {
		t.Fail()
	}
}

func TestARealCardSpellsWholeCharactersAndSaysHowLittleWasRead(t *testing.T) {
	const text = "東京は日本の首都です。Москва — столица России. 서울은 한국의 수도입니다."
	x := Must(New(smol(t), Options{Layers: []int{3}, Slots: vec.Range(64)}))
	Must(0, x.Scan(t.Context(), strings.NewReader(text), nil))
	for _, card := range Must(x.Tallies(3)) {
		for _, c := range slices.Concat(card.Contexts, card.OppositeContexts) {
			whole := !slices.ContainsFunc(c.Tokens, func(token string) bool {
				return strings.ToValidUTF8(token, "") != token
			})
			if !whole || c.Tokens[c.At] == "" || !strings.Contains(text, strings.Join(c.Tokens, "")) {
				t.Fatalf("a context is spelt %q, with its peak at %d", c.Tokens, c.At)
			}
		}
		if shown := card.String(); strings.Contains(shown, "%") || !strings.Contains(shown, "tokens were read") {
			t.Fatalf("after %d tokens a card says\n%s", x.Tokens(), shown)
		}
	}
}
