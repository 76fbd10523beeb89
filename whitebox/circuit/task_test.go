package circuit

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
)

func TestTasksAreReadUnderEitherNames(t *testing.T) {
	file := "\ufeff" + `{"clean": "a", "corrupt": "b", "answer": ["c", "d"], "wrong": "e"}` + "\r\n\r\n" +
		`{"clean_prefix": "f", "patch_prefix": "g", "clean_answer": "h", "patch_answer": "i", "case": 3}`
	want := []Pair{{"a", "b", Tokens{"c", "d"}, Tokens{"e"}, 1}, {"f", "g", Tokens{"h"}, Tokens{"i"}, 3}}
	if got := Must(OpenTask(File(t, "task", file))).Pairs; !reflect.DeepEqual(got, want) {
		t.Errorf("read %v", got)
	}
	for name, generate := range generators {
		task := generate()
		if again := Must(ReadTask(name, strings.NewReader(task.String()))); again.String() != Must(OpenTask(name)).String() || len(again.Pairs) != 300 {
			t.Errorf("%s differs when it is printed and read, or made again", name)
		}
	}
}

func TestBadTasksNameTheirLine(t *testing.T) {
	model := Tiny(yat.GELU, 1)
	good := solvedTask(model, 1, 10, false).String()
	first, _, _ := strings.Cut(good, "\n")
	for line, words := range map[string][]string{
		`{"clean": "to be", "corrupt": "to", "answer": "a", "wrong": "b"}`:                                                        {"5 tokens", "corrupt one 2"},
		`{"clean": "to", "corrupt": "so", "answer": "be", "wrong": "b"}`:                                                          {`"be" is 2 tokens`},
		`{"clean": "to", "corrupt": "so", "answer": "a", "wrong": ["b", "a"]}`:                                                    {`"a" is both`},
		`{"clean": "to", "corrupt": "to", "answer": "a", "wrong": "b"}`:                                                           {"the same"},
		`{"clean": "té", "corrupt": "to", "answer": "a", "wrong": "b"}`:                                                           {"é"},
		`{"clean": "` + strings.Repeat("a", 40) + `", "corrupt": "` + strings.Repeat("b", 40) + `", "answer": "a", "wrong": "b"}`: {"shorten them to 32"},
		`{"clean": "to", "corrupt": "so", "answer": "a"}`:                                                                         {`"wrong" is missing`},
		`{"clean": "to", "corrupt": "so", "answer": 1, "wrong": "b"}`:                                                             {"a list of strings"},
		`{"clean": 1}`: {"clean can't be a JSON number"},
		`[`:            {"one object on each line"},
	} {
		task, err := ReadTask("f", strings.NewReader(first+"\n\n"+line))
		if err == nil {
			_, err = Intervene(t.Context(), model, InterveneRequest{Task: task, Over: Heads})
			long := Must(sample(model, Must(ReadTask("f", strings.NewReader(good+"\n"+line))), 50))
			if len(long.examples) != 10 || len(long.skipped) != 1 || long.skipped[0].Line != 11 {
				t.Errorf("a long task keeps %d pairs, and skips %v", len(long.examples), long.skipped)
			}
		}
		Fails(t, err, append(words, "f, line 3")...)
	}
	Fails(t, Err(OpenTask("nowhere")), "no task file", "ioi")
	Fails(t, Err(OpenTask(File(t, "blank", " \n"))), "no pairs")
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
		idle.Pairs = append(idle.Pairs, Pair{pair.Clean, pair.Corrupt, pair.Answer, worst, 0}, Pair{pair.Corrupt, pair.Clean, pair.Answer, worst, 0})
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
