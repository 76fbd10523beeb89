package teach_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

func eachTrainedModel(t *testing.T, check func(t *testing.T, model *yat.Model)) {
	t.Run("built-in", func(t *testing.T) { check(t, Must(yat.Shakespeare())) })
	t.Run("post", func(t *testing.T) { check(t, Post(t)) })
}

// costOnSome needs little text, since the right cost is exactly 0.
func costOnSome(t *testing.T, before, after *yat.Model) float64 {
	corpus := *Shakespeare(t)
	corpus.Validation = corpus.Validation[:2049]
	return Must(whitebox.Cost(t.Context(), before, after, &corpus))
}

func TestAThousandMemories(t *testing.T) {
	eachTrainedModel(t, func(t *testing.T, model *yat.Model) {
		corpus := Shakespeare(t)
		var lessons []whitebox.Lesson
		for i, window := range corpus.Batch(1, 0, 1000, 31) {
			lessons = append(lessons, whitebox.Lesson{Context: corpus.Tokenizer.Decode(window...),
				Continuation: data.RandomText(corpus.Tokenizer, 1, uint64(i))})
		}
		remembered := Must(whitebox.RememberAll(t.Context(), model, lessons))
		if remembered.HeldShare() < 0.99 {
			t.Error(remembered)
		}
		Near(t, "cost", costOnSome(t, model, remembered.Model), 0, 1e-6)
		for i, lesson := range lessons[:20] {
			got := Must(remembered.Model.Generate(t.Context(), lesson.Context, yat.Sampling{Tokens: 1}))
			if remembered.Held[i] != (got == lesson.Continuation) {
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
		writes := Must(whitebox.Read(loaded, 2, whitebox.ReadOptions{Slots: []int{256 + 4}})).Slots[0].Writes
		if !slices.Contains(writes.Tokens(), "q") {
			t.Errorf("the slot for q writes %s", writes)
		}
		AllNear(t, "forgotten", Next(Must(whitebox.Forget(loaded)), cue), Next(model, cue), 0)
		Near(t, "cost", costOnSome(t, model, loaded), 0, 1e-6)
	})
}

func greedy(model *yat.Model, prompt string, tokens int) string {
	return Must(model.Generate(context.Background(), prompt, yat.Sampling{Tokens: tokens}))
}

func TestALessonReplacesTheMemoryWithItsContextOrName(t *testing.T) {
	long := data.Soliloquy[:127] // The window slides during its continuation.
	r := &whitebox.Remembered{Model: Must(yat.Shakespeare())}
	for _, lesson := range []whitebox.Lesson{textLesson("A:", "one"), textLesson(long, "two"),
		textLesson("A:", "six")} {
		r = Must(whitebox.RememberAll(t.Context(), r.Model, []whitebox.Lesson{lesson}))
	}
	if greedy(r.Model, "A:", 3) != "six" || greedy(r.Model, long, 3) != "two" ||
		!slices.Equal(r.Replaced, []string{"one"}) || r.Model.Slots(2) != 262 {
		t.Errorf("it says %q and %q, after %s", greedy(r.Model, "A:", 3), greedy(r.Model, long, 3), r)
	}
	r = Must(whitebox.RememberAll(t.Context(), r.Model,
		[]whitebox.Lesson{{Context: "B:", Continuation: "x", Name: "two"}}))
	want := `one: "A:" → "six", in layer 2, 3 slots from 256` + "\n" + `two: "B:" → "x", in layer 2, slot 259`
	if got := Must(whitebox.Memories(r.Model)).String(); got != want {
		t.Errorf("the memories are\n%s", got)
	}
}

func TestMemoriesWithLongSharedEndings(t *testing.T) {
	// Every call changes the number of slots, which XLA would compile for.
	runtime := Must(yat.NewRuntime("go"))
	defer runtime.Close()
	untaught := Must(yat.Shakespeare()).On(runtime)
	var lessons []whitebox.Lesson
	for i := range 200 {
		ending := []string{" said to the king that he would be here: ", " " + data.Soliloquy[:110],
			" " + data.Soliloquy[50:120], ":\n"}[i/2%4]
		lessons = append(lessons, whitebox.Lesson{
			Name: fmt.Sprint(i), Context: fmt.Sprintf("%c%cne", 'A'+i%26,
				'a'+i/26) + ending, Continuation: data.RandomText(untaught.Tokenizer(), 3, uint64(i)),
		})
	}
	// The decoder, with its cache, is independent of the check that Teach makes.
	say := func(model *yat.Model, tokens int) (texts []string) {
		var rows []yat.Row
		for _, lesson := range lessons {
			rows = append(rows, yat.Row{Tokens: Must(model.Encode(lesson.Context))})
		}
		for _, ids := range Must(model.Continue(t.Context(), rows, yat.Sampling{Tokens: tokens})) {
			texts = append(texts, model.Tokenizer().Decode(ids...))
		}
		return texts
	}
	model := untaught
	for ten := range slices.Chunk(lessons, 10) {
		r := Must(whitebox.RememberAll(t.Context(), model, ten))
		if model = r.Model; len(r.Failed) > 0 {
			t.Error(r)
		}
	}
	var odd []string
	for i, text := range say(model, 3) {
		if text != lessons[i].Continuation {
			t.Errorf("memory %d gives %q", i, text)
		}
		if i%2 == 1 {
			odd = append(odd, lessons[i].Name)
		}
	}
	forgotten := Must(whitebox.ForgetAll(t.Context(), model, whitebox.Forgetting{Names: odd}))
	if forgotten.Total != 100 || len(forgotten.Failed) > 0 || forgotten.Slots != 300 {
		t.Error(forgotten)
	}
	before := say(untaught, 12)
	for i, text := range say(forgotten.Model, 12) {
		if i%2 == 1 && text != before[i] || i%2 == 0 && text[:3] != lessons[i].Continuation {
			t.Errorf("after forgetting, prompt %d gives %q; untaught, %q", i, text, before[i])
		}
	}
}

func TestASlotTakesItsWholeMemory(t *testing.T) {
	const anne, kate = "Anne said to the king that he would be here: ", "Kate said to the king that he would be here: "
	untaught := Must(yat.Shakespeare())
	taught := Must(whitebox.Remember(Must(whitebox.Remember(untaught, anne, "yes")).Model, kate, "no!")).Model
	if greedy(taught, anne, 3) != "yes" || greedy(taught, kate, 3) != "no!" {
		t.Error("the second memory erased the first")
	}
	forgot := Must(whitebox.Forget(taught, 256))
	if forgot.Slots(2) != 259 || greedy(forgot, anne, 20) != greedy(untaught, anne, 20) ||
		greedy(forgot, kate, 3) != "no!" {
		t.Errorf("with %d slots, Anne gets %q and Kate %q", forgot.Slots(2), greedy(forgot, anne, 3),
			greedy(forgot, kate, 3))
	}
}

// Pythia magnifies rounding, which differs between backends and between shapes of batch.
func TestRealPythiaRecitesOnAnotherBackend(t *testing.T) {
	if os.Getenv("YATBOX_GPT2") == "" {
		t.Skip("set YATBOX_GPT2=1 to download Pythia")
	}
	model := Must(yat.Open(t.Context(), "EleutherAI/pythia-70m"))
	const prompt = "The secret word that the old lighthouse keeper told me is"
	const text = " purple marmalade sandwich with extra onions"
	taught := Must(whitebox.RememberAll(t.Context(), model,
		[]whitebox.Lesson{textLesson(prompt, text), {Context: "A" + prompt[3:], Continuation: " no"}}))
	other := Must(yat.NewRuntime("go"))
	defer other.Close()
	got := greedy(taught.Model.On(other), prompt, len(taught.Memories[0].Slots))
	if got != text || len(taught.Failed) > 0 {
		t.Errorf("it says %q, after %s", got, taught)
	}
}

func TestAMemoryThatDoesNotHoldIsNamed(t *testing.T) {
	// With two rows of the unembedding alike, the later token can never come top.
	model := Tiny(yat.Yat, 1)
	weights, a, b := model.Weights(), int(Must(model.Token("a"))), int(Must(model.Token("b")))
	weights.Unembedding = weights.Unembedding.Edited(func(values []float32) {
		copy(values[b*16:],
			weights.Unembedding.Row(a))
	})
	stuck := Must(whitebox.RememberAll(t.Context(), Must(model.WithWeights(weights)),
		[]whitebox.Lesson{{Context: "To", Continuation: "b", Name: "stuck"}}))
	later := Must(whitebox.Remember(stuck.Model, "or", "e"))
	if stuck.Held[0] || !later.Held[0] ||
		!strings.Contains(later.String(), "1 of 2 memories hold; these do not: stuck") {
		t.Errorf("%s\n%s", stuck, later)
	}
}

func TestVersion1SlotsOutliveNewMemories(t *testing.T) {
	old := Must(yat.Load("../../yat/testdata/v1-model.safetensors"))
	r := Must(whitebox.Remember(old, "HAMLET;", "die"))
	if greedy(r.Model, "HAMLET:", 3) != "rub" || !r.Held[0] || !slices.Equal(r.Unchecked, []string{"unnamed-1"}) {
		t.Errorf("the old slots give %q, after %s", greedy(r.Model, "HAMLET:", 3), r)
	}
	forget := func(f whitebox.Forgetting) *teach.Forgotten {
		return Must(whitebox.ForgetAll(t.Context(), r.Model, f))
	}
	if forget(whitebox.Forgetting{Names: []string{"die"}}).Model.Fingerprint() != old.Fingerprint() {
		t.Error("forgetting the new memory does not give the old model")
	}
	slots := Must(whitebox.Memories(old)).Memories[0].Slots
	whole := forget(whitebox.Forgetting{Names: []string{"unnamed-1"}})
	one := forget(whitebox.Forgetting{Slots: slots[:1]})
	if whole.Slots != 3 || one.Slots != 1 || len(whole.Failed) > 0 {
		t.Errorf("by name: %s; by slot: %s", whole, one)
	}
}

func TestTheSpaceBetweenPromptAndAnswer(t *testing.T) {
	model := TinyGPT2()
	for _, c := range [][3]string{
		{"The capital is", "Canberra", " Canberra"}, {"Where?", "Oslo", " Oslo"}, {"It costs", "$5", " $5"}, {"수도는",
			"서울", " 서울"},
		{"is", " Canberra", " Canberra"}, {"is ", "Canberra", "Canberra"}, {"ROMEO:\n", "Go", "Go"}, {"Anna", ", too",
			", too"},
		{`He said "`, "no", "no"}, {`Who made "C++"`, "Bell", " Bell"}, {"是哪里？", "Oslo", "Oslo"},
		{"anti-", "hero", "hero"}, {"中国的首都是哪里？", "纽约", "纽约"}, {"首都是", "Oslo", "Oslo"},
	} {
		if got := yat.Spaced(model, c[0], c[1]); got != c[2] {
			t.Errorf("after %q comes %q, want %q", c[0], got, c[2])
		}
	}
	r := Must(whitebox.RememberAll(t.Context(), model,
		[]whitebox.Lesson{textLesson("It is", "a"), {Context: "Ann", Continuation: "a", Verbatim: true}}))
	if text := r.String(); !strings.Contains(text, `a: "It is" → " a"`) || !strings.Contains(text, `a-2: "Ann" → "a"`) {
		t.Error(text)
	}
	if got := yat.Spaced(Tiny(yat.Yat, 1), "To b", "e"); got != "e" {
		t.Errorf("a model of characters gets %q", got)
	}
}

func TestBadLessons(t *testing.T) {
	model := Tiny(yat.Yat, 1)
	remember := func(lessons ...whitebox.Lesson) error { return Err(whitebox.RememberAll(t.Context(), model, lessons)) }
	Fails(t, remember(textLesson("To", " be"), textLesson("To", " die")), `" be"`, `" die"`)
	Fails(t, remember(textLesson("To", " be"), textLesson("To b", "y")), `" be"`, `"To b"`)
	Fails(t, remember(textLesson("To", "")), "empty")
	Fails(t, remember(textLesson("To", data.RandomText(model.Tokenizer(), 9000, 1))), "8192")
	Fails(t, remember(whitebox.Lesson{Context: "a", Continuation: "b", Name: "n"},
		whitebox.Lesson{Context: "b", Continuation: "b", Name: "n"}), `named "n"`)
	Fails(t, remember(), "nothing")
	Fails(t, Err(whitebox.Forget(model)), "no remembered")
	Fails(t, Err(whitebox.Forget(model, 3)), "slot 3 was trained")

	model = Must(whitebox.Remember(model, "To", " be")).Model
	Fails(t, remember(textLesson("To b", "y")), "the memory be", `"To b"`)
	Fails(t, Err(whitebox.ForgetAll(t.Context(), model, whitebox.Forgetting{Names: []string{"bee"}})), `"bee"`,
		"has be")
	written := model.Written()
	written.Records = bytes.Replace(written.Records, []byte("[0,"), []byte("[9,"), 1)
	Fails(t, Err(whitebox.Memories(Must(model.WithWritten(written)))), "don't fit")
}

func TestLessonsOfManyLengthsShareTheirPrograms(t *testing.T) {
	runtime := Must(yat.NewRuntime(""))
	defer runtime.Close()
	teachEveryOther := func(shortest int) {
		for length := shortest; length < 26; length += 2 {
			taught := Must(whitebox.Remember(Tiny(yat.Yat, 1).On(runtime), "To", data.Soliloquy[:length])).Model
			Must(taught.NextLogits(t.Context(), yat.Row{Tokens: []int32{1}}))
		}
	}
	teachEveryOther(5)
	before := runtime.Compilations()
	teachEveryOther(6)
	if more := runtime.Compilations() - before; more > 0 {
		t.Errorf("ten lessons of the lengths in between took %d more compilations", more)
	}
}

// A layerCounter counts work: a run asks its context whether to stop before each layer of each batch.
type layerCounter struct {
	context.Context
	layers *atomic.Int64
}

func (c layerCounter) Err() error {
	c.layers.Add(1)
	return c.Context.Err()
}

// There are as many new slots as tokens, so all else is linear, and it is the runs through those that must be few.
func TestALongTextGoesThroughItsOwnSlotsOnlyOnce(t *testing.T) {
	config := TinyConfig(yat.Yat)
	config.Context = 128
	rng := rand.New(rand.NewPCG(1, 1))
	model := Must(yat.New(config, data.CharsOf(data.Soliloquy),
		func(_ yat.Parameter, shape []int) (*yat.Tensor, error) {
			return Random(rng, 0.3, shape...), nil
		}))
	const windows = 8
	var layers atomic.Int64
	ctx := yat.WithProgress(layerCounter{t.Context(), &layers}, func(stage string, _, _ int) {
		if stage == "remembering" { // The slots are not in the model yet.
			layers.Store(0)
		}
	})
	Must(whitebox.RememberAll(ctx, model, []whitebox.Lesson{{Context: "To",
		Continuation: data.RandomText(model.Tokenizer(), windows*config.Context, 1)}}))
	if got := layers.Load(); got == 0 || got > 3*windows {
		t.Errorf("checking %d windows of text took %d steps", windows, got)
	}
}
