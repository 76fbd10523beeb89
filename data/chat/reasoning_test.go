package chat

import (
	"strings"
	"testing"
)

func TestAReplySplitsAlikeHoweverItArrives(t *testing.T) {
	for _, c := range []struct{ turn, reply, reasoning, answer string }{
		{"", "\n<think>\na < b \n</think>\n\nYes. ", "a < b", "Yes. "},
		{"", " No <think> here", "", " No <think> here"},
		{"", "<thin", "", "<thin"},
		{"", "<think></think>a</think>", "", "a</think>"},
		{"", "<think>cut </thi", "cut </thi", ""},
		{"<think>\n", "\nso</think>é", "so", "é"},
		{"<think>and", " so\n</think> b", " so", "b"},
		{"<think>\n\n</think>\n", " b", "", " b"},
	} {
		for _, pieces := range [][]string{{c.reply}, strings.Split(c.reply, "")} {
			splitter := NewSplitter(c.turn)
			var reasoning, answer string
			for _, piece := range pieces {
				moreReasoning, moreAnswer := splitter.Add(piece)
				reasoning += moreReasoning
				answer += moreAnswer
			}
			lastReasoning, lastAnswer := splitter.End()
			if reasoning+lastReasoning != c.reasoning || answer+lastAnswer != c.answer {
				t.Errorf("%q after %q gives %q and %q", pieces, c.turn, reasoning+lastReasoning, answer+lastAnswer)
			}
		}
	}
}

func TestATemplateReadsItsVariables(t *testing.T) {
	const switched = "{% if enable_thinking is defined and not enable_thinking %}off{% else %}on{% endif %}"
	off := Variables{Thinking: false}
	for _, c := range []struct {
		source    string
		variables Variables
		want      string // the text, or a part of the error
	}{
		{switched, nil, "on"},
		{switched, off, "off"},
		{"<think>\n", nil, "<think>"},
		{"<think>\n\n", off, "<think>\n\n</think>\n\n"},
		{"{{ n + 1 }} {{ x * 2 }}", Variables{"n": 2, "x": 0.25}, "3 0.5"},
		{"{{ l[0].a }}", Variables{"l": []any{Variables{"a": "b"}}}, "b"},
		{"{{ strftime_now('%d %B %Y') }}", Variables{Date: "2025-07-08"}, "08 July 2025"},
		{"a", Variables{Date: "July"}, "such as 2025-07-08"},
		{"a", Variables{Thinking: []any{}}, "true or false"},
		{"a", Variables{"messages": 1}, "can't be set"},
	} {
		got, err := (&Template{Source: c.source}).With(c.variables).Prompt([]Message{{Role: "user", Content: "Hi"}})
		if err == nil && got.Text != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q with %v gives %q and %v; want %q", c.source, c.variables, got.Text, err, c.want)
		}
	}
}
