package teach_test

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/data/textfile"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

func TestUnusableFactsAreLeftOutAndNamed(t *testing.T) {
	model, o := Must(yat.Shakespeare()), teach.Options{Method: teach.Slots, Layers: []int{1}}
	facts := Must(teach.LoadFacts(File(t, "f.csv", `prompt,subject,target_new,ground_truth,rephrase
Romeo s,Romeo,w
It is,Paris,a
Romeo s,Romeo,m
Paris i,Paris,s,s
Tybalt i,Tybalt
Nurse i,Nurse,n,,Café
Juliet s,Juliet,w
`)))
	check := func(skipped records.Skipped) {
		t.Helper()
		causes := []string{`line 4 does so with "m"`, "not in the prompt", `line 2 does so with "w"`, "its true one",
			"lacks target_new", "'é'"}
		for i, cause := range causes {
			if len(skipped) != len(causes) || skipped[i].Line != i+2 || !strings.Contains(skipped[i].Reason, cause) {
				t.Fatalf("want %q of line %d in%s", cause, i+2, skipped.Note())
			}
		}
	}
	edited := Must(teach.Edit(t.Context(), model, facts, o))
	check(edited.Skipped)
	if edited.Model.Fingerprint() != Must(teach.Edit(t.Context(), model, facts[6:], o)).Model.Fingerprint() {
		t.Error("the edit is not that of the one good fact")
	}
	check(Must(teach.SweepLayers(t.Context(), model, facts, o)).Skipped)
	check(Must(teach.Evaluate(t.Context(), model, facts)).Skipped)
	unedited := Must(teach.Compare(t.Context(), model, model, facts))
	if check(unedited.Skipped); fmt.Sprint(unedited.Failed) != "[{6 Juliet s w}]" {
		t.Errorf("without the edit, %v fail", unedited.Failed)
	}
	Fails(t, Err(teach.Edit(t.Context(), model, facts[:6], o)), "none of the 6", "f.csv, line 2")
}

func TestAScoreNeedsAllItsParts(t *testing.T) {
	for _, c := range [][2][]string{{}, {{"p"}, nil}, {nil, {"n"}}, {{"p"}, {"n"}}} {
		scores := Must(teach.Evaluate(t.Context(), TinyGPT2(),
			[]teach.Fact{{Prompt: "{} is", Subject: "A", New: "b", Paraphrases: c[0], Neighbours: c[1]}}))
		encoded, lacking := string(Must(json.Marshal(teach.LayerScores{Layer: 0, Scores: scores}))), c[0] == nil ||
			c[1] == nil
		if math.IsNaN(scores.Score) != lacking || strings.Contains(scores.String(), "score     –") != lacking ||
			strings.Contains(encoded, `"score":null`) != lacking || !strings.Contains(encoded, `"layer":0`) {
			t.Errorf("%q gives %s, or %s", c, scores, encoded)
		}
	}
}

func TestAllOfCounterFactIsAcceptedOnGPT2(t *testing.T) {
	path := Reference(t, "counterfact-10k.json")
	var published []struct {
		Prompt string
		New    string `json:"target_new"`
	}
	Must(0, textfile.ReadJSON(path, &published))
	answers, contradicted := map[string]map[string]bool{}, []int{}
	for _, r := range published {
		if answers[r.Prompt] == nil {
			answers[r.Prompt] = map[string]bool{}
		}
		answers[r.Prompt][r.New] = true
	}
	for i, r := range published {
		if len(answers[r.Prompt]) > 1 {
			contradicted = append(contradicted, i+1)
		}
	}
	facts, skipped, err := teach.Usable(GPT2(t), Must(teach.LoadFacts(path)))
	t.Logf("%d are kept, and %d of the %d left out contradict another", len(facts), len(contradicted), len(skipped))
	if err != nil || len(facts)+len(skipped) != 10_000 || len(skipped) == 0 ||
		!slices.EqualFunc(skipped, contradicted,
			func(s records.Skip, record int) bool { return s.Record == record && s.Line == 10*record-8 }) {
		t.Errorf("%v%s", err, skipped.Note())
	}
}
