package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/textfile"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/train"
)

// A history is one model file, and a plain list of what should hold of it.
type history struct {
	*testing.T
	*rand.Rand
	corpus string
	said   map[string]string // by prompt: what each memory goes on with
	names  map[string]string // and what it is called
	steps  int               // that it was trained for
	edited bool              // its own weights were, so it can't resume
	// stopped says that a killed run waits in m.partial, and stale that m has changed since.
	stopped, stale bool
}

func (h *history) try(args ...string) (complaint string) {
	h.Log(args)
	if _, stderr, status := call("", args...); status != 0 {
		return stderr
	}
	return ""
}

func (h *history) do(args ...string) {
	if complaint := h.try(args...); complaint != "" {
		h.Fatal(complaint)
	}
}

// rewrite runs a command that saves the model over itself, sometimes with an SAE spliced in.
func (h *history) rewrite(args ...string) {
	if h.IntN(2) == 0 {
		args = append(args, "--sae", "sae")
	}
	h.do(append(args, "--model", "m", "--out", "m", "--force")...)
	h.stale = h.stopped
}

// keep saves the model as some patches leave it.
func (h *history) keep(patches ...string) {
	args := []string{"calibrate", "--corpus", h.corpus, "--model", "m", "--out", "next", "--force"}
	for _, patch := range patches {
		args = append(args, "--patch", patch)
	}
	h.do(args...)
	Must(0, os.Rename("next", "m"))
	h.stale = h.stopped
}

func (h *history) pick(options ...string) string { return options[h.IntN(len(options))] }

func (h *history) note(prompt, said, name string) { h.said[prompt], h.names[prompt] = said, name }

func (h *history) teach() {
	prompt, text := h.pick("To be", "To die", "Ay, t"), h.pick("no", "the", "sea")
	h.rewrite("remember", "--prompt", prompt, "--text", text, "--name", prompt, "--corpus", h.corpus)
	h.note(prompt, text, prompt)
}

func (h *history) stack() {
	for _, prompt := range []string{"Wh", "Or"} {
		h.do("remember", "--model", "m", "--prompt", prompt, "--text", "ere", "--name", prompt, "--corpus", h.corpus, "--out", prompt+".patch", "--force")
		h.note(prompt, "ere", prompt)
	}
	h.keep("Wh.patch", "Or.patch")
}

func (h *history) edit() {
	const prompt = "sleep t"
	method, answer := h.pick("slots", "rome"), h.pick("o", "h", "e")
	_ = os.Remove("fact.patch")
	args := []string{"edit", "--model", "m", "--prompt", prompt, "--subject", "sleep", "--answer", answer, "--method", method, "--out", "fact.patch"}
	if method == "slots" {
		args = append(args, "--name", "fact")
	}
	if complaint := h.try(args...); complaint != "" {
		if _, err := os.Stat("fact.patch"); err == nil || !strings.Contains(complaint, "nothing was saved") {
			h.Fatal("a failed edit left a patch, or says", complaint)
		}
		return
	}
	h.keep("fact.patch")
	if got := h.says(prompt, 1); got != answer {
		h.Fatalf("after the edit the model says %q", got)
	}
	if h.note(prompt, answer, "fact"); method == "rome" { // Later gains may undo it, as it is no memory.
		h.edited = true
		delete(h.said, prompt)
		delete(h.names, prompt)
	}
}

func (h *history) gain() {
	h.Log("gain")
	Must(0, Must(whitebox.Amplify(Must(yat.Load("m")), h.IntN(2), h.IntN(24), 1+h.Float64())).Save("m"))
	h.edited, h.stale = true, h.stopped
}

func (h *history) forget() {
	if prompts := slices.Sorted(maps.Keys(h.said)); len(prompts) > 0 {
		prompt := h.pick(prompts...)
		h.rewrite("forget", "--name", h.names[prompt])
		delete(h.said, prompt)
		delete(h.names, prompt)
	}
}

// resume trains on, or is killed after its first checkpoint.
func (h *history) resume() {
	killed := !h.stopped && h.IntN(2) == 0
	ctx, kill := context.WithCancel(h.Context())
	defer kill()
	_, err := train.Run(ctx, Must(yat.CorpusFor(Must(yat.Load("m")), Must(textfile.Read(h.corpus)))), train.Options{
		Out: "m", Resume: true, Steps: h.steps + 40, Backend: backend.Go,
		Progress: func(p train.Progress) {
			if killed && len(p.Losses) > 0 {
				kill()
			}
		},
	})
	h.Log("resume:", err)
	switch refused := h.stale || !h.stopped && (h.edited || len(h.said) > 0); {
	case refused && (err == nil || !strings.Contains(err.Error(), "can't resume")):
		h.Fatal("it should have been refused")
	case refused:
	case killed && errors.Is(err, context.Canceled):
		h.stopped = true
		Must(0, os.WriteFile(".m.partial.ABCDEFGH", nil, 0o600))
	case err != nil:
		h.Fatal(err)
	default:
		h.steps, h.stopped = h.steps+40, false
	}
}

