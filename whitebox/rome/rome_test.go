package rome_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/rome"
	"github.com/yatbox/yatbox/yat"
)

func TestMain(m *testing.M) {
	cache := Must(os.MkdirTemp("", "yatbox"))
	defer os.RemoveAll(cache)
	if os.Getenv("YATBOX_CACHE") == "" {
		_ = os.Setenv("YATBOX_CACHE", cache)
	}
	m.Run()
}

func someFacts(count int) (facts []rome.Fact) {
	for i := range count {
		facts = append(facts, rome.Fact{Prompt: "{} lies in", Subject: fmt.Sprintf("Town %c", 'A'+i), True: "the", New: "a bowl"})
	}
	return facts
}

func answerLoss(model *yat.Model, fact rome.Fact) float64 {
	answer := Must(model.Tokenizer().Encode(" " + fact.New))
	row := append(Must(model.Encode(fact.Text())), answer[:len(answer)-1]...)
	return vec.Mean(Must(model.ScoreAnswers(context.Background(), yat.Rows(row), 0, [][]int32{answer}))[0].Loss)
}

func TestEditsRaiseTheNewAnswerAndSaveAsPatches(t *testing.T) {
	model := TinyGPT2()
	before := Next(model, "Town A lies in")
	for name, c := range map[string]struct {
		facts   int
		options rome.Options
	}{
		"rome":                 {1, rome.Options{}},
		"twenty in turn":       {20, rome.Options{}},
		"memit":                {3, rome.Options{Method: rome.MEMIT, Layers: []int{0}}},
		"attention":            {1, rome.Options{Attention: true}},
		"ten-token covariance": {1, rome.Options{Text: "The town council met on Tuesday"}},
	} {
		facts := someFacts(c.facts)
		edited, newest := Must(rome.Edit(t.Context(), model, facts, c.options)), facts[len(facts)-1]
		if name := edited.Patch.Updates[0].Name; strings.Contains(name, "mix") != c.options.Attention {
			t.Errorf("the edit is in %s", name)
		}
		if was, is := answerLoss(model, newest), answerLoss(edited.Model, newest); !c.options.Attention && !(is < was) {
			t.Errorf("%s: the new answer's loss went from %.3f to %.3f", name, was, is)
		}
		path := filepath.Join(t.TempDir(), "p")
		if err := edited.Patch.Save(path); err != nil {
			t.Fatal(err)
		}
		AllNear(t, name, Next(Must(model.WithPatch(Must(yat.LoadPatch(path)))), newest.Text()), Next(edited.Model, newest.Text()), 0)
	}
	AllNear(t, "the original", Next(model, "Town A lies in"), before, 0)
}

func TestScoresFollowTheirDefinitions(t *testing.T) {
	// Remembered slots fix which answer wins each prompt.
	model := Must(whitebox.RememberAll(t.Context(), Must(yat.Shakespeare()), []whitebox.Lesson{
		{Context: "A is", Continuation: "new"}, {Context: "p", Continuation: "new"}, {Context: "q", Continuation: "old"},
		{Context: "B is", Continuation: "old"}, {Context: "r", Continuation: "old"},
	})).Model
	scores := Must(rome.Evaluate(t.Context(), model, []rome.Fact{
		{Prompt: "{} is", Subject: "A", True: "old", New: "new", Paraphrases: []string{"p", "q", "r", "B is"}, Neighbours: []string{"q"}},
		{Prompt: "B is", Subject: "B", True: "old", New: "new", Neighbours: []string{"p", "r"}},
	}))
	AllNear(t, "scores", []float64{scores.Efficacy, *scores.Paraphrase, *scores.Neighbourhood, scores.Score, scores.Top},
		[]float64{50, 25, 75, 3 / (1/50. + 1/25. + 1/75.), 50}, 1e-9)
}

func TestBadFacts(t *testing.T) {
	edit := func(o rome.Options, facts ...rome.Fact) error {
		return Err(rome.Edit(t.Context(), TinyGPT2(), facts, o))
	}
	good := someFacts(1)[0]
	rival := good
	rival.New = "bread"
	Fails(t, edit(rome.Options{}, rome.Fact{Prompt: "It lies in", Subject: "Paris", New: "a"}), `"Paris"`, "not in the prompt")
	Fails(t, edit(rome.Options{}, good, rival), "a bowl", "bread")
	Fails(t, edit(rome.Options{}), "no facts")
	Fails(t, edit(rome.Options{Layers: []int{2}}, good), "from 0 to 1")
	Fails(t, edit(rome.Options{Layers: []int{0, 1}}, good), "one layer")
	Fails(t, edit(rome.Options{Method: "lora"}, good), "rome or memit")
	Fails(t, Err(rome.LoadFacts(File(t, "f.json", `{"a": 1}`))), "f.json", "CounterFact")
	Fails(t, Err(rome.LoadFacts(File(t, "f.json", `[{}]`))), "fact 0")
}

// The settings were chosen on records 0 to 99 of the sample. This takes several minutes.
func TestCounterFact(t *testing.T) {
	if os.Getenv("YATBOX_SLOW") == "" {
		t.Skip("set YATBOX_SLOW=1 to score 100 real edits of GPT-2")
	}
	model, facts := GPT2(t), Must(rome.LoadFacts(Reference(t, "counterfact.json")))[100:200]
	unedited := Must(rome.Evaluate(t.Context(), model, facts))
	t.Log("unedited", unedited)
	check := func(name string, efficacy, paraphrase, neighbourhood float64) {
		score := 3 / (1/efficacy + 1/paraphrase + 1/neighbourhood)
		t.Logf("%s: efficacy %.1f, paraphrase %.1f, neighbourhood %.1f, score %.1f", name, efficacy, paraphrase, neighbourhood, score)
		if efficacy < 98 || score < 83 || neighbourhood < *unedited.Neighbourhood-5 {
			t.Errorf("%s misses its targets", name)
		}
	}
	var halves []rome.Scores
	for half := range slices.Chunk(facts, 50) {
		scores := Must(rome.Evaluate(t.Context(), Must(rome.Edit(t.Context(), model, half, rome.Options{Method: rome.MEMIT})).Model, half))
		t.Log("MEMIT on 50", scores)
		Near(t, "loss on ordinary text", scores.Loss, unedited.Loss, 0.05)
		halves = append(halves, scores)
	}
	a, b := halves[0], halves[1]
	check("MEMIT", (a.Efficacy+b.Efficacy)/2, (*a.Paraphrase+*b.Paraphrase)/2, (*a.Neighbourhood+*b.Neighbourhood)/2)
	single := Must(rome.EvaluateSingly(t.Context(), model, facts, rome.Options{}))
	t.Log("ROME", single)
	check("ROME", single.Efficacy, *single.Paraphrase, *single.Neighbourhood)
}
