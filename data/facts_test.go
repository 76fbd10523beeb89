package data_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/records"
	. "github.com/yatbox/yatbox/internal/testenv"
)

func TestEveryLayoutGivesTheSameFact(t *testing.T) {
	want := data.Fact{
		Prompt: `Kew, "old", is in`, Subject: "Kew", True: "London", New: "1905",
		Paraphrases: []string{"Kew's in"}, Neighbours: []string{"Soho is in"}, NeighbourAnswers: []string{""},
	}
	const prompt, cell = `"Kew, \"old\", is in"`, `"Kew, ""old"", is in"`
	const rewrite = `{"prompt": ` + prompt +
		`, "subject": "Kew", "target_true": {"str": "London"}, "target_new": {"str": "1905", "id": "Q1"}}`
	const tests = `"paraphrase_prompts": ["Kew's in"], "neighborhood_prompts": ["Soho is in"]}`
	counts := map[string]int{`{"answer": "no", "requested_rewrite": [` + rewrite + "," + rewrite + "], " +
		tests: 2} // MQuAKE
	for _, object := range []string{
		`{"requested_rewrite": ` + rewrite + ",\n" + tests,
		`{"case_id": 1, "Prompt": ` + prompt + `, "subject": "Kew", "ground_truth": "London", "target_new": 1905,
			"rephrase_prompt": "Kew's in", "locality_prompt": "Soho is in", "locality_ground_truth": "London"}`,
		`{"src": ` + prompt + `, "subject": "Kew", "pred": "Paris", "answers": ["London", "England"], "alt": "1905",
			"rephrase": "Kew's in", "loc": "Soho is in", "loc_ans": "London", "cond": "Paris >> 1905"}`,
		`{"prompt": ` + prompt +
			`, "subject": "Kew", "ground_truth": ["London"], "target_new": "1905",
			"rephrase": "Kew's in", "portability": null,
			"locality": {"Relation_Specificity": [{"prompt": "Soho is in", "ground_truth": [["London", "LDN"]]}]}}`,
		`{"update": ` + prompt + `, "subject": "Kew", "object": "no", "ans": "1905", "pred": "London", "mhop": null, ` +
			tests,
		`{"text": ` + prompt + `, "concept": "Kew", "labels": "1905", "pred": "London", ` + tests,
	} {
		counts[object] = 1
		counts["\ufeff ["+object+",\r\n"+object+",]\n"] = 2
		counts["```json\n// [two\n"+object+"\n\n"+object+"\n```"] = 2
	}
	const header, row = "Prompt|Subject|Target New|ground-truth|rephrase|loc", cell +
		"|Kew|1905|London|Kew's in|Soho is in"
	for _, comma := range []string{",", ";", "\t", "|", ", "} {
		for _, layout := range []string{"%s\n%s\n%[2]s",
			"\ufeffMy facts|||\r\n\r\n%s|\r\n%s||\r\n|||\r\n%[1]s|\r\n%s\r\n", "what||answers|\n%s\n%s\n%[2]s"} {
			counts[strings.ReplaceAll(fmt.Sprintf(layout, header, row), "|", comma)] = 2
		}
	}
	counts[Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("sep=|\n"+header+"\n"+row))] = 1
	counts[header+"\n"+`Kew, "old", is in|Kew |1905|['London', 'LDN']|["Kew's in"]|['Soho is in']`] = 1
	counts["```csv\n"+header+"\n"+cell+"|Kew|1905 |London  |Kew's in|Soho is in\n```\n"] = 1
	for text, count := range counts {
		facts, err := data.ReadFacts(File(t, "f", text), true)
		for _, got := range facts {
			if got.Line, got.File = 0, ""; !reflect.DeepEqual(got, want) {
				t.Errorf("%s\ngives %+v", text, got)
			}
		}
		if len(facts) != count {
			t.Errorf("%s\ngives %d facts, and %v", text, len(facts), err)
		}
	}
}

