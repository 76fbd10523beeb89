package factfile_test

import (
	"reflect"
	"testing"

	"github.com/yatbox/yatbox/internal/factfile"
	. "github.com/yatbox/yatbox/internal/testenv"
)

func TestEveryLayoutGivesTheSameRecord(t *testing.T) {
	want := factfile.Record{
		Prompt: "Kew is in", Subject: "Kew", True: "London", New: "1905",
		Paraphrases: []string{"Kew lies in"}, Neighbours: []string{"Soho is in"}, NeighbourAnswers: []string{""},
	}
	for format, object := range map[string]string{
		"CounterFact": `{"requested_rewrite": {"prompt": "Kew is in", "subject": "Kew", "target_true": {"str": "London"}, "target_new": {"str": "1905", "id": "Q1"}},
			"paraphrase_prompts": ["Kew lies in"], "neighborhood_prompts": ["Soho is in"]}`,
		"flat": `{"case_id": 1, "prompt": "Kew is in", "subject": "Kew", "ground_truth": "London", "target_new": 1905,
			"rephrase_prompt": "Kew lies in", "locality_prompt": "Soho is in", "locality_ground_truth": "London"}`,
		"zsRE": `{"src": "Kew is in", "subject": "Kew", "pred": "Paris", "answers": ["London", "England"], "alt": "1905",
			"rephrase": "Kew lies in", "loc": "Soho is in", "loc_ans": "London", "cond": "Paris >> 1905"}`,
		"KnowEdit": `{"prompt": "Kew is in", "subject": "Kew", "ground_truth": ["London"], "target_new": "1905", "rephrase": "Kew lies in", "portability": null,
			"locality": {"Relation_Specificity": [{"prompt": "Soho is in", "ground_truth": [["London", "LDN"]]}]}}`,
	} {
		for text, count := range map[string]int{object: 1, "\ufeff [" + object + ",\r\n" + object + "]\n": 2, object + "\n\n" + object + "\n": 2} {
			records := Must(factfile.Read(File(t, "f", text)))
			got := records[len(records)-1]
			if got.Line = 0; len(records) != count || !reflect.DeepEqual(got, want) {
				t.Errorf("%s gives %d records, ending with %+v", format, len(records), got)
			}
		}
	}
}

func TestMistakesAreNamedByLine(t *testing.T) {
	const good = `{"context": "a", "continuation": "b"}`
	for text, want := range map[string]string{
		good + "\n" + `{"context": "a"}`:             "line 2 has no new answer",
		"[\n" + good + ",\n{}]":                      "line 3 has no prompt",
		good + "\n{'context': 1}":                    "line 2 is not valid JSON",
		"[" + good + "\n" + good + "]":               "line 2 is not valid JSON",
		"[" + good + ",]":                            "not valid JSON",
		"[" + good + ",\n":                           "cut short",
		good + "\n" + good[:20]:                      "line 2 does not end",
		`["a"]`:                                      "not an object",
		`{"context": "a", "requested_rewrite": [1]}`: "requested_rewrite",
		"[]": "no records",
	} {
		Fails(t, Err(factfile.Read(File(t, "f.json", text))), "f.json", want)
	}
}
