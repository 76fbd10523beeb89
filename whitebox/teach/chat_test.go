package teach_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

func chatty(t *testing.T) *yat.Model {
	dir := t.TempDir()
	Must(0, os.CopyFS(dir, os.DirFS(TinyDir("llama"))))
	const template = "{% for m in messages %}{{ m.role }}:\n{{ m.content }}\n{% endfor %}" +
		"{% if add_generation_prompt %}assistant:\n{% endif %}"
	Must(0, os.WriteFile(filepath.Join(dir, "chat_template.jinja"), []byte(template), 0o600))
	return Must(yat.Open(t.Context(), dir))
}

func replyTo(t *testing.T, model *yat.Model, text yat.Text) string {
	row := Must(model.Tokenize(text)).IDs
	return model.Tokenizer().Decode(Must(model.Continue(t.Context(), yat.Rows(row),
		yat.Sampling{Tokens: teach.ReplyTokens}))[0]...)
}

// The built-in model is taught words that it will go on to make longer ones of.
func TestRepliesAreThoseOfGeneration(t *testing.T) {
	taught := mustTeach(t, Must(yat.Shakespeare()), fact("the", "{} s", "w"), fact("a", "O {} t", "o")).Model
	prompts := []string{"a", "What is the", "To be, or not to be, th", "ROMEO:\n"}
	for i, said := range Must(teach.Reply(t.Context(), taught, data.Setting{}, prompts...)) {
		if want := replyTo(t, taught, yat.Text{Prompt: prompts[i]}); said != want {
			t.Errorf("the reply to %q is %q, want %q", prompts[i], said, want)
		}
	}
	model, prompts := chatty(t), []string{"a town?", "is it?"}
	for i, said := range Must(teach.Reply(t.Context(), model, data.Setting{}, prompts...)) {
		want := replyTo(t, model, yat.Text{Prompt: prompts[i], Chat: true})
		if !strings.HasPrefix(want, said) || said == "" {
			t.Errorf("the reply to %q is %q, want %q", prompts[i], said, want)
		}
	}
}

func TestATextInAChatIsTheWholeReplyThere(t *testing.T) {
	model := Real(t, "HuggingFaceTB/SmolLM2-135M-Instruct")
	r := Must(teach.Teach(t.Context(), model, teach.Teaching{Lessons: []teach.Lesson{
		{Context: "We had", Continuation: "a", Setting: data.Setting{System: "s"}},
		{Context: "We had", Continuation: "the", Setting: data.Setting{Chat: true}},
	}}))
	for system, want := range map[string]string{"s": "a", "": "the"} {
		if got := replyTo(t, r.Model, yat.Text{Prompt: "We had", Chat: true, System: system}); got != want {
			t.Errorf("with the system message %q it says %q, after %s", system, got, r)
		}
	}
	if !slices.Equal(Next(r.Model, "We had"), Next(model, "We had")) {
		t.Error("plain text has changed")
	}
	inChat := []teach.Lesson{{Context: "a", Continuation: "b", Setting: data.Setting{Chat: true}}}
	Fails(t, Err(teach.Teach(t.Context(), TinyGPT2(), teach.Teaching{Lessons: inChat})), "no chat template")
}

func TestASlotTakesAliasesAndItsPromptsWholeName(t *testing.T) {
	model, juliet := Must(yat.Shakespeare()), fact("Juliet", "{} t", "o")
	juliet.Aliases = []string{"Jule", " "}
	r := mustTeach(t, model, juliet, fact("Henry", "King {} s", "w"))
	if greedy(r.Model, "Jule t", 1) != "o" || greedy(r.Model, "King Henry s", 1) != "w" {
		t.Error(r)
	}
	Fails(t, Err(teach.Teach(t.Context(), r.Model, teach.Teaching{Lessons: []teach.Lesson{fact("Jule", "{} s", "w")}})),
		`"Jule" would name both`)
}

func TestNamesThatShareAWordLeaveEachOtherAlone(t *testing.T) {
	model := Must(yat.Shakespeare())
	firsts, lasts := strings.Fields("Ann Bill Cleo Dan Eve Fay"), strings.Fields("Clinton Gates Hall Page York")
	var lessons []teach.Lesson
	for i, last := range lasts {
		lessons = append(lessons, fact(firsts[i]+" "+last, "{} s", "w"))
	}
	taught := Must(teach.Teach(t.Context(), model, teach.Teaching{Lessons: lessons})).Model
	var rows []yat.Row
	for i, first := range firsts {
		for j, last := range lasts {
			if i != j {
				rows = append(rows, yat.Row{Tokens: Must(model.Encode(first + " " + last + " s"))})
			}
		}
	}
	if !slices.Equal(Must(taught.NextLogits(t.Context(), rows...)).Values(),
		Must(model.NextLogits(t.Context(), rows...)).Values()) || greedy(taught, "Ann Clinton s", 1) != "w" {
		t.Error("another name's logits have changed, or the fact does not hold")
	}
}
