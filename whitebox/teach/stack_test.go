package teach_test

import (
	"slices"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

func TestPatchesMadeApartStack(t *testing.T) {
	t.Setenv("YATBOX_CACHE", t.TempDir())
	base := Must(yat.Shakespeare())
	patchOf := func(model *yat.Model) yat.Patch { return Must(yat.Diff(base, model)) }
	taught := func(lessons ...teach.Lesson) yat.Patch {
		return patchOf(Must(whitebox.RememberAll(t.Context(), base, lessons)).Model)
	}
	romeo := taught(textLesson("ROMEO:\n", "Go, go."), fact("Juliet", "{} t", "o"))
	nurse := taught(textLesson("Nurse:\n", "Go, go."), fact("Romeo", "{} s", "w"))
	louder := patchOf(Must(whitebox.Amplify(base, 0, 3, 4)))

	for _, patches := range [][]yat.Patch{{romeo, nurse}, {louder, nurse, romeo}, {romeo, nurse, louder}} {
		model := Must(teach.Stack(t.Context(), base, patches...))
		for prompt, want := range map[string]string{"ROMEO:\n": "Go, go.", "Nurse:\n": "Go, go.", "Juliet t": "o",
			"Romeo s": "w"} {
			if got := greedy(model, prompt, len(want)); got != want {
				t.Errorf("with %d patches, %q goes on %q", len(patches), prompt, got)
			}
		}
		gain := model.Weights().Blocks[0].Direction(3)[0] / base.Weights().Blocks[0].Direction(3)[0]
		if (gain == 4) != (len(patches) == 3) {
			t.Errorf("with %d patches, the gain is %g", len(patches), gain)
		}
	}

	other := taught(textLesson("ROMEO:\n", "Stay."))
	Fails(t, Err(teach.Stack(t.Context(), base, romeo, other)), "patch 2", "clashes", "ROMEO")
	Fails(t, Err(teach.Stack(t.Context(), base, louder, patchOf(Must(whitebox.Amplify(base, 0, 3, 0))))), "clashes",
		"layers.0.memories.0.values")
	Fails(t, Err(teach.Stack(t.Context(), Tiny(yat.Yat, 1), romeo)), "another model")
}

func TestGainsAndMemoriesBothLast(t *testing.T) {
	model := Must(whitebox.RememberAll(t.Context(), Must(yat.Shakespeare()), []teach.Lesson{
		textLesson("ROMEO:\n", "Zip"), textLesson("Nurse:\n", "Zap"),
	})).Model
	silenced := Must(whitebox.Amplify(model, 2, Must(teach.Memories(model)).Memories[1].Slots[0], 0))
	later := Must(whitebox.Remember(Must(whitebox.Amplify(silenced, 0, 5, 3)), "To be", "k")).Model
	if kept, gone := greedy(later, "ROMEO:\n", 3), greedy(later, "Nurse:\n", 3); kept != "Zip" || gone == "Zap" {
		t.Errorf("the memories give %q and %q", kept, gone)
	}
}

func TestANewerFactReplacesAMemoryOfItsPrompt(t *testing.T) {
	t.Setenv("YATBOX_CACHE", t.TempDir())
	f, o := teach.Fact{Prompt: "{} t", Subject: "Juliet", New: "o"}, teach.Options{Method: teach.Slots}
	held := Must(teach.Edit(t.Context(), Must(yat.Shakespeare()), []teach.Fact{f}, o)).Model
	f.New, o = "r", teach.Options{Text: data.Soliloquy}
	edited := Must(teach.Edit(t.Context(), held, []teach.Fact{f}, o))
	got := greedy(edited.Model, "Juliet t", 1)
	if got != "r" || !slices.Equal(edited.Taught.Replaced, []string{"juliet"}) {
		t.Errorf("the model says %q, and %q were replaced", got, edited.Taught.Replaced)
	}
}

func TestTeachingAgainKeepsTheLatentsNumbers(t *testing.T) {
	taught := Must(whitebox.Remember(TinyGPT2(), "To be", "k")).Model
	loaded := Must(sae.Load("../sae/testdata/release-1"))
	loaded.Site.Layer = 1
	spliced := Must(sae.Splice(taught, loaded))
	again := Must(teach.Reteach(t.Context(), spliced)).Model
	if !slices.Equal(whitebox.Latents(again, 1), whitebox.Latents(spliced, 1)) {
		t.Errorf("the latents have moved to %v", whitebox.Latents(again, 1))
	}
}
