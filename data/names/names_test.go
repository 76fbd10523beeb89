package names_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data/names"
)

var mark = regexp.MustCompile(`\[\d\]`)

// marked is a text with each mention's subject after the token where it ends.
func marked(table *names.Table, tokens []string) string {
	tokens = slices.Clone(tokens)
	for _, mention := range table.In(tokens) {
		tokens[mention.Position] += fmt.Sprintf("[%d]", mention.Subject)
	}
	return strings.Join(tokens, "|")
}

// checkMarks takes texts with a bar between their tokens, and the marks that they should get.
func checkMarks(t *testing.T, table *names.Table, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if got := marked(table, strings.Split(mark.ReplaceAllString(want, ""), "|")); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestANameIsFoundWhateverItsCaseAccentsAndSpaces(t *testing.T) {
	table := &names.Table{Of: [][]string{{"Bill Clinton", "Bubba"}, {"Beyoncé"}, {"O'Neil "}, {"Толстой"}, {"Yahoo!"}}}
	checkMarks(t, table,
		"Is| Bill| Clinton[0]| American|?", "Where| Was| Bill| Clinton[0]| Born|?", "Bub|ba[0]|'s",
		"ask| bill| cl|inton[0]", "BILL| CL|INTON[0]",
		"Bill| | Clinton[0]", "Bill|\u00a0|Clinton[0]", "Bill|\n|Clinton[0]",
		"Hillary| Clinton|,| Bill| Gates|,| Bill| Clintons",
		"Singer| Beyon|cé[1]", "Beyon|ce[1]", "Beyon|ce\u0301[1]", "Beyon|ce[1]|\u0301", "Beyon|c\xc3|\xa9[1]",
		"O|’|Neil[2]", "ТОЛ|СТОЙ[3]", "Yahoo|!?[4]| Yahoo", "")
}

func TestANameStartsAWordAndTheLongestWins(t *testing.T) {
	table := &names.Table{Of: [][]string{{"York"}, {"New York"}, {"India"}, {"Ann"}, {"Ann of Cleves"}, {"कल"}}}
	checkMarks(t, table,
		"In| York[0]|,| not| New| York[1]", "Ann[3]| of| Cle|ves[4]", "Indiana|,| Indian|,| India[2]", "Mari|ann",
		"कुल| कल[5]")
}

func TestOrdinaryWordsAreNoName(t *testing.T) {
	table := &names.Table{Of: [][]string{{"Turkey"}, {"The Office"}, {"Middlemarch"}, {"café"}, {"Apple"}, {"apple"}}}
	checkMarks(t, table,
		"Turkey[0]| has| no| turkey", "the| office| shows| The| Office[1]", " middle|march[2]", "Café[3]| or| cafe[3]",
		"an| apple[5]| from| Apple[4]")
}

func TestAJapaneseNameStartsWhereTheScriptChanges(t *testing.T) {
	table := &names.Table{Of: [][]string{{"北京"}, {"京都"}, {"パリ"}}, Japanese: []int{1, 2}}
	checkMarks(t, table, "東|京|都|は", "私|は|京|都[1]|に", "我|在|北|京[0]|住", "カン|パリ|と|パリ[2]")
	checkMarks(t, table.Subset([]int{1}), "東|京|都|と|京|都[0]")
}

func TestAMentionKnowsWhatPrecedesIt(t *testing.T) {
	table := &names.Table{Of: [][]string{{"York"}}}
	for before, want := range map[string]string{"In New ": "New ", "Alt-": "Alt-", "in ": "", "New\n": "", "No. ": ""} {
		if got := table.In([]string{before, "York"})[0].Qualifier(); got != want {
			t.Errorf("after %q the qualifier is %q, want %q", before, got, want)
		}
	}
	for before, want := range map[string]bool{"Hi <s>Made in ": true, "Made in ": false, "": false} {
		if got := table.In([]string{before, "York"})[0].Inside("<s>Made in York."); got != want {
			t.Errorf("after %q it is inside the passage: %v", before, got)
		}
	}
}

func TestMentionsAreThoseOfASearchWordByWord(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	some := func(n int) (words []string) {
		for range n {
			words = append(words, []string{" a", " b", " ab", " ba"}[rng.IntN(4)])
		}
		return words
	}
	for range 200 {
		table, text := &names.Table{}, some(12)
		for range 4 {
			table.Of = append(table.Of, []string{strings.Join(some(1+rng.IntN(3)), "")})
		}
		want := slices.Clone(text)
		for last := range text {
			for first := 0; first <= last; first++ {
				words := strings.Join(text[first:last+1], "")
				if i := slices.IndexFunc(table.Of, func(of []string) bool { return of[0] == words }); i >= 0 {
					want[last] += fmt.Sprintf("[%d]", i)
					break
				}
			}
		}
		if got := marked(table, text); got != strings.Join(want, "|") {
			t.Fatalf("with %q, got %q, want %q", table.Of, got, want)
		}
	}
}
