package teach_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/teach"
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

func someFacts(count int) (facts []teach.Fact) {
	for i := range count {
		facts = append(facts, teach.Fact{Prompt: "{} lies in", Subject: fmt.Sprintf("Town %c", 'A'+i), True: "the",
			New: "a bowl"})
	}
	return facts
}

func answerLoss(model *yat.Model, fact teach.Fact) float64 {
	answer := Must(model.Tokenizer().Encode(" " + fact.New))
	row := append(Must(model.Encode(fact.Text())), answer[:len(answer)-1]...)
	return vec.Mean(AnswerLoss(model, yat.Row{Tokens: row}, answer))
}

func TestEditsRaiseTheNewAnswerAndSaveAsPatches(t *testing.T) {
	model := TinyGPT2()
	before := Next(model, "Town A lies in")
	for name, c := range map[string]struct {
		facts   int
		options teach.Options
	}{
		"rome":                 {1, teach.Options{}},
		"twenty in turn":       {20, teach.Options{}},
		"memit":                {3, teach.Options{Method: teach.MEMIT, Layers: []int{0}}},
		"slots":                {3, teach.Options{Method: teach.Slots}},
		"attention":            {1, teach.Options{Attention: true}},
		"ten-token covariance": {1, teach.Options{Text: "The town council met on Tuesday"}},
	} {
		facts := someFacts(c.facts)
		edited, newest := Must(teach.Edit(t.Context(), model, facts, c.options)), facts[len(facts)-1]
		for _, update := range edited.Patch.Updates {
			if strings.Contains(update.Name, "mix") != c.options.Attention || c.options.Method == teach.Slots {
				t.Errorf("%s: the edit is in %s", name, update.Name)
			}
		}
		if was, is := answerLoss(model, newest), answerLoss(edited.Model, newest); !c.options.Attention && !(is < was) {
			t.Errorf("%s: the new answer's loss went from %.3f to %.3f", name, was, is)
		}
		path := filepath.Join(t.TempDir(), "p")
		if err := edited.Patch.Save(path); err != nil {
			t.Fatal(err)
		}
		AllNear(t, name, Next(Must(model.WithPatch(Must(yat.LoadPatch(path)))), newest.Text()),
			Next(edited.Model, newest.Text()), 0)
	}
	AllNear(t, "the original", Next(model, "Town A lies in"), before, 0)
}

func TestMEMITSpreadsOneGoalOverItsLayers(t *testing.T) {
	model, facts := Must(yat.Shakespeare()), []teach.Fact{{Prompt: "{}:\nI a", Subject: "ROMEO", New: "r"}}
	edit := func(layers ...int) *teach.Edited {
		return Must(teach.Edit(t.Context(), model, facts,
			teach.Options{Method: teach.MEMIT, Layers: layers, Text: data.Soliloquy}))
	}
	pass, site := yat.Pass{Rows: yat.Rows(Must(model.Encode("ROMEO"))),
		Record: []yat.Site{yat.Residual.At(1)}}, yat.Residual.At(1)
	move := func(updates ...yat.Update) []float32 {
		after := Must(Must(model.WithUpdates(updates...)).Run(t.Context(), pass))
		return vec.Minus(after.Last(site).Row(0), Must(model.Run(t.Context(), pass)).Last(site).Row(0))
	}
	one, two := edit(1).Patch.Updates, edit(0, 1).Patch.Updates
	if len(two) != 2 || !strings.HasPrefix(two[0].Name, "layers.0.") || !strings.HasPrefix(two[1].Name, "layers.1.") {
		t.Fatalf("the updates are %v", two)
	}
	// An update's right factor is what its layer was asked to make up, over λ + kᵀC⁻¹k.
	asked := func(layer int, base *yat.Model, u yat.Update) []float32 {
		key := make([]float32, 256)
		for _, prefix := range []string{"", "The following is well known. ", "I read this yesterday. "} {
			slots := yat.Slots.At(layer)
			vec.AddScaled(key, 1./3,
				Must(base.Run(t.Context(), yat.Pass{Rows: yat.Rows(Must(model.Encode(prefix + "ROMEO"))),
					Record: []yat.Site{slots}})).Last(slots).Row(0))
		}
		shift := slices.Clone(u.Right.Row(0))
		vec.Scale(shift, 500+vec.Dot(key, u.Left.Row(0)))
		return shift
	}
	goal, half := asked(1, model, one[0]), asked(0, model, two[0])
	vec.Scale(half, 2)
	AllNear(t, "twice the first layer's share", half, goal, 1e-3*vec.Norm(goal))
	rest := asked(1, Must(model.WithUpdates(two[0])), two[1])
	first := move(two[0])
	if miss := vec.Norm(vec.Minus(rest, vec.Minus(goal, first))); miss > 0.5*vec.Norm(first) {
		t.Errorf("the second layer's share is %g from what the first, which moved the stream by %g, left", miss,
			vec.Norm(first))
	}
}

