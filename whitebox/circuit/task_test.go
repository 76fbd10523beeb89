package circuit

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
)

func TestTasksAreReadInEveryLayout(t *testing.T) {
	const want = `{"clean":"a, b","corrupt":"c","answer":["id:7"],"wrong":["id:9"]}`
	for _, file := range []string{
		"\ufeff" + `{"clean": "a, b", "corrupt": "c", "answer": ["id:7"], "wrong": "id:9"}` + "\r\n\r\n",
		`[{"clean_prefix": "a, b", "patch_prefix": "c", "clean_answer": "id:7", "patch_answer": "id:9", "case": 3}]`,
		",clean,corrupted,correct_idx,incorrect_idx\n0,\"a, b\",c,7,9.0\n",
	} {
		if got := Must(OpenTask(File(t, "task", file))).String(); got != want {
			t.Errorf("%q is read as %s", file, got)
		}
	}
	for name, generate := range generators {
		task := generate()
		again := Must(ReadTask(name, strings.NewReader(task.String())))
		if again.String() != Must(OpenTask(name)).String() || len(again.Pairs) != 300 {
			t.Errorf("%s differs when it is printed and read, or made again", name)
		}
	}
}

func TestAnAnswerJoinsItsPromptAsAWriterWould(t *testing.T) {
	model := TinyGPT2()
	spaced, bare := Must(model.Token(" a")), Must(model.Token("a"))
	for _, c := range []struct {
		prompt, answer, more string
		want                 int32
	}{
		{"we had", "a", "", spaced},
		{"we had", " a", "", spaced},
		{`we had\n`, "a", "", bare},
		{"we had", "a", `, "verbatim": true`, bare},
		{"we had", fmt.Sprint("id:", bare), "", bare},
		{"to 17", "3", "", Must(model.Token("3"))},
	} {
		line := fmt.Sprintf(`{"clean": "X%s", "corrupt": "Z%[1]s", "answer": %q, "wrong": "."%s}`,
			c.prompt, c.answer, c.more)
		task := Must(ReadTask("f", strings.NewReader(line)))
		got := Must(Attribute(t.Context(), model, AttributeRequest{Task: task}))
		logits := Next(model, task.Pairs[0].Clean)
		Near(t, line, got.Logit, float64(logits[c.want]-logits[Must(model.Token("."))]), 1e-4)
		shown := fmt.Sprintf(`scores %q against "."`, model.Tokenizer().Decode(c.want))
		if !strings.Contains(got.String(), shown) {
			t.Errorf("%s does not say that it %s", line, shown)
		}
	}
}

func TestBadTasksNameTheirLine(t *testing.T) {
	model := Tiny(yat.GELU, 1)
	good := solvedTask(model, 1, 10, false).String()
	tooLong := `{"clean": "` + strings.Repeat("a", 40) + `", "corrupt": "` + strings.Repeat("b", 40) +
		`", "answer": "a", "wrong": "b"}`
	for line, words := range map[string][]string{
		`{"clean": "to be", "corrupt": "to", "answer": "a", "wrong": "b"}`:     {"5 tokens", "corrupt one 2"},
		`{"clean": "to", "corrupt": "so", "answer": "be", "wrong": "b"}`:       {`"be" is 2 tokens`},
		`{"clean": "to", "corrupt": "so", "answer": "a", "wrong": ["b", "a"]}`: {`"a" is both`},
		`{"clean": "to", "corrupt": "to", "answer": "a", "wrong": "b"}`:        {"the same"},
		`{"clean": "té", "corrupt": "to", "answer": "a", "wrong": "b"}`:        {"é"},
		`{"clean": "to", "corrupt": "so", "answer": "a"}`:                      {"lacks wrong"},
		`{"clean": "to", "corrupt": "so", "correct_idx": 999, "wrong": "b"}`:   {"no token id:999"},
		`{"clean": 1}`: {"lacks corrupt, answer, wrong"},
		`{"clean"}`:    {"not valid JSON"},
		tooLong:        {"shorten them to 32"},
	} {
		task, err := ReadTask("f", strings.NewReader("\n\n"+line))
		if err == nil {
			_, err = Intervene(t.Context(), model, InterveneRequest{Task: task, Over: Heads})
		}
		Fails(t, err, append(words, "f, line 3")...)
		long := Must(sample(model, Must(ReadTask("f", strings.NewReader(good+"\n"+line+"\n"+good))), 50))
		if len(long.examples) != 20 || len(long.skipped) != 1 || long.skipped[0].Line != 11 ||
			!strings.Contains(long.skipped[0].Reason, words[0]) {
			t.Errorf("a long task keeps %d pairs, and skips %v", len(long.examples), long.skipped)
		}
	}
	Fails(t, Err(OpenTask("nowhere")), "no task file", "ioi")
	Fails(t, Err(OpenTask(File(t, "blank", "[]"))), "no records")
}

