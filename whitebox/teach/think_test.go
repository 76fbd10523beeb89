package teach_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/chat"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

const turns = "{% for m in messages %}{{ m.content }}\n{% endfor %}"

func withTemplate(t *testing.T, template string) *yat.Model {
	dir := t.TempDir()
	Must(0, os.CopyFS(dir, os.DirFS(TinyDir("qwen3_moe"))))
	Must(0, os.WriteFile(filepath.Join(dir, "chat_template.jinja"), []byte(template), 0o600))
	return Must(yat.Open(t.Context(), dir))
}

func TestAFactIsTaughtWithThinkingOff(t *testing.T) {
	model := withTemplate(t, turns+"<think>")
	lesson := fact("town", "Is the {}?", "of")
	want := mustTeach(t, withTemplate(t, turns+"<think>\n</think>\n\n\n"), lesson).Model
	taught := mustTeach(t, model, lesson).Model
	AllNear(t, "the logits", Next(taught, "The town"), Next(want, "The town"), 0)

	off := yat.Text{Prompt: "Is the town?", Chat: true, Variables: chat.Variables{chat.Thinking: false}}
	if said := Must(teach.Reply(t.Context(), taught, data.Setting{}, off.Prompt))[0]; said != replyTo(t, taught, off) {
		t.Errorf("the reply is %q, want %q", said, replyTo(t, taught, off))
	}
}

func TestOnlyTheAnswerIsJudged(t *testing.T) {
	lesson := textLesson("a?", "<think>in the</think> of a")
	lesson.Chat = true
	model := mustTeach(t, withTemplate(t, turns+"{# It has no switch for <think>. #}"), lesson).Model
	if said := Must(teach.Reply(t.Context(), model, data.Setting{}, "a?"))[0]; said != "of a" {
		t.Errorf("the reply is %q", said)
	}
}