func TestAnEditKeepsMemories(t *testing.T) {
	taught := Must(whitebox.Remember(Must(yat.Shakespeare()), "Bill was born in", " Ulan Bator")).Model
	for _, o := range []teach.Options{{Text: data.Soliloquy}, {Method: teach.MEMIT, Text: data.Soliloquy},
		{Method: teach.Slots}} {
		edited := Must(teach.Edit(t.Context(), taught, []teach.Fact{{Prompt: "{} s", Subject: "Will", New: "w"}}, o))
		for _, base := range []*yat.Model{taught, Must(yat.Shakespeare())} {
			got := Must(Must(base.WithPatch(edited.Patch)).Generate(t.Context(), "Bill was born in",
				yat.Sampling{Tokens: 11}))
			if got != " Ulan Bator" {
				t.Errorf("after %q the memory gives %q", o.Method, got)
			}
		}
	}
}

func TestFactsAboutOneSubjectShareAnUpdate(t *testing.T) {
	model := Must(yat.Shakespeare())
	facts := []teach.Fact{{Prompt: "{} s", Subject: "Messi", New: "w"}, {Prompt: "{} t", Subject: "Messi", New: "r"}}
	edited := Must(teach.Edit(t.Context(), model, facts, teach.Options{Text: data.Soliloquy}))
	c := Must(teach.Compare(t.Context(), model, edited.Model, facts))
	if len(edited.Patch.Updates) != 1 || c.Before.Top != 0 || c.After.Top != 100 {
		t.Errorf("%d updates give\n%s", len(edited.Patch.Updates), c)
	}
}

func TestScoresFollowTheirDefinitions(t *testing.T) {
	// Remembered slots fix which answer wins each prompt.
	answering := func(answers map[string]string) *yat.Model {
		var lessons []whitebox.Lesson
		for prompt, answer := range answers {
			lessons = append(lessons, textLesson(prompt, answer))
		}
		return Must(whitebox.RememberAll(t.Context(), Must(yat.Shakespeare()), lessons)).Model
	}
	before := answering(map[string]string{"A is": "old", "B has": "cold", "q": "old", "p": "cold", "s": "sun"})
	after := answering(map[string]string{"A is": "new", "B has": "cold", "q": "old", "r": "old", "p": "new", "s": "hot",
		"A has": "new", "t": "sun"})
	c := Must(teach.Compare(t.Context(), before, after, []teach.Fact{
		{Prompt: "{} is", Subject: "A", True: "old", New: "new", Paraphrases: []string{"p", "q", "r", "q"},
			Neighbours: []string{"q"}},
		{Prompt: "B has", Subject: "B", True: "cold", New: "hot", Neighbours: []string{"s", "t"},
			NeighbourAnswers: []string{"sun", "sun"}},
	}))
	s := c.After
	AllNear(t, "scores", []float64{s.Efficacy, *s.Paraphrase, *s.Neighbourhood, s.Score, s.Top, *s.ParaphraseTop,
		s.Spill},
		[]float64{50, 25, 75, 3 / (1/50. + 1/25. + 1/75.), 50, 25, 50}, 1e-9)
	if got := fmt.Sprint(c.Failed, c.Damaged, c.Spilled); got != "[{1 B has hot}] [{1 s hot}] [{0 A has new}]" {
		t.Errorf("failed, damaged and spilled are %s", got)
	}
}

