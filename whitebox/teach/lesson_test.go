package teach_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

func TestUnusableLessonsAreLeftOutAndNamed(t *testing.T) {
	file := File(t, "lessons", "Cue;Line;Name\nA:;one\nB:;two\nA:;six\nC:;é\nD:\nE:;x;twin\nF:;x;twin\nB:;two\n")
	lessons := Must(teach.LoadLessons(file, data.Fields{"context": "cue", "continuation": "line"}))
	r := Must(whitebox.RememberAll(t.Context(), Must(yat.Shakespeare()), lessons))
	var lines []int
	for _, skip := range r.Skipped {
		lines = append(lines, skip.Line)
	}
	if got := Must(r.Model.Generate(t.Context(), "B:", yat.Sampling{Tokens: 3})); got != "two" || r.Total != 1 ||
		fmt.Sprint(lines) != "[2 4 5 6 7 8]" || strings.Count(r.String(), "left out") != 6 {
		t.Errorf("it says %q, after\n%s", got, r)
	}
}
