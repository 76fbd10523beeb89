package subject

import (
	"testing"
)

func TestALeadInStopsBeforeAnyAnswer(t *testing.T) {
	for _, c := range [][3]string{
		{"What is the capital of {}?", " is Oslo.\n", "The capital of {} is"},
		{"Where was {} born?", " was born in Little Rock.\n\nWho", "{} was born in"},
		{"What does {} play?", " plays the cello.", "{} plays the"},
		{"Where is {}?", "", "{}"},
	} {
		if got := topicOf(c[0]) + upToAnswer(c[1], "Oslo"); got != c[2] {
			t.Errorf("%q gives %q, want %q", c[:2], got, c[2])
		}
	}
}
