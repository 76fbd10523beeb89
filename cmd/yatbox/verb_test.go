package main

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"math"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/explorer"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/verbs"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/whitebox/direction"
	"github.com/yatbox/yatbox/yat"
)

// asked has, for each verb, a command line and the same request as JSON. TEXT and TASK stand for long values.
var asked = map[string][2]string{
	"tour":        {"", ``},
	"generate":    {"--prompt To --tokens 5 --seed 3", `"prompt": "To", "tokens": 5, "seed": 3`},
	"tokens":      {"--prompt To", `"prompt": "To"`},
	"eval":        {"--corpus TEXT --base BASE", `"corpus": TEXT`},
	"diff":        {"--prompt To --token e --base BASE", `"prompt": "To", "token": "e"`},
	"probe":       {"ay --prompt To", `"name": "ay", "prompt": "To"`},
	"run":         {"EXPERIMENT", experiment},
	"read":        {"--layer 0 --writes e", `"layer": 0, "writes": "e"`},
	"contexts":    {"--corpus TEXT --slot 3 --loss-tokens 32", `"corpus": TEXT, "slots": [3], "loss_tokens": 32`},
	"search":      {"--text be --top 3", `"text": "be", "top": 3`},
	"activations": {"--prompt To --slot 1,2", `"prompt": "To", "slots": [1, 2]`},
	"lens":        {"--prompt To --position 0", `"prompt": "To", "position": 0`},
	"lenses":      {"--slots 2 --rows 1", `"slots": 2, "rows": 1`},
	"attention":   {"--prompt To --head 1", `"prompt": "To", "head": 1`},
	"prototypes":  {"--corpus TEXT --tokens 99", `"corpus": TEXT, "tokens": 99`},
	"peak":        {"TEXT", `"text": TEXT`},
	"novelty":     {"TEXT", `"text": TEXT`},
	"record":      {"TEXT --site slots --out OUT", `"text": TEXT, "site": "slots"`},
	"attribute":   {"--prompt To --versus id:3", `"prompt": "To", "versus": "id:3"`},
	"graph":       {"--prompt To --nodes 9 --slot 1:2", `"prompt": "To", "nodes": 9, "slot": {"layer": 1, "slot": 2}`},
	"explain":     {"--prompt To --corpus TEXT", `"prompt": "To", "corpus": TEXT`},
	"trace":       {"--prompt To,be --subject To", `"prompt": "To,be", "subject": "To"`},
	"circuit":     {"--task TASK --nodes 4 --sizes 4", `"task": TASK, "nodes": 4, "sizes": [4]`},
	"intervene":   {"--task TASK --head 1.0", `"task": TASK, "heads": [{"layer": 1, "head": 0}]`},
	"remember":    {"--prompt To --text rub --corpus TEXT --out OUT", `"prompt": "To", "text": "rub", "corpus": TEXT`},
	"edit": {"--prompt To,b --subject To --answer ANSWER --method slots --out OUT",
		`"prompt": "To,b", "subject": "To", "answer": "ANSWER", "method": "slots"`},
	"layers": {"--prompt To,b --subject To --answer e --method slots",
		`"prompt": "To,b", "subject": "To", "answer": "e", "method": "slots"`},
	"direction": {"--examples EXAMPLES --name d --vector", `"examples": EXAMPLES, "name": "d", "vector": true`},
	"memories":  {"", ``},
	"forget":    {"--name k --out OUT", `"names": ["k"]`},
	"sae":       {"--corpus TEXT --tokens 600 --out OUT", `"corpus": TEXT, "tokens": 600`},
	"refit":     {"--corpus TEXT --slots 16 --tokens 300 --out OUT", `"corpus": TEXT, "slots": 16, "tokens": 300`},
	"calibrate": {"--corpus TEXT --out OUT", `"corpus": TEXT`},
}

const experiment = `"rows": [{"prompt": "To"}], "readouts": {"best": {"of": "logits", "position": -1, "top": 2}}`

// Those whose results tell of their files or their times.
var unlike = []string{"record", "sae", "calibrate"}