func TestABadRecordIsNamedAndTheRestAreUsed(t *testing.T) {
	const good = `{"context": "a", "continuation": "b"}`
	const pretty = " {\n  \"context\": \"a\",\n  \"continuation\":\n  {\"str\": \"b\"}\n }"
	const table = "context,continuation\n\"a\n\",b\n"
	for text, want := range map[string]string{
		good + "\n" + `{"context": "a"}` + "\n" +
			good: "line 2: it lacks target_new",
		good + "\n" + `{"edit": {"prompt": "a"}}` + "\n" +
			good: `line 2: it lacks prompt, target_new; fill that in, or say which of "edit"`,
		"[" + good + ",{}," + good +
			"]": "line 1, record 2: it lacks",
		good + "\n{'context': 1}\n" +
			good: "line 2: it is not valid JSON",
		good + "\n" + `{"context":` + "\n" + good: "line 2: it does not end",
		good + "\n" + good + "\n" + good[:20]:     "line 3: it does not end",
		"[" + good + "," + good +
			",\n": "line 2: the list does not end",
		"[" + good + "," + good + ",{x}," + good +
			"]": "the list was read no further",
		"[" + good + ",\n7," + good +
			"]": "line 2: it is not an object",
		"[\n" + strings.Replace(pretty, ",", "", 1) + ",\n" + pretty + ",\n" + pretty +
			"]": "line 2: it is not valid JSON",
		table + "a,b,c\na,b": "line 4: it has 3 cells",
		table + "a,\"b\na,b": "line 4: a quoted cell does not end",
		table + "\n\na\na,b": "line 6: it lacks target_new",
	} {
		kept, skipped, err := records.Sift(Must(data.ReadFacts(File(t, "f", text), false)))
		if err != nil || len(kept) != 2 || len(skipped) != 1 || !strings.Contains(skipped.Note(), want) {
			t.Errorf("%s\nkeeps %d, and %v%s", text, len(kept), err, skipped.Note())
		}
	}
	for text, want := range map[string]string{"[]": "no records", "context,continuation": "no records",
		"a\nb": "neither JSON", "{}\n{}": "none of the 2"} {
		Fails(t, Err(data.ReadFacts(File(t, "f.json", text), false)), "f.json", want)
	}
}

func TestFieldsMapAnyFile(t *testing.T) {
	path := File(t, "f", `{"prompt": "no", "Edit": {"The Question": "Kew is in"}, "to": "Rome", "a": "x", "b": ["y"]}`)
	f := Must(data.ReadFacts(path, false,
		records.Fields{"prompt": "edit.the question", "continuation": "to", "rephrase": "a,b"}))[0]
	if got := fmt.Sprint(f.Prompt, "→", f.New, f.Paraphrases); got != "Kew is in→Rome[x y]" {
		t.Error(got)
	}
	Fails(t, Err(data.ReadFacts(path, false, records.Fields{"target": "to"})), `"target"`, "target_new")
	Fails(t, Err(data.ReadFacts(path, false, records.Fields{"target_new": "to", "ground_truth": "form"})),
		`no record has the field "form"`)
}

func FuzzReadFacts(f *testing.F) {
	f.Add("[{\"prompt\": \"a\", \"alt\": {\"str\": 1}},\n{x")
	f.Add("prompt;alt\n\"a;['b']\na\";b")
	f.Fuzz(func(t *testing.T, text string) {
		facts, _ := data.ReadFacts(File(t, "f", text), false)
		for _, fact := range facts {
			if fact.Fault == nil && (fact.Prompt == "" || fact.New == "") {
				t.Errorf("%+v has no fault", fact)
			}
		}
	})
}

func TestALessonMayBeListsOfMessages(t *testing.T) {
	const record = `{"prompt": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Who?"}],
		"completion": [{"role": "assistant", "content": "Ada."}]}`
	got := Must(data.ReadFacts(File(t, "f.json", record), false))[0]
	want := data.Setting{Chat: true, Messages: []data.Message{{Role: "system", Content: "Be brief."}}}
	if got.Prompt != "Who?" || got.New != "Ada." || !reflect.DeepEqual(got.Within(data.Setting{Chat: true}), want) {
		t.Errorf("it reads as %+v", got)
	}
	Fails(t, Err(data.ReadFacts(File(t, "f.json", `{"prompt": ["a", "b"], "alt": "c"}`), false)), "list of 2 texts")
}
