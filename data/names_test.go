package data_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/unicode/norm"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	. "github.com/yatbox/yatbox/internal/testenv"
)

// marked is a text with each mention's subject after the token where it ends.
func marked(names *data.Names, tokenizer data.Tokenizer, text string) string {
	ids, pieces, _ := tokenizers.Lookup(tokenizer, text)
	for _, m := range names.In(tokenizer, ids) {
		pieces[m.Position] += fmt.Sprintf("[%d]", m.Subject)
	}
	return strings.Join(pieces, "")
}

func checkMarks(t *testing.T, tokenizer func(text string) data.Tokenizer, of [][]string, wants ...string) {
	t.Helper()
	var names data.Names
	if err := json.Unmarshal(Must(json.Marshal(&data.Names{Of: of})), &names); err != nil {
		t.Fatal(err)
	}
	for _, want := range wants {
		text := want
		for i := range of {
			text = strings.ReplaceAll(text, fmt.Sprintf("[%d]", i), "")
		}
		if got := marked(&names, tokenizer(text), text); got != norm.NFC.String(want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestANameCountsWholeAndAlone(t *testing.T) {
	checkMarks(t, func(text string) data.Tokenizer { return data.CharsOf(text) },
		[][]string{{"Bill Clinton", "Bubba"}, {"York"}, {"Los Angeles"}, {"India"}, {"Alexander"}, {"Alexander the Great"}, {"東京"}, {"Café O'Neil"}, {"Yahoo!"}},
		"Bill Clinton[0]", "Was Bill Clinton[0]'s dog Bubba[0]?", "ask bill clinton[0] now", "WHERE WAS BILL CLINTON[0] BORN?",
		"Picture Bill Clinton[0], and then President Bill Clinton[0]", "the Bill Clinton[0] I knew", "Hello.\nBill Clinton[0]\nWho?",
		"Hillary Clinton, Bill Gates, Bill Clintons, Bill Clinton Jr and Bill Clinton, Jr.",
		"In York[1], not New York, York Minster or York-Antwerp", "New York is", "East Los Angeles, Los Angeles Times, Los Angeles[2].",
		"Indiana, Indian, Air India, India[3]", "Alexander[4] the cat, Alexander the Great[5]", "私は東京[6]にいる",
		"Café O’Neil[7] or Cafe\u0301 O'Neil[7]", "Yahoo![8]? Yahoo", "")
}

func TestOrdinaryWordsAreNoName(t *testing.T) {
	tokenizer := GPT2(t).Tokenizer()
	checkMarks(t, func(string) data.Tokenizer { return tokenizer }, [][]string{{"Turkey"}, {"The Office"}, {"Middlemarch"}, {"Naples"}, {"salt"}, {"Apple"}, {"apple"}},
		"Turkey[0] has no turkey", "at the office we watch The Office[1]", "who wrote middlemarch[2]?", "Naples[3] or Naples[3], not Staples",
		"Salt[4] is salt[4]", "an apple[6] from Apple[5]")
}

func TestMentionsAreThoseOfASearchWordByWord(t *testing.T) {
	rng, words := rand.New(rand.NewPCG(1, 2)), []string{"a", "b", "ab", "ba"}
	some := func(n int) (chosen []string) {
		for range n {
			chosen = append(chosen, words[rng.IntN(len(words))])
		}
		return chosen
	}
	for range 200 {
		names, text := &data.Names{}, some(12)
		for range 4 {
			names.Of = append(names.Of, []string{strings.Join(some(1+rng.IntN(3)), " ")})
		}
		want := slices.Clone(text)
		for at := 0; at < len(text); at++ {
			for end := min(at+3, len(text)); end > at; end-- {
				if i := slices.IndexFunc(names.Of, func(of []string) bool { return of[0] == strings.Join(text[at:end], " ") }); i >= 0 {
					want[end-1], at = want[end-1]+fmt.Sprintf("[%d]", i), end-1
				}
			}
		}
		if got := marked(names, data.CharsOf("ab "), strings.Join(text, " ")); got != strings.Join(want, " ") {
			t.Fatalf("with %q, got %q, want %q", names.Of, got, want)
		}
	}
}