func TestEveryVerbIsACommandAndARouteAndCanBeCancelled(t *testing.T) {
	text := strings.Repeat(data.Soliloquy, 25)
	model := Must(whitebox.Remember(Tiny(yat.Yat, 1), "be", "k")).Model
	unit := slices.Repeat([]float32{0.25}, 16)
	steering := direction.Direction{Name: "ay", Value: unit, Probe: direction.Probe{Key: unit}}
	model = Must(steering.Steer(t.Context(), model, 0))
	base, basePath := Tiny(yat.Yat, 2), filepath.Join(t.TempDir(), "base")
	Must(0, base.Save(basePath))
	model = Must(whitebox.Calibrate(t.Context(), model, Must(yat.CorpusFor(model, text))))
	path, next := filepath.Join(t.TempDir(), "model"), func(prompt string) string {
		return Must(whitebox.Attribute(model, prompt)).Token
	}
	Must(0, model.Save(path))
	pairs := string(Must(json.Marshal(taskThatSlotsDo(t, model).Pairs)))

	server := Must(explorer.New(model, explorer.Options{Corpus: "To be", Token: "t", Base: base}))
	defer server.Close()
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for _, job := range verbs.All {
		for _, verb := range job.Verbs {
			t.Run(verb.Name, func(t *testing.T) {
				if verb.Name == "export" || verb.Name == "experts" { // These refuse this model, and have own tests.
					return
				}
				flags := strings.NewReplacer("EXAMPLES", File(t, "examples", examples), "TEXT", File(t, "text", text),
					"TASK", File(t, "task", pairs), "OUT", filepath.Join(t.TempDir(), "out"), "ANSWER", next("To,b"),
					"EXPERIMENT", File(t, "experiment", "{"+experiment+"}"), "BASE", basePath)
				args := append([]string{verb.Name, "--model", path},
					strings.Fields(flags.Replace(asked[verb.Name][0]))...)
				quick := slices.Contains([]string{"tokens", "memories"}, verb.Name)
				if status := run(stopped, args, nil, io.Discard, io.Discard); status != interruptedStatus && !quick {
					t.Errorf("after Ctrl-C the status is %d", status)
				}
				printed := object(t, "", args...)

				body := strings.NewReplacer("EXAMPLES", examples, "TEXT", strconv.Quote(text), "TASK",
					`{"pairs": `+pairs+`}`, "ANSWER", next("To,b")).Replace("{" + asked[verb.Name][1] + "}")
				address := "http://localhost/api/" + verb.Name + "?token=t" +
					map[string]string{"record": "&file=out"}[verb.Name]
				w := httptest.NewRecorder()
				server.ServeHTTP(w, httptest.NewRequest("POST", address, strings.NewReader(body)))
				var served map[string]any
				if _ = json.Unmarshal(w.Body.Bytes(), &served); w.Code != 200 || !slices.Contains(unlike, verb.Name) &&
					!alike(printed, served) {
					t.Errorf("status %d: %.300s\nand the command printed %.300s", w.Code, w.Body,
						Must(json.Marshal(printed)))
				}
			})
		}
	}
}

// alike compares JSON, to the rounding by which two runs may differ.
func alike(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, _ := b.(map[string]any)
		return maps.EqualFunc(a, b, alike)
	case []any:
		b, _ := b.([]any)
		return slices.EqualFunc(a, b, alike)
	case float64:
		b, ok := b.(float64)
		return ok && math.Abs(a-b) <= 1e-4*max(math.Abs(a), 1)
	}
	return a == b
}

// taskThatSlotsDo looks for one, since the model is random.
func taskThatSlotsDo(t *testing.T, model *yat.Model) (task circuit.Task) {
	next := func(prompt string) circuit.Tokens {
		return circuit.Tokens{Must(whitebox.Attribute(model, prompt)).Token}
	}
	for _, letter := range "abdefhiklmnopqrstuw" {
		a, b := "o T", "o "+string(letter)
		task.Pairs = []circuit.Pair{{Clean: a, Corrupt: b, Answer: next(a), Wrong: next(b)},
			{Clean: b, Corrupt: a, Answer: next(b), Wrong: next(a)}}
		if Err(circuit.Find(t.Context(), model, circuit.FindRequest{Task: task, Nodes: 4})) == nil {
			break
		}
	}
	return task
}