func TestTheLossAfterSubjectsIsThatOfTheSentence(t *testing.T) {
	model := Must(yat.Shakespeare())
	const sentence = ". The next morning the roads were empty, " +
		"and the children played in the garden until it was time for lunch."
	tokens, want := Must(model.Encode("Romeo"+sentence)), 0.0
	for window, err := range model.Scan(t.Context(), [][]int32{tokens}, nil) {
		want = vec.Mean(Must(window, err).Loss[len("Romeo")-1:])
	}
	Near(t, "loss", Must(teach.Evaluate(t.Context(), model,
		[]teach.Fact{{Prompt: "{} s", Subject: "Romeo", New: "w"}})).SubjectLoss, want, 1e-4)
}

func TestSubjectsAreWholeWords(t *testing.T) {
	for prompt, want := range map[string]string{
		"Indiana is far from India, whose capital is": "Indiana is far from {}, whose capital is",
		"{} is large. The capital of {} is":           "{} is large. The capital of {} is",
	} {
		fact := Must(teach.LoadFacts(File(t, "f.json",
			fmt.Sprintf(`{"prompt": %q, "subject": "India", "target_new": "Oslo"}`, prompt))))[0]
		if fact.Prompt != want || strings.Contains(fact.Text(), "{") {
			t.Errorf("%q is read as %q, and filled as %q", prompt, fact.Prompt, fact.Text())
		}
	}
}

func TestBadFactsAreRefusedBeforeAnyWork(t *testing.T) {
	closed := Must(yat.NewRuntime("go"))
	closed.Close()
	edit := func(o teach.Options, facts ...teach.Fact) error {
		return Err(teach.Edit(t.Context(), TinyGPT2().On(closed), facts, o))
	}
	good := someFacts(1)[0]
	changed := func(prompt, answer string) teach.Fact {
		return teach.Fact{Prompt: prompt, Subject: good.Subject, True: good.True, New: answer}
	}
	for _, o := range []teach.Options{{}, {Method: teach.MEMIT}, {Method: teach.Slots}} {
		Fails(t, edit(o, changed("It lies in", "a")), `"Town A"`, "not in the prompt")
		Fails(t, edit(o, changed("Town Alpha lies in", "a")), "part of a word")
		Fails(t, edit(o, changed("Town A is Town A", "a")), "2 times", "{}")
		Fails(t, edit(o, good, changed("Town A lies in", "bread")), "none of the 2", "a bowl", "bread")
		Fails(t, edit(o, changed("{} lies in", " the")), "its true one")
		Fails(t, edit(o, changed("{} "+strings.Repeat("is far, ", 200), "a")), "Town A is far", "context")
		Fails(t, edit(o, someFacts(teach.MaxFacts+1)...), "10000")
		Fails(t, edit(o), "no facts")
	}
	Fails(t, edit(teach.Options{Layers: []int{2}}, good), "from 0 to 1")
	Fails(t, edit(teach.Options{Layers: []int{0, 1}}, good), "one layer")
	Fails(t, edit(teach.Options{Method: teach.Slots, Attention: true}, good), "no matrix")
	Fails(t, edit(teach.Options{Method: "lora"}, good), "rome or memit")
	Fails(t, Err(teach.SweepLayers(t.Context(), TinyGPT2().On(closed), []teach.Fact{good},
		teach.Options{Layers: []int{0, 2}})), "from 0 to 1")
	Fails(t, Err(teach.LoadFacts(File(t, "f.json", `{"prompt": "a", "target_new": "b"}`))), "f.json, line 1",
		"lacks subject")
}

