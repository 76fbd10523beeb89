package names_test

import (
	"testing"

	"github.com/yatbox/yatbox/data/names"
	. "github.com/yatbox/yatbox/internal/testenv"
)

func TestFindSubject(t *testing.T) {
	for _, c := range []struct {
		prompt, subject string
		occurrence      int
		want            string
	}{
		{"Indiana is far from India, whose", "India", 0, "Indiana is far from [India], whose"},
		{"Ann's friend Ann", "Ann", 1, "[Ann]'s friend Ann"},
		{"Ann's friend Ann", "Ann", 2, "Ann's friend [Ann]"},
		{"Apollo 11 and Apollo 1", "Apollo 1", 0, "Apollo 11 and [Apollo 1]"},
		{"in C++17", "C++", 0, "in [C++]17"},
		{"中国的首都是", "中国", 0, "[中国]的首都是"},
		{"a caf\u00e9 here", "cafe\u0301", 0, "a [caf\u00e9] here"},
		{"cafe\u0301 or cafe", "cafe", 0, "cafe\u0301 or [cafe]"},
	} {
		from, to, err := names.FindSubject(c.prompt, c.subject, c.occurrence)
		if got := c.prompt[:from] + "[" + c.prompt[from:to] + "]" + c.prompt[to:]; err != nil || got != c.want {
			t.Errorf("%q, %v; want %q", got, err, c.want)
		}
	}
	failure := func(prompt, subject string, occurrence int) error {
		_, _, err := names.FindSubject(prompt, subject, occurrence)
		return err
	}
	Fails(t, failure("Indiana is", "India", 0), "whole word")
	Fails(t, failure("Indiana is", "Peru", 0), "not in the prompt")
	Fails(t, failure("Ann and Ann", "Ann", 0), "2 times", "occurrence")
	Fails(t, failure("Ann and Ann", "Ann", 3), "from 1 to 2")
	Fails(t, failure("Ann and Ann", " ", 0), "empty")
}
