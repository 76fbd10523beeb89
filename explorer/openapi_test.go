package explorer

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/danielgtaylor/huma/v2"
	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
)

func TestOpenAPIListsEveryVerb(t *testing.T) {
	e, w := tiny(t), httptest.NewRecorder()
	e.ServeHTTP(w, httptest.NewRequest("GET", "http://localhost/openapi.json?token=secret", nil))
	var api struct{ Paths map[string]any }
	err := json.Unmarshal(w.Body.Bytes(), &api)
	if err != nil || len(api.Paths) != len(e.verbs) || api.Paths["/api/graph"] == nil {
		t.Errorf("%v: %d paths for %d verbs", err, len(api.Paths), len(e.verbs))
	}
}

func TestEveryVerbsAnswerFitsItsSchema(t *testing.T) {
	text := fmt.Sprintf("%q", strings.Repeat(data.Soliloquy, 4))
	const (
		prompt = `"prompt": "Romeo s"`
		fact   = prompt + `, "subject": "Romeo", "answer": "w"`
		line   = `"changes": [{"kind": "line", "prompt": "To b", "text": "x"}]`
		steer  = `"changes": [{"kind": "direction", "name": "d", "strength": 1,
			"like": ["Ay!", "No!", "So!", "Go!", "Ho!"], "unlike": ["Ay?", "No?", "So?", "Go?", "Ho?"]}]`
		task = `"task": {"pairs": [{"clean": "my lo", "corrupt": "my la", "answer": ["r"],
			"wrong": ["d"], "verbatim": true},
			{"clean": "My lo", "corrupt": "My la", "answer": ["r"], "wrong": ["d"], "verbatim": true}]}`
	)
	requests := map[string][]string{
		"model": {""}, "index": {""}, "tokens": {prompt}, "lens": {prompt}, "attention": {prompt}, "tour": {""},
		"slots":    {"", `"text": "no such text"`},
		"card":     {"", `"layer": 2, "slot": 256, ` + line},
		"lessons":  {"", line},
		"memories": {"", line},
		"direction": {`"vector": true, "examples": [` + strings.Repeat(`{"positive": "Ay!", "negative": "Ay?"}, `, 4) +
			`{"positive": "No!", "negative": "No?"}]`},
		"probe":       {prompt + `, "name": "d", ` + steer},
		"diff":        {prompt + `, ` + steer, prompt + `, "token": "e", ` + steer},
		"forget":      {line},
		"generate":    {prompt + `, "tokens": 2`},
		"lenses":      {`"layers": [1], "slots": 2, "rows": 1`},
		"eval":        {`"corpus": ` + text, line + `, "corpus": ` + text},
		"run":         {`"rows": [{` + prompt + `}], "readouts": {"x": {}}`},
		"read":        {"", `"slots": [1]`},
		"contexts":    {`"slots": [1], "corpus": ` + text},
		"search":      {`"text": "lord"`},
		"activations": {prompt + `, "slots": [1]`},
		"prototypes":  {`"tokens": 256, "corpus": ` + text},
		"explain":     {prompt + `, "corpus": ` + text},
		"peak":        {`"text": "To be"`},
		"novelty":     {`"text": ` + text},
		"calibrate":   {`"corpus": "` + strings.Repeat("To be, ", 7400) + `"`},
		"refit":       {`"layers": [2], "slots": 8, "tokens": 128, "corpus": ` + text},
		"sae":         {`"latents": 8, "k": 2, "tokens": 512, "corpus": ` + text},
		"attribute":   {prompt, prompt + `, "token": "a", "versus": "e"`, task},
		"graph": {prompt + `, "nodes": 10`,
			prompt + `, "nodes": 10, "slot": {"layer": 1, "slot": 1, "position": 2}`},
		"trace":     {prompt + `, "subject": "Romeo"`},
		"circuit":   {task},
		"intervene": {task + `, "over": "heads"`, task + `, "heads": [{"layer": 0, "head": 1}]`},
		"remember":  {prompt + `, "text": "w", "corpus": ` + text},
		"edit":      {fact + `, "method": "slots"`},
		"layers":    {fact + `, "method": "slots"`},
		"patch":     nil, "record": nil, // They answer only with files.
		"export": nil, "experts": nil, // They refuse this model.
	}
	e := start(t, Must(yat.Shakespeare()), Options{Corpus: "To be"})
	for verb := range e.verbs {
		bodies, listed := requests[verb]
		if !listed {
			t.Errorf("this test needs a request for %s", verb)
		}
		for _, body := range bodies {
			t.Run(verb, func(t *testing.T) {
				var found huma.ValidateResult
				schema := e.api.Paths["/api/"+verb].Post.Responses["200"].Content[jsonType].Schema
				if schema.Ref == "" && schema.Type == "" && schema.OneOf == nil {
					t.Error("the schema says nothing")
				}
				huma.Validate(e.api.Components.Schemas, schema, huma.NewPathBuffer(nil, 0), huma.ModeReadFromServer,
					result[any](t, e, verb, "{"+body+"}"), &found)
				if len(found.Errors) > 0 {
					t.Errorf("%.80s: %.200s", body, found.Errors[0])
				}
			})
		}
	}
}
