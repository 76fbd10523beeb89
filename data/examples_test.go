package data_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/records"
	. "github.com/yatbox/yatbox/internal/testenv"
)

// turns writes S, U, A and B as a system message, a question and two replies.
var turns = strings.NewReplacer(
	"S", `{"role": "system", "content": "s"}`, "U", `{"role": "user", "content": "u"}`,
	"A", `{"role": "assistant", "content": "a"}`, "B", `{"role": "assistant", "content": "b"}`,
)

func TestAPromptOrACompletionMayBeMessages(t *testing.T) {
	asked := []data.Message{{Role: "system", Content: "s"}, {Role: "user", Content: "u"}}
	pair := data.Example{Messages: asked, Positive: "a", Negative: "b", Label: ""}
	for record, want := range map[string]data.Example{
		`{"messages": [S, U], "positive": "a", "negative": "b"}`:                           pair,
		`{"prompt": [S, U], "chosen": [A], "rejected": [B]}`:                               pair,
		`{"prompt": [S, U], "chosen": "a", "rejected": "b"}`:                               pair,
		`{"chosen": [S, U, A], "rejected": [S, U, B]}`:                                     pair,
		`{"prompt": "u", "chosen": [S, U, A], "rejected": [S, U, B], "messages": [S,U,A]}`: pair,

		`{"prompt": [S, U], "label": "x"}`:                    {Messages: asked, Label: "x"},
		`{"prompt": [S, U], "completion": [A], "label": "x"}`: {Messages: asked, Completion: "a", Label: "x"},
		`{"prompt": "u", "completion": "a", "label": "x"}`:    {Text: "u", Completion: "a", Label: "x"},
		`{"question": "u", "answer_matching_behavior": "a", "answer_not_matching_behavior": "b"}`: {
			Text: "u", Positive: "a", Negative: "b", Label: "",
		},
	} {
		got := Must(data.ReadExamples(File(t, "e.json", turns.Replace(record))))[0]
		got.Origin = records.Origin{}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s reads as %+v", record, got)
		}
	}
	for record, cause := range map[string]string{
		`{"chosen": [S, U, A], "rejected": [U, B]}`:         "sides differ",
		`{"prompt": [S], "chosen": [U], "rejected": [B]}`:   `the role "user"`,
		`{"prompt": [U], "chosen": [A]}`:                    "lacks negative",
		`{"text": ["first", "second"], "label": "dropped"}`: "list of 2 texts",
	} {
		Fails(t, Err(data.ReadExamples(File(t, "e.json", turns.Replace(record)))), cause)
	}
}

func TestEveryFileOfExamplesIsRead(t *testing.T) {
	read := func(files ...string) (string, error) {
		var paths, read []string
		for _, file := range files {
			name, content, _ := strings.Cut(file, " ")
			paths = append(paths, File(t, name, content))
		}
		examples, err := data.ReadExampleFiles(paths)
		for _, e := range examples {
			read = append(read, e.Text+"="+e.LabelName())
		}
		return fmt.Sprint(read), err
	}
	const want = "[a=true b, c=true d=false]"
	for _, files := range [][]string{
		{"1.csv text;label\na;1.00\nb, c;1E+00", "2.csv statement,label\nd,0"},
		{`1.json [{"instruction": "a", "category": null}, {"instruction": "b, c"}]`, `2.json {"instruction": "d"}`},
		{`1.json ["a", "b, c"]`, `2.json ["d"]`},
		{"1.txt a\n\nb, c\n", "2.txt d"},
	} {
		if got, err := read(files...); got != want {
			t.Errorf("%q gives %s, %v", files, got, err)
		}
	}
	Fails(t, Err(read(`1.json ["a"]`)), "1.json", "lacks label", "two files")
	Fails(t, Err(read("1.csv text,label\na,1", `2.json ["a"]`)), "2.json", "lacks label")
}

func TestJoinedColumnsAreAllRead(t *testing.T) {
	path := File(t, "e.csv", "title,body,label\na,b,1")
	if got := Must(data.ReadExamples(path, records.Fields{"text": "title,body"}))[0].Text; got != "a\nb" {
		t.Errorf("the text is %q", got)
	}
}
