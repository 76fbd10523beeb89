package teach_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data/records"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

func TestUnusableLessonsAreLeftOutAndNamed(t *testing.T) {
	file := File(t, "lessons", "Cue;Line;Name\nA:;one\nB:;two\nA:;six\nC:;é\nD:\nE:;x;twin\nF:;x;twin\nB:;two\n")
	lessons := Must(teach.LoadLessons(file, records.Fields{"context": "cue", "continuation": "line"}))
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

func TestLessonsThatPartMidwayAreLeftOutAndNamed(t *testing.T) {
	model := Must(whitebox.Remember(Must(yat.Shakespeare()), "D:", "old")).Model
	file := File(t, "lessons.csv",
		"context,continuation\nA:,one\nB:,two\nA:o,ff\nB:t,wo more\nD:o,wl\nE:,"+strings.Repeat("a", 129)+"b\n")
	r := Must(whitebox.RememberAll(t.Context(), model, Must(teach.LoadLessons(file))))
	causes := map[int]string{2: "in line 4", 4: "in line 2", 6: "in the memory old", 7: "the same 128 tokens twice"}
	for _, skip := range r.Skipped {
		if cause := causes[skip.Line]; cause == "" || !strings.Contains(skip.Reason, cause) {
			t.Errorf("line %d is left out as %s", skip.Line, skip.Reason)
		}
	}
	if len(r.Skipped) != len(causes) || r.Total != 3 || greedy(r.Model, "B:", 8) != "two more" ||
		greedy(r.Model, "D:", 3) != "old" {
		t.Error(r)
	}
}