func TestAnUnsolvedTaskGivesNoRatio(t *testing.T) {
	model := Tiny(yat.GELU, 1)
	task := solvedTask(model, 1, 6, false)
	reversed, idle := Task{Pairs: slices.Clone(task.Pairs)}, Task{}
	for i, pair := range task.Pairs {
		reversed.Pairs[i].Answer, reversed.Pairs[i].Wrong = pair.Wrong, pair.Answer
		// Here the two prompts swap roles from pair to pair, so the corruption does nothing on the whole.
		logits := Next(model, pair.Clean)
		worst := Tokens{model.Tokenizer().Decode(int32(slices.Index(logits, slices.Min(logits))))}
		idle.Pairs = append(idle.Pairs,
			Pair{Clean: pair.Clean, Corrupt: pair.Corrupt, Answer: pair.Answer, Wrong: worst},
			Pair{Clean: pair.Corrupt, Corrupt: pair.Clean, Answer: pair.Answer, Wrong: worst})
	}
	for words, task := range map[string]Task{"in 0% of": reversed, "not clearly less": idle} {
		for _, err := range []error{
			Err(Intervene(t.Context(), model, InterveneRequest{Task: task, Over: FFNs})),
			Err(Ablate(t.Context(), model, AblateRequest{Task: task, Heads: []Head{{}}})),
			Err(Find(t.Context(), model, FindRequest{Task: task})),
		} {
			if Fails(t, err, words); !errors.Is(err, ErrUnsolved) {
				t.Errorf("%v is not ErrUnsolved", err)
			}
		}
	}
}

func TestPartsAreParsed(t *testing.T) {
	if u := Must(ParseUnit("11:2187@5")); u.Layer != 11 || u.Slot != 2187 || *u.Position != 5 {
		t.Errorf("read %v", u)
	}
	if h := Must(ParseHead("8.10")); h != (Head{8, 10, nil}) {
		t.Errorf("read %v", h)
	}
	for _, text := range []string{"", "1", "1.2", "1:-2", "1:2@", "1:99999999999999999999"} {
		Fails(t, Err(ParseUnit(text)), "LAYER:SLOT")
	}
}

func TestBuiltInPairsThatDoNotFitAreOnlyCounted(t *testing.T) {
	model := Tiny(yat.GELU, 1)
	task := solvedTask(model, 1, 10, false)
	task.Pairs = slices.Concat(task.Pairs, Agreement().Pairs[:30], []Pair{{Clean: "to be", Corrupt: "to"}})
	got := Must(Attribute(t.Context(), model, AttributeRequest{Task: task}))
	for _, text := range []string{got.String(), Baseline{Skipped: got.Skipped}.String()} {
		if len(got.Skipped) != 31 || strings.Count(text, "left out") != 2 ||
			!strings.Contains(text, "left out 30 of the built-in pairs") || !strings.Contains(text, "line 41") {
			t.Errorf("%d pairs are skipped, and the text is %s", len(got.Skipped), text)
		}
	}
}
