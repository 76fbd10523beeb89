package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/explorer"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/train"
)

// A history is one model file, and a plain list of what should hold of it.
type history struct {
	*testing.T
	*rand.Rand
	corpus   string
	memories map[string]*expected // by prompt
	steered  bool                 // The file has the direction "d".
	splice   string               // the folder of an SAE or a refit, which changes no output
	steps    int                  // that it was trained for
	edited   bool                 // Its own weights were edited, so it can't resume.
	// stopped says that a killed run waits in m.partial, and stale that m has changed since.
	stopped, stale bool
}

// An expected is a memory that the file should have.
type expected struct {
	name, continuation string
	// mayFail says that a gain or a direction has come or gone since it was taught. Those may override it.
	mayFail bool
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

// rewrite runs a command that saves the model over itself, sometimes with the splice in place.
func (h *history) rewrite(args ...string) {
	if h.IntN(2) == 0 {
		args = append(args, "--sae", h.splice)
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

func (h *history) note(prompt, continuation, name string) {
	h.memories[prompt] = &expected{name: name, continuation: continuation}
}

// savedValues has the values of a model's texts and facts.
func savedValues(model *yat.Model) (values []float32) {
	for _, placed := range model.Written().Memories {
		if placed.Steering == nil {
			values = append(values, placed.Values.Values()...)
		}
	}
	return values
}

// apply runs a step that must leave every saved value as it is.
func (h *history) apply(step func()) {
	before := savedValues(Must(yat.Load("m")))
	step()
	if !slices.Equal(savedValues(Must(yat.Load("m"))), before) {
		h.Fatal("a saved value has changed")
	}
	h.loosen()
}

func (h *history) loosen() {
	for _, memory := range h.memories {
		memory.mayFail = true
	}
}

func (h *history) teach() {
	prompt, text := h.pick("To be", "To die", "Ay, t"), h.pick("no", "the", "sea")
	h.rewrite("remember", "--prompt", prompt, "--text", text, "--name", prompt, "--corpus", h.corpus)
	h.note(prompt, text, prompt)
}

func (h *history) stack() {
	for _, prompt := range []string{"Wh", "Or"} {
		h.do("remember", "--model", "m", "--prompt", prompt, "--text", "ere", "--name", prompt,
			"--corpus", h.corpus, "--out", prompt+".patch", "--force")
		h.note(prompt, "ere", prompt)
	}
	h.keep("Wh.patch", "Or.patch")
}

func (h *history) edit() {
	const prompt = "sleep t"
	method, answer := h.pick("slots", "rome"), h.pick("o", "h", "e")
	_ = os.Remove("fact.patch")
	args := []string{"edit", "--model", "m", "--prompt", prompt, "--subject", "sleep", "--answer", answer}
	args = append(args, "--method", method, "--out", "fact.patch")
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
	h.note(prompt, answer, "fact")
	if method == "rome" { // It is no memory.
		h.edited = true
		delete(h.memories, prompt)
	}
}

func (h *history) gain() {
	h.Log("gain")
	h.apply(func() {
		Must(0, Must(whitebox.Amplify(Must(yat.Load("m")), h.IntN(2), h.IntN(24), 1+h.Float64())).Save("m"))
	})
	h.edited = true
	h.stale = h.stopped
}

// steer saves a new direction in the model, with a gate or without, or forgets the one that is there.
func (h *history) steer() {
	if h.steered && h.IntN(2) == 0 {
		h.rewrite("forget", "--name", "d")
		h.steered = false
		h.loosen()
		return
	}
	args := []string{"direction", "--model", "m", "--examples", File(h.T, "e.json", examples)}
	args = append(args, "--layer", h.pick("0", "1"), "--steer-layer", "0", "--out", "d.patch", "--force")
	if h.IntN(2) == 0 {
		args = append(args, "--gate", "self")
	}
	h.do(args...)
	h.apply(func() {
		if h.IntN(2) == 0 {
			h.keep("d.patch")
		} else {
			h.rewrite("calibrate", "--corpus", h.corpus, "--steer", "d.patch="+h.pick("0", "0.3", "-2"))
		}
	})
	h.steered = true
}

// serve changes the model over HTTP, for one request. The patch of those changes must say the same on the command line.
func (h *history) serve() {
	model := Must(yat.Load("m"))
	server := Must(explorer.New(model, explorer.Options{Corpus: "To be", Token: "t"}))
	defer server.Close()
	changes := h.pick(`{"kind": "slot", "index": 3, "gain": 4}`, `{"kind": "head", "layer": 1, "gain": 0}`)
	lesson := h.pick("", `{"kind": "line", "prompt": "And", "text": "so"}`,
		`{"kind": "fact", "prompt": "heart a", "subject": "heart", "text": "t"}`)
	if lesson != "" {
		changes += ", " + lesson
	}
	request := `"changes": [` + changes + `]`
	if h.steered {
		request += `, "steer": [{"name": "d", "strengths": [0.5]}]`
	}
	h.Log("serve", request)
	post := func(verb, fields string) []byte {
		w := httptest.NewRecorder()
		body := strings.NewReader("{" + request + fields + "}")
		server.ServeHTTP(w, httptest.NewRequest("POST", "http://localhost/api/"+verb+"?token=t", body))
		if w.Code != http.StatusOK {
			h.Fatal(w.Body)
		}
		return w.Body.Bytes()
	}
	Must(0, os.WriteFile("served.patch", post("patch", ""), 0o600))
	patched := Must(model.WithPatch(Must(yat.LoadPatch("served.patch"))))
	if lesson == "" && !slices.Equal(savedValues(patched), savedValues(model)) {
		h.Fatal("a request has changed a saved value")
	}
	for _, prompt := range []string{"And", "heart a", "To be"} {
		var served struct{ Text string }
		fields := fmt.Sprintf(`, "prompt": %q, "tokens": 4, "temperature": 0`, prompt)
		Must(0, json.Unmarshal(post("generate", fields), &served))
		if got := h.says(prompt, 4, "--patch", "served.patch"); got != served.Text {
			h.Fatalf("%q goes on %q with the patch, and %q over HTTP", prompt, got, served.Text)
		}
	}
}

// fitSplice fits an SAE or a refit to the model as it is.
func (h *history) fitSplice() {
	h.splice = h.pick("sae", "refit")
	args := []string{h.splice, "--model", "m", "--corpus", h.corpus, "--tokens", "600", "--out", h.splice, "--force"}
	if h.splice == "refit" {
		args = append(args, "--slots", "16", "--k", "4")
	}
	h.do(args...)
}

func (h *history) forget() {
	if prompts := slices.Sorted(maps.Keys(h.memories)); len(prompts) > 0 {
		prompt := h.pick(prompts...)
		h.rewrite("forget", "--name", h.memories[prompt].name)
		delete(h.memories, prompt)
	}
}

// resume trains on, or is killed after its first checkpoint.
func (h *history) resume() {
	killed := !h.stopped && h.IntN(2) == 0
	ctx, kill := context.WithCancel(h.Context())
	defer kill()
	corpus := Must(yat.CorpusFor(Must(yat.Load("m")), Must(textfile.Read(h.corpus))))
	_, err := train.Run(ctx, corpus, train.Options{
		Out: "m", Resume: true, Steps: h.steps + 40, Backend: backend.Go,
		Progress: func(p train.Progress) {
			if killed && len(p.Losses) > 0 {
				kill()
			}
		},
	})
	h.Log("resume:", err)
	refused := h.stale || !h.stopped && (h.edited || h.steered || len(h.memories) > 0)
	switch {
	case refused && (err == nil || !strings.Contains(err.Error(), "can't resume")):
		h.Fatal("it should have been refused")
	case refused:
	case killed && errors.Is(err, context.Canceled):
		h.stopped = true
		Must(0, os.WriteFile(".m.partial.ABCDEFGH", nil, 0o600))
	case err != nil:
		h.Fatal(err)
	default:
		h.steps += 40
		h.stopped = false
		h.fitSplice() // Training has made it another model.
	}
}

func (h *history) says(prompt string, tokens int, flags ...string) any {
	args := []string{"generate", "--model", "m", "--sae", h.splice, "--prompt", prompt, "--temperature", "0"}
	return object(h.T, "", slices.Concat(args, []string{"--tokens", strconv.Itoa(tokens)}, flags)...)["text"]
}

func (h *history) check() {
	model := Must(yat.Load("m"))
	checked := Must(teach.Check(h.Context(), model))
	directions := len(checked.Unchecked)
	if (directions > 0) != h.steered || checked.Total-directions != len(h.memories) {
		h.Fatalf("%s; want %d of them, and a direction: %v", checked, len(h.memories), h.steered)
	}
	if len(whitebox.Latents(model, 1)) > 0 || !train.Finished(model) {
		h.Fatalf("the file has the latents %v, and is %s", whitebox.Latents(model, 1), model)
	}
	if _, resumable := model.Attachment(train.Attachment); resumable == h.edited {
		h.Fatalf("edited: %v, and has its training state: %v", h.edited, resumable)
	}
	for prompt, memory := range h.memories {
		got := h.says(prompt, len(memory.continuation))
		holds := got == memory.continuation
		if !holds && !memory.mayFail || holds == slices.Contains(checked.Failed, memory.name) {
			h.Fatalf("%q goes on %q for %q, and %s", prompt, got, memory.continuation, checked)
		}
	}
}

func TestRandomHistoriesKeepWhatShouldHold(t *testing.T) {
	t.Setenv("YATBOX_CACHE", t.TempDir())
	t.Setenv("YATBOX_BACKEND", "go") // On XLA, every command would compile afresh.
	corpus, start := File(t, "text", strings.Repeat(data.Soliloquy, 25)), t.TempDir()
	t.Chdir(start)
	object(t, "", "train", "--corpus", corpus, "--layers", "2", "--width", "32", "--context", "16",
		"--steps", "60", "--out", "m")
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Chdir(t.TempDir())
			Must(0, os.CopyFS(".", os.DirFS(start)))
			h := &history{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), corpus: corpus, steps: 60}
			h.memories = map[string]*expected{}
			h.fitSplice()
			moves := []func(){
				h.teach, h.teach, h.stack, h.edit, h.edit, h.gain, h.steer, h.steer, h.serve, h.serve,
				h.forget, h.forget, h.forget, h.resume, h.resume, h.resume,
			}
			for range 14 {
				moves[h.IntN(len(moves))]()
				h.check()
			}
		})
	}
}

