package whitebox_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

func eachTrainedModel(t *testing.T, check func(t *testing.T, model *yat.Model)) {
	t.Run("built-in", func(t *testing.T) { check(t, Must(yat.Shakespeare())) })
	t.Run("post", func(t *testing.T) { check(t, Post(t)) })
}

func TestAThousandMemories(t *testing.T) {
	eachTrainedModel(t, func(t *testing.T, model *yat.Model) {
		corpus := Shakespeare(t)
		var lessons []whitebox.Lesson
		for i, window := range corpus.Batch(1, 0, 1000, 31) {
			lessons = append(lessons, whitebox.Lesson{Context: corpus.Tokenizer.Decode(window...), Continuation: data.RandomText(corpus.Tokenizer, 1, uint64(i))})
		}
		remembered := Must(whitebox.RememberAll(t.Context(), model, lessons))
		cost := Must(whitebox.Cost(t.Context(), model, remembered.Model, corpus))
		t.Logf("%s; cost %+.5f", remembered, cost)
		if remembered.HeldShare() < 0.99 || cost > 0.005 {
			t.Error("want 99% at a cost of 0.005 or less")
		}
		for i, lesson := range lessons[:20] {
			if got := Must(remembered.Model.Generate(t.Context(), lesson.Context, yat.Sampling{Tokens: 1})); remembered.Held[i] != (got == lesson.Continuation) {
				t.Errorf("memory %d is misreported", i)
			}
		}
	})
}

func TestALineComesBackAndIsForgotten(t *testing.T) {
	const cue, line = "ROMEO:\n", "The quick brown fox jumps over lazy dogs"
	eachTrainedModel(t, func(t *testing.T, model *yat.Model) {
		path := filepath.Join(t.TempDir(), "m")
		if err := Must(whitebox.Remember(model, cue, line)).Model.Save(path); err != nil {
			t.Fatal(err)
		}
		loaded := Must(yat.Load(path))
		if got := Must(loaded.Generate(t.Context(), cue, yat.Sampling{Tokens: len(line)})); got != line {
			t.Errorf("it says %q", got)
		}
		if writes := Must(whitebox.Read(loaded, 2, whitebox.ReadOptions{Slots: []int{256 + 4}})).Slots[0].Writes; !slices.Contains(writes.Tokens(), "q") {
			t.Errorf("the slot for q writes %s", writes)
		}
		AllNear(t, "forgotten", Next(Must(whitebox.Forget(loaded)), cue), Next(model, cue), 0)
		cost := Must(whitebox.Cost(t.Context(), model, loaded, Shakespeare(t)))
		t.Logf("cost %+.6f", cost)
		Near(t, "cost", cost, 0, 0.002)
	})
}

func TestLaterMemoriesJoinEarlierOnes(t *testing.T) {
	says := func(model *yat.Model, cue string) string {
		return Must(model.Generate(t.Context(), cue, yat.Sampling{Tokens: 3}))
	}
	long := data.Soliloquy[:127] // The window slides during its continuation.
	model := Must(yat.Shakespeare())
	for _, lesson := range []whitebox.Lesson{{"A:", "one"}, {long, "two"}, {"A:", "six"}} {
		model = Must(whitebox.Remember(model, lesson.Context, lesson.Continuation)).Model
	}
	if says(model, "A:") != "six" || says(model, long) != "two" {
		t.Errorf("it says %q and %q", says(model, "A:"), says(model, long))
	}
	model = Must(whitebox.Forget(model, 262, 263, 264))
	if says(model, "A:") != "one" || model.Slots(2) != 262 {
		t.Errorf("without the last lesson it says %q", says(model, "A:"))
	}
}

func TestBadLessons(t *testing.T) {
	model := Tiny(yat.Yat, 1)
	remember := func(lessons ...whitebox.Lesson) error { return Err(whitebox.RememberAll(t.Context(), model, lessons)) }
	Fails(t, remember(whitebox.Lesson{"To", " be"}, whitebox.Lesson{"To", " die"}), `" be"`, `" die"`)
	Fails(t, remember(whitebox.Lesson{"To", " be"}, whitebox.Lesson{"To b", "y"}), `" be"`, `"To b"`)
	Fails(t, remember(whitebox.Lesson{"To", ""}), "empty")
	Fails(t, remember(whitebox.Lesson{"To", data.RandomText(model.Tokenizer(), 9000, 1)}), "8192")
	Fails(t, remember(), "nothing")
	Fails(t, Err(whitebox.Forget(model)), "no remembered")
	Fails(t, Err(whitebox.Forget(model, 3)), "slot 3 was trained")
}