func TestAStoppedEditGoesOn(t *testing.T) {
	for method, count := range map[teach.Method]int{teach.ROME: 3, teach.MEMIT: 40, teach.Slots: 140} {
		var facts []teach.Fact
		for i := range count {
			facts = append(facts, teach.Fact{Prompt: "{} is", Subject: fmt.Sprint(i), New: "a"})
		}
		edit := func(ctx context.Context, progress func(string, int, int)) (*teach.Edited, error) {
			return teach.Edit(yat.WithProgress(ctx, progress), TinyGPT2(), facts, teach.Options{Method: method})
		}
		t.Setenv("YATBOX_CACHE", t.TempDir())
		want := Must(edit(t.Context(), nil)).Model.Fingerprint()
		ctx, stop := context.WithCancel(t.Context())
		_, err := edit(ctx, func(_ string, done, _ int) {
			if done > 0 {
				stop()
			}
		})
		parts := func() []string {
			return Must(filepath.Glob(filepath.Join(os.Getenv("YATBOX_CACHE"), "unfinished", "*", "*")))
		}
		if stop(); !errors.Is(err, context.Canceled) || len(parts()) != 1 {
			t.Fatalf("%s stopped with %v, and kept %q", method, err, parts())
		}
		kept := Must(os.Stat(parts()[0]))
		resumed := Must(edit(t.Context(), func(string, int, int) {
			if now := parts(); now != nil && !os.SameFile(kept, Must(os.Stat(now[0]))) {
				t.Errorf("%s did its first part again", method)
			}
		}))
		if resumed.Model.Fingerprint() != want || parts() != nil {
			t.Errorf("%s resumed to another model, or left %q", method, parts())
		}
	}
}

func TestAStoppedEditLendsNothingToAnother(t *testing.T) {
	base := TinyGPT2()
	for method, count := range map[teach.Method]int{teach.ROME: 2, teach.MEMIT: 33, teach.Slots: 129} {
		edit := func(ctx context.Context, model *yat.Model, answer string) (*teach.Edited, error) {
			var facts []teach.Fact
			for i := range count {
				facts = append(facts, teach.Fact{Prompt: "{} is", Subject: fmt.Sprint(i), New: answer})
			}
			return teach.Edit(ctx, model, facts, teach.Options{Method: method})
		}
		stopped := t.TempDir()
		t.Setenv("YATBOX_CACHE", stopped)
		parts := func() []string { return Must(filepath.Glob(filepath.Join(stopped, "unfinished", "*", "*"))) }
		ctx, stop := context.WithCancel(t.Context())
		_, err := edit(yat.WithProgress(ctx, func(string, int, int) {
			if parts() != nil {
				stop()
			}
		}), base, "a")
		if stop(); !errors.Is(err, context.Canceled) {
			t.Fatalf("%s stopped with %v", method, err)
		}
		for _, other := range []struct {
			name, answer string
			model        *yat.Model
		}{
			{"other facts", "the", base},
			{"other weights", "a", Must(whitebox.Amplify(base, 0, 3, 5))},
			{"an older memory", "a",
				Must(whitebox.Remember(base, "To be", "k")).Model}, // Last, as it may rightly use the work up.
		} {
			t.Setenv("YATBOX_CACHE", t.TempDir())
			want := Must(edit(t.Context(), other.model, other.answer)).Model
			t.Setenv("YATBOX_CACHE", stopped)
			got := Must(edit(t.Context(), other.model, other.answer)).Model
			if got.Fingerprint() != want.Fingerprint() {
				t.Errorf("%s with %s took up the stopped run's work", method, other.name)
			}
		}
	}
}