func TestWhatIsThereForOneRunIsNeverSavedOverTheModel(t *testing.T) {
	corpus := File(t, "text", strings.Repeat(data.Soliloquy, 25))
	t.Chdir(t.TempDir())
	h := &history{T: t}
	h.do("train", "--corpus", corpus, "--width", "16", "--context", "16", "--steps", "2", "--out", "m",
		"--backend", "go")
	h.do("sae", "--model", "m", "--corpus", corpus, "--tokens", "600", "--out", "sae")
	over := []string{"--model", "m", "--sae", "sae", "--out", "m", "--force"}
	h.do(append([]string{"calibrate", "--corpus", corpus}, over...)...)
	h.do(append([]string{"remember", "--corpus", corpus, "--prompt", "To", "--text", " "}, over...)...)
	h.do(append([]string{"forget"}, over...)...)

	model := Must(yat.Load("m"))
	Must(0, Must(yat.Diff(model, Must(whitebox.Amplify(model, 0, 0, 2)))).Save("loud.patch"))
	complaint := h.try(append([]string{"calibrate", "--corpus", corpus, "--patch", "loud.patch"}, over...)...)
	if !strings.Contains(complaint, "for good") {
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
	_, stderr, status := call("", "edit", "--prompt", "Romeo is", "--subject", "Romeo", "--answer", "Z",
		"--method", "slots", "--layers", "2", "--out", out)
	if _, err := os.Stat(out); status != 1 || err == nil {
		t.Errorf("status %d, and %q", status, stderr)
	}
}
