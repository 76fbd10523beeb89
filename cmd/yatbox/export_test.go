package main

import (
	"encoding/json"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data/names"
	"github.com/yatbox/yatbox/explorer"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/direction"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

func TestExport(t *testing.T) {
	model, dir := TinyOf("llama"), filepath.Join(t.TempDir(), "out")
	object(t, "architecture dtype tensors bytes out", "export", "--model", TinyDir("llama"), "--amplify", "1:3=7.1",
		"--out", dir)
	AllNear(t, "logits", Next(Must(yat.Open(t.Context(), dir)), "Hi"),
		Next(Must(whitebox.Amplify(model, 1, 3, 7.1)), "Hi"), 1e-4)
	for want, args := range map[string][]string{"also an input": {"--model", dir, "--force"},
		"--force": {"--model", TinyGPT2Dir()}} {
		_, stderr, status := call("", append([]string{"export", "--out", dir}, args...)...)
		if status == 0 || !strings.Contains(stderr, want) {
			t.Errorf("%q: status %d, %s", args, status, stderr)
		}
	}

	server, w := Must(explorer.New(model, explorer.Options{Corpus: "To be", Token: "t"})), httptest.NewRecorder()
	defer server.Close()
	if server.ServeHTTP(w, httptest.NewRequest("POST", "http://localhost/api/export?token=t",
		strings.NewReader("{}"))); !strings.Contains(w.Body.String(), `"bfloat16"`) {
		t.Errorf("the route, which only checks, answers %s", w.Body)
	}
}

func TestAModelIsNotSavedOverAGGUFFile(t *testing.T) {
	path := File(t, "blob", string(Must(os.ReadFile(TinyGGUF("llama")))))
	_, stderr, status := call("", "remember", "--model", path, "--prompt", "a", "--text", "b", "--out", path, "--force")
	if status == 0 || !strings.Contains(stderr, "not saved as GGUF") {
		t.Errorf("status %d, %s", status, stderr)
	}
}

func refused(t *testing.T, words string, args ...string) {
	t.Helper()
	if _, stderr, status := call("", args...); status != 1 || !strings.Contains(stderr, words) {
		t.Errorf("%q: status %d, %s", args, status, stderr)
	}
}

// steeringFile saves a direction for layer 1 of a tiny model.
func steeringFile(t *testing.T, family string) (string, *direction.Direction) {
	value := Random(rand.New(rand.NewPCG(1, 2)), 1, 16).Values()
	d := &direction.Direction{Name: "d", Layer: 1, Value: value, Probe: direction.Probe{Key: value}}
	path := filepath.Join(t.TempDir(), "d.patch")
	Must(0, d.Save(t.Context(), TinyOf(family), path))
	return path, d
}

func TestSteeringLeavesAsABiasOrAControlVector(t *testing.T) {
	t.Chdir(t.TempDir())
	patch, d := steeringFile(t, "gpt2")
	want := Next(Must(d.Steer(t.Context(), TinyGPT2(), 2)), "Hi there")
	for _, out := range []string{"folder", "file.gguf --type F32"} {
		object(t, "out", strings.Fields("export --model "+TinyGPT2Dir()+" --steer "+patch+"=2 --out "+out)...)
		AllNear(t, out, Next(Must(yat.Open(t.Context(), strings.Fields(out)[0])), "Hi there"), want, 1e-4)
	}

	patch, d = steeringFile(t, "llama")
	export := []string{"export", "--model", TinyDir("llama"), "--steer", patch + "=2", "--out", "llama.gguf"}
	refused(t, "--control-vector", export...)
	object(t, "control_vector", append(export, "--control-vector", "d.gguf")...)
	model := Must(yat.Open(t.Context(), "llama.gguf"))
	set, _, err := direction.Open("d.gguf", model)
	AllNear(t, "with the control vector", Next(Must(Must(set, err).Steer(t.Context(), model, 1)), "Hi there"),
		Next(Must(d.Steer(t.Context(), TinyOf("llama"), 2)), "Hi there"), 1e-4)

	Must(0, d.GatedBy(d).Save(t.Context(), TinyOf("llama"), patch))
	refused(t, "has a gate", append(export, "--control-vector", "gated.gguf", "--force")...)
	refused(t, "only a GGUF file", "export", "--out", "x", "--type", "Q8_0")
	refused(t, "no GGUF file", "export", "--out", "x.gguf", "--adapter")
}

func TestFactsAsSlotsAreRefusedWithTheirRemedy(t *testing.T) {
	slots := yat.Memory{Kind: nn.Triggered, Splice: nn.BesideFFN, Values: yat.Filled(1, 1, 16)}
	slots.Names = &names.Table{Of: [][]string{{"Ann Lee"}}}
	Fails(t, Err(Must(TinyGPT2().WithMemory(0, slots)).Export(t.Context(), "")), "hold facts", "--method memit")
}

func TestADirectionIsRemovedInEveryFormAndOnEveryKindOfVerb(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, family := range []string{"llama", "gemma2"} { // The second has norms after its writes.
		patch, d := steeringFile(t, family)
		list := string(Must(json.Marshal(d.Value)))
		on := func(args ...string) []string { return append(args, "--model", TinyDir(family)) }
		attribute := func(flags ...string) any {
			return object(t, "", on(append([]string{"attribute", "--prompt", "The town"}, flags...)...)...)
		}
		want := attribute("--remove", patch)
		if alike(want, attribute()) {
			t.Errorf("%s: removing the direction changes nothing", family)
		}
		for _, form := range []string{list, File(t, "d.json", list)} {
			if !alike(attribute("--remove", form), want) {
				t.Errorf("%s: --remove %.20s differs", family, form)
			}
		}

		// A text that was taught before the removal, or after it, still fires.
		say := on("generate", "--prompt", "The town", "--temperature", "0", "--tokens", "1", "--remove", patch)
		for _, flags := range [][]string{nil, {"--remove", patch}} {
			teach := on("remember", "--prompt", "The town", "--text", " a", "--out", "a.patch", "--force")
			object(t, "", append(teach, flags...)...)
			if text := object(t, "", append(say, "--patch", "a.patch")...)["text"]; text != " a" {
				t.Errorf("%s, taught with %v, says %q", family, flags, text)
			}
		}

		server := Must(explorer.New(TinyOf(family), explorer.Options{Corpus: "To be", Token: "t"}))
		post := func(removal string) (result any, status int) {
			w, body := httptest.NewRecorder(), strings.NewReader(`{"prompt": "The town", "remove": [`+removal+`]}`)
			server.ServeHTTP(w, httptest.NewRequest("POST", "http://localhost/api/attribute?token=t", body))
			Must(0, json.Unmarshal(w.Body.Bytes(), &result))
			return result, w.Code
		}
		if got, _ := post(`{"vector": ` + list + `}`); !alike(got, want) {
			t.Errorf("%s: the route gives %v", family, got)
		}
		for _, bad := range []string{`{}`, `{"vector": [1]}`, `{"name": "` + patch + `"}`} {
			if got, status := post(bad); status != 400 {
				t.Errorf("%s gives %v", bad, got)
			}
		}
		server.Close()
	}
	refused(t, "has 2 numbers", "tokens", "--prompt", "a", "--remove", "[1, 2]")
	refused(t, "JSON list", "tokens", "--prompt", "a", "--remove", "[1, x]")
	refused(t, "no file", "tokens", "--prompt", "a", "--remove", "missing.patch")
}