func (h *history) says(prompt string, tokens int) any {
	return object(h.T, "", "generate", "--model", "m", "--sae", "sae", "--prompt", prompt, "--tokens", strconv.Itoa(tokens), "--temperature", "0")["text"]
}

func (h *history) check() {
	model := Must(yat.Load("m"))
	if got := len(Must(whitebox.Memories(model)).Memories); got != len(h.said) || len(whitebox.Latents(model, 1)) > 0 || !train.Finished(model) {
		h.Fatalf("the file has %d memories for %d, the latents %v, and is %s", got, len(h.said), whitebox.Latents(model, 1), model)
	}
	if _, resumable := model.Attachment(train.Attachment); resumable == h.edited {
		h.Fatalf("edited: %v, and has its training state: %v", h.edited, resumable)
	}
	for prompt, want := range h.said {
		if got := h.says(prompt, len(want)); got != want {
			h.Fatalf("%q goes on %q, want %q", prompt, got, want)
		}
	}
}

func TestRandomHistoriesKeepWhatShouldHold(t *testing.T) {
	t.Setenv("YATBOX_CACHE", t.TempDir())
	t.Setenv("YATBOX_BACKEND", "go") // Every command would compile afresh.
	corpus, start := File(t, "text", strings.Repeat(data.Soliloquy, 25)), t.TempDir()
	t.Chdir(start)
	object(t, "", "train", "--corpus", corpus, "--layers", "2", "--width", "32", "--context", "16", "--steps", "60", "--out", "m")
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Chdir(t.TempDir())
			Must(0, os.CopyFS(".", os.DirFS(start)))
			h := &history{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), corpus: corpus, said: map[string]string{}, names: map[string]string{}, steps: 60}
			moves, spliced := []func(){h.teach, h.teach, h.stack, h.edit, h.edit, h.gain, h.forget, h.forget, h.forget, h.resume, h.resume, h.resume}, 0
			for range 12 {
				if spliced != h.steps { // Training makes it another model.
					spliced = h.steps
					h.do("sae", "--model", "m", "--corpus", corpus, "--tokens", "600", "--out", "sae", "--force")
					h.check()
				}
				if moves[h.IntN(len(moves))](); spliced == h.steps {
					h.check()
				}
			}
		})
	}
}

func TestWhatIsThereForOneRunIsNeverSavedOverTheModel(t *testing.T) {
	corpus := File(t, "text", strings.Repeat(data.Soliloquy, 25))
	t.Chdir(t.TempDir())
	h := &history{T: t}
	h.do("train", "--corpus", corpus, "--width", "16", "--context", "16", "--steps", "2", "--out", "m", "--backend", "go")
	h.do("sae", "--model", "m", "--corpus", corpus, "--tokens", "600", "--out", "sae")
	over := []string{"--model", "m", "--sae", "sae", "--out", "m", "--force"}
	h.do(append([]string{"calibrate", "--corpus", corpus}, over...)...)
	h.do(append([]string{"remember", "--corpus", corpus, "--prompt", "To", "--text", " "}, over...)...)
	h.do(append([]string{"forget"}, over...)...)

	model := Must(yat.Load("m"))
	Must(0, Must(yat.Diff(model, Must(whitebox.Amplify(model, 0, 0, 2)))).Save("loud.patch"))
	if complaint := h.try(append([]string{"calibrate", "--corpus", corpus, "--patch", "loud.patch"}, over...)...); !strings.Contains(complaint, "for good") {
		t.Errorf("saving a patch over its model gives %q", complaint)
	}
	h.do("train", "--corpus", corpus, "--steps", "4", "--out", "m", "--resume", "--backend", "go")
}

func TestAHalfTrainedModelSaysSo(t *testing.T) {
	state := yat.Attachment{JSON: []byte(`{"step": 30, "recipe": {"steps": 90}}`)}
	path := filepath.Join(t.TempDir(), "m")
	Must(0, Tiny(yat.Yat, 1).WithAttachment(train.Attachment, &state).Save(path))
	if _, stderr, _ := call("", "lens", "--model", path, "--prompt", "To"); !strings.Contains(stderr, "step 30 of 90") {
		t.Errorf("it says %q", stderr)
	}
}

func TestAnEditThatDoesNotHoldWritesNothing(t *testing.T) {
	// In the last layer, nothing is left to carry a change from the subject to the answer.
	out := filepath.Join(t.TempDir(), "p")
	_, stderr, status := call("", "edit", "--prompt", "Romeo is", "--subject", "Romeo", "--answer", "Z", "--method", "slots", "--layers", "2", "--out", out)
	if _, err := os.Stat(out); status != 1 || err == nil {
		t.Errorf("status %d, and %q", status, stderr)
	}
}
