package explorer

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

type generated struct {
	Text string `json:"text"`
}

func start(t *testing.T, model *yat.Model, o Options) *Explorer {
	o.Token = "secret"
	e := Must(New(model, o))
	t.Cleanup(e.Close)
	return e
}

func tiny(t *testing.T) *Explorer {
	return start(t, Tiny(yat.SwiGLU, 1), Options{Corpus: data.Soliloquy})
}

func requestFor(ctx context.Context, verb, body string) *http.Request {
	address := "http://localhost/api/" + verb + "?token=secret"
	return httptest.NewRequestWithContext(ctx, "POST", address, strings.NewReader(body))
}

func post(e *Explorer, verb, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	e.ServeHTTP(w, requestFor(context.Background(), verb, body))
	return w
}

func result[T any](t *testing.T, e *Explorer, verb, body string) (decoded T) {
	t.Helper()
	if w := post(e, verb, body); w.Code != http.StatusOK || json.Unmarshal(w.Body.Bytes(), &decoded) != nil {
		t.Fatalf("%s %s: %d %s", verb, body, w.Code, w.Body)
	}
	return decoded
}

func TestOnlyItsOwnPageGetsIn(t *testing.T) {
	e := start(t, Tiny(yat.Yat, 1), Options{Corpus: "To be", Hosts: []string{"lab.test"}})
	for _, c := range []struct {
		address, header, value string
		status                 int
	}{
		{"localhost:1/?token=secret", "", "", 200},
		{"[::1]:2/?token=secret", "Origin", "http://[::1]:2", 200},
		{"LAB.test/", "Authorization", "Bearer secret", 200},
		{"127.0.0.1/web/app.js", "", "", 200},
		{"localhost/", "", "", 401},
		{"localhost/api/model?token=secre", "", "", 401},
		{"localhost/api/model", "Authorization", "Bearer ", 401},
		{"other.test/?token=secret", "", "", 403},
		{"localhost.other.test/web/app.js", "", "", 403},
		{"localhost:1/?token=secret", "Origin", "http://localhost:2", 403},
		{"localhost/?token=secret", "Origin", "null", 403},
		{"localhost/api/model?token=secret", "", "", 405},
		{"localhost/explorer.go?token=secret", "", "", 404},
		{"localhost/web/../api/model", "", "", 307},
	} {
		w, r := httptest.NewRecorder(), httptest.NewRequest("GET", "http://"+c.address, nil)
		r.Header.Set(c.header, c.value)
		if e.ServeHTTP(w, r); w.Code != c.status || w.Header().Get("Content-Security-Policy") == "" {
			t.Errorf("%v: status %d", c, w.Code)
		}
	}
}

var badRequests = []struct {
	verb, body, cause string
	status            int
}{
	{"lens", `{"prompt": ""}`, "empty", 400},
	{"lens", `{"prompt": "café"}`, "'é'", 400},
	{"lens", "{\"prompt\": \"\xe8\"}", "UTF-8", 400},
	{"lens", `{"prompt": "To"`, "JSON", 400},
	{"lens", `{"prompt": 1}`, "prompt", 400},
	{"lens", `{"prompt": "To", "model": "m.safetensors"}`, "model", 400},
	{"lens", `{"prompt": "To", "top": 101}`, "at most 100", 413},
	{"lens", `{"prompt": "` + strings.Repeat("e", 257) + `"}`, "at most 256", 413},
	{"lens", `{"prompt": "` + strings.Repeat("e", 1<<16) + `"}`, "bytes", 413},
	{"attribute", `{"prompt": "To", "token_id": -1}`, "from 0", 400},
	{"attention", `{"prompt": "To", "layer": 2}`, "from 0 to 1", 400},
	{"activations", `{"prompt": "To", "slots": [24]}`, "23", 400},
	{"graph", `{"prompt": "To", "nodes": 100000}`, "500", 400},
	{"lens", `{"token_ids": [0` + strings.Repeat(",0", 256) + `]}`, "at most 256", 413},
	{"generate", `{"prompt": "To", "tokens": 1001}`, "at most 1000", 413},
	{"generate", `{"prompt": "To", "position": 2}`, "from 0 to 1", 400},
	{"generate", `{"prompt": "To", "temperature": -1, "stream": true}`, "temperature", 400},
	{"card", `{"layer": -1}`, "from 0 to 1", 400},
	{"slots", `{"offset": -1}`, "negative", 400},
	{"slots", `{"order": "size"}`, "rate", 400},
	{"patch", `{}`, "no changes", 400},
	{"patch", `{"changes": [{"kind": "head", "index": 2, "gain": 0}]}`, "from 0 to 1", 400},
	{"patch", `{"changes": [{"kind": "slot", "gain": 1e30}]}`, "gain", 400},
	{"patch", `{"changes": [{"kind": "slot"}]}`, "gain", 400},
	{"patch", `{"changes": [{"kind": "file"}]}`, "slot, head", 400},
	{"patch", `{"changes": [{}` + strings.Repeat(",{}", 32) + `]}`, "at most 32", 413},
	{"lens", `{"prompt": "To", "changes": [{"kind": "line", "prompt": "To", "text": "e"}, ` +
		`{"kind": "fact", "prompt": "To be", "subject": "Bob", "text": "e"}]}`, "Bob", 400},
	{"fly", `{}`, "attribute", 404},
}

func TestBadRequestsAreToldWhy(t *testing.T) {
	e := tiny(t)
	for _, bad := range badRequests {
		var told failure
		w := post(e, bad.verb, bad.body)
		err := json.Unmarshal(w.Body.Bytes(), &told)
		if err != nil || w.Code != bad.status || !strings.Contains(told.Error, bad.cause) {
			t.Errorf("%s %.80s: %d %s", bad.verb, bad.body, w.Code, w.Body)
		}
	}
	Fails(t, Err(New(e.model, Options{Corpus: "café"})), "corpus", "'é'")
}

func TestAFaultOrACrowdEndsNothing(t *testing.T) {
	var log strings.Builder
	e := start(t, Tiny(yat.Yat, 1), Options{Corpus: "To be", Log: &log})
	faulty := e.verbs["memories"]
	faulty.Run = func(context.Context, *yat.Model, any) (any, error) { panic("broken") }
	e.verbs["fault"] = faulty
	for range maxWaiting + 1 {
		if w := post(e, "fault", ""); w.Code != 500 || !strings.Contains(log.String(), "broken") {
			t.Fatal(w.Code, w.Body)
		}
	}
	e.admitted.TryAcquire(maxWaiting)
	crowded := post(e, "lens", `{"prompt": "To"}`).Code
	e.admitted.Release(maxWaiting)
	if after := post(e, "lens", `{"prompt": "To"}`).Code; crowded != 429 || after != 200 {
		t.Errorf("status %d in a crowd, and %d after", crowded, after)
	}
}

// A leaver is a client that goes away once it has some of its answer.
type leaver struct {
	*httptest.ResponseRecorder
	leave func()
}

func (l leaver) Flush() { l.leave() }

func TestAnAbandonedRequestStops(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	w := leaver{httptest.NewRecorder(), leave}
	tiny(t).ServeHTTP(w, requestFor(ctx, "generate", `{"prompt": "To", "tokens": 1000, "stream": true}`))
	if pieces := strings.Count(w.Body.String(), `"text"`); pieces < 1 || pieces > 3 {
		t.Errorf("it wrote %d pieces", pieces)
	}
}

func TestGainsEqualEditsAndCompileNothing(t *testing.T) {
	model := Tiny(yat.GELU, 1).On(Must(yat.NewRuntime("")))
	e := start(t, model, Options{Corpus: "To be"})
	e.background.Wait()
	move := func(gain float64) whitebox.Attribution {
		changes := fmt.Sprintf(`"changes": [{"kind": "slot", "layer": 0, "index": 3, "gain": %g}, `+
			`{"kind": "head", "layer": 1, "index": 1, "gain": %[1]g}]`, gain)
		result[generated](t, e, "generate", `{"prompt": "To be", "tokens": 5, `+changes+`}`)
		return result[whitebox.Attribution](t, e, "attribute", `{"prompt": "To be", "token_id": 0, `+changes+`}`)
	}
	move(1)
	runtime := Must(model.Runtime())
	before, off, up := runtime.Compilations(), move(0), move(7.5)
	if compiled := runtime.Compilations() - before; compiled != 0 {
		t.Errorf("two moves compiled %d programs", compiled)
	}
	for gain, got := range map[float32]whitebox.Attribution{0: off, 7.5: up} {
		edits := []yat.Edit{
			{Site: yat.Slots.At(0), Position: yat.Everywhere, Only: []int{3}, Scale: []float32{gain}},
			{Site: yat.Heads.At(1), Position: yat.Everywhere, Only: []int{1}, Scale: []float32{gain}},
		}
		row := yat.Row{Tokens: Must(model.Encode("To be")), Edits: edits}
		Near(t, "logit", got.Logit, float64(Must(model.NextLogits(t.Context(), row)).Row(0)[0]), 1e-4)
	}
}

func TestAPatchHoldsEveryKindOfChange(t *testing.T) {
	e := start(t, TinyGPT2(), Options{Corpus: "To be"})
	changes := `"changes": [{"kind": "slot", "layer": 0, "index": 3, "gain": 4},
		{"kind": "head", "layer": 1, "index": 0, "gain": 0},
		{"kind": "line", "prompt": "The town", "text": " met"},
		{"kind": "fact", "prompt": "Anna is", "subject": "Anna", "text": "the"}]`
	file := File(t, "p", post(e, "patch", "{"+changes+"}").Body.String())
	patched := Must(e.model.WithPatch(Must(yat.LoadPatch(file))))
	for _, prompt := range []string{"The town", "Anna is", "a"} {
		body := fmt.Sprintf(`{"prompt": %q, "token_id": 0, %s}`, prompt, changes)
		got := result[whitebox.Attribution](t, e, "attribute", body).Logit
		Near(t, prompt, got, float64(Next(patched, prompt)[0]), 1e-4)
		if float32(got) == Next(e.model, prompt)[0] {
			t.Errorf("%q is unchanged", prompt)
		}
	}
}

func TestTheIndexIsCached(t *testing.T) {
	for _, corpus := range []string{data.Soliloquy, ""} {
		o := Options{Corpus: corpus, CacheDir: t.TempDir()}
		// run returns every card, and whether they took any work.
		run := func() (string, bool) {
			runtime := Must(yat.NewRuntime("go"))
			defer runtime.Close()
			e := start(t, Tiny(yat.Yat, 1).On(runtime), o)
			e.background.Wait()
			now := result[progress](t, e, "index", "")
			if now.Stage != "" || now.Error != "" || now.Tokens < len(data.Soliloquy) {
				t.Fatalf("%+v", now)
			}
			worked := runtime.Compilations() > 0
			return post(e, "slots", `{"text": "e", "order": "effect", "count": 48}`).Body.String(), worked
		}
		first, _ := run()
		if cached, worked := run(); cached != first || worked || !strings.Contains(first, "divergence") {
			t.Errorf("the second run worked: %t, and gave %.200s", worked, cached)
		}
		if err := os.Truncate(Must(filepath.Glob(o.CacheDir + "/*.index"))[0], 5000); err != nil {
			t.Fatal(err)
		}
		if _, worked := run(); !worked {
			t.Error("a damaged cache was used")
		}
	}
}

func TestIndexingGivesWayToRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requests traffic
		began := time.Now()
		requests.awaitLull(t.Context())
		idle := time.Since(began)
		requests.begin()
		time.AfterFunc(time.Minute, requests.end)
		requests.awaitLull(t.Context())
		if busy := time.Since(began); idle != 0 || busy < time.Minute || busy > time.Minute+time.Second {
			t.Errorf("it waited %v when idle, and %v for a request of a minute", idle, busy)
		}
	})
}

func TestARequestInterruptsBackgroundWorkButDoesNotStarveIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requests traffic
		attempts := 0
		err := requests.inLull(t.Context(), func(ctx context.Context) error {
			attempts++
			requests.begin()
			requests.end()
			return ctx.Err()
		})
		if err != nil || attempts < 2 {
			t.Errorf("%v after %d attempts", err, attempts)
		}
	})
}

func TestASavedPageKeepsTextAsText(t *testing.T) {
	const markup = "</script><script>alert(1)</script><!--"
	corpus := strings.NewReader(markup)
	catalogue := Must(whitebox.Contexts(t.Context(), TinyGPT2(), 1, corpus, whitebox.ContextOptions{}))
	page := string(Must(Page(catalogue, markup, markup)))
	if strings.Count(page, "<script") != 3 || strings.Contains(page, "<!--") || strings.Contains(page, "http:") {
		t.Error("the page has other markup than its own")
	}
}

func TestNoRequestNamesAFile(t *testing.T) {
	check := func(name string, fields reflect.Type) {
		for _, field := range reflect.VisibleFields(fields) {
			kind := field.Type.String()
			if (strings.HasSuffix(kind, "verbs.Path") || kind == "verbs.Output") && field.Tag.Get("json") != "-" {
				t.Errorf("%s takes the file %s from a client", name, field.Name)
			}
		}
	}
	e := tiny(t)
	for name, route := range e.verbs {
		check(name, route.Request)
	}
	if w := post(e, "peak", `{"path": "explorer_test.go"}`); w.Code != http.StatusBadRequest {
		t.Error(w.Code, w.Body)
	}
}

func TestAVerbsFileCanBeAskedFor(t *testing.T) {
	e := tiny(t)
	fetch := func(verb, file, body string) []byte {
		w, r := httptest.NewRecorder(), requestFor(t.Context(), verb, body)
		r.URL.RawQuery += "&file=" + file
		e.ServeHTTP(w, r)
		return w.Body.Bytes()
	}
	if image := fetch("attention", "png", `{"prompt": "To be"}`); !bytes.HasPrefix(image, []byte("\x89PNG")) {
		t.Errorf("the figure is %.80q", image)
	}
	corpus := strconv.Quote(strings.Repeat(data.Soliloquy, 2))
	file := fetch("remember", "out.patch", `{"prompt": "To be", "text": "k", "corpus": `+corpus+`}`)
	patched := Must(e.model.WithPatch(Must(yat.LoadPatch(File(t, "p", string(file))))))
	if got := Must(patched.Generate(t.Context(), "To be", yat.Sampling{Tokens: 1})); got != "k" {
		t.Errorf("the patch gives %q", got)
	}
	refusal := fetch("attention", "..%2Fpng", `{"prompt": "To be"}`)
	if !bytes.Contains(refusal, []byte("writes no file")) {
		t.Errorf("another name gives %.80q", refusal)
	}
}

func TestAStoppedIndexGoesOnToTheSameCards(t *testing.T) {
	model, o := Tiny(yat.SwiGLU, 1), Options{Corpus: data.Soliloquy, CacheDir: t.TempDir()}
	ctx, stop := context.WithCancel(t.Context())
	stopped := Must(newIndexer(model, o, &traffic{}))
	stopped.giveWay = func(context.Context) {
		if stopped.index.Load().Tokens() > 100 {
			stop()
		}
	}
	stopped.run(ctx)
	e := start(t, model, o)
	e.background.Wait()
	want := Must(whitebox.Contexts(t.Context(), model, 1, strings.NewReader(o.Corpus), whitebox.ContextOptions{}))
	var wanted any
	err := json.Unmarshal(Must(json.Marshal(want.Cards[5])), &wanted)
	if err != nil || stopped.index.Load().Tokens() == want.Tokens {
		t.Fatal("it was not stopped", err)
	}
	if got := result[any](t, e, "card", `{"layer": 1, "slot": 5}`); !holds(got, wanted) {
		t.Errorf("the card is %v, want %v", got, wanted)
	}
}

func TestSampledTextGivesWayAndGoesOnToTheSameCards(t *testing.T) {
	model := Tiny(yat.GELU, 1)
	pauses := map[int]int{} // by the tokens indexed so far
	// index runs until it has so many tokens, and returns the last layer's tallies.
	index := func(folder string, tokens int) string {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		x := Must(newIndexer(model, Options{CacheDir: folder}, &traffic{}))
		x.giveWay = func(context.Context) {
			if pauses[x.index.Load().Tokens()]++; x.index.Load().Tokens() >= tokens {
				stop()
			}
		}
		x.run(ctx)
		return fmt.Sprint(x.index.Load().Tokens(), Must(x.index.Load().Tallies(1)))
	}
	window, folder := model.TextWindow(), t.TempDir()
	whole := index(t.TempDir(), 20*window)
	if pauses[0] < 8 || pauses[8] == 0 || window <= 8 {
		t.Errorf("it should pause at each token, and read the first 8 before it writes more: %v", pauses)
	}
	if part := index(folder, 3*window); part == whole || index(folder, 20*window) != whole {
		t.Error("an index that was stopped within a round differs from one that was not")
	}
}

// withMemories has a fact, and a line whose prompt fires that fact's slot.
func withMemories(t *testing.T) *whitebox.Remembered {
	return Must(whitebox.RememberAll(t.Context(), Must(yat.Shakespeare()), []whitebox.Lesson{
		{Context: "Romeo s", Subject: "Romeo", Continuation: "w"}, {Context: "O Romeo, g", Continuation: "zq"},
	}))
}

func TestGainsAndAModelsOwnMemoriesBothHold(t *testing.T) {
	taught := withMemories(t)
	e, fact, line := start(t, taught.Model, Options{Corpus: "To be"}), taught.Memories[0], taught.Memories[1]
	head := `{"kind": "head", "gain": 0.5}`
	off := func(m teach.Memory) string {
		return fmt.Sprintf(`{"kind": "slot", "layer": %d, "index": %d, "gain": 0}`, m.Layer, m.Slots[0])
	}
	const lesson = `{"kind": "line", "prompt": "To b", "text": "x"}`
	for _, c := range []struct {
		changes    []string
		fact, line bool
	}{
		{[]string{head}, true, true},
		{[]string{off(fact)}, false, true},
		{[]string{off(line), lesson}, true, false},
		{[]string{off(line), off(fact), head, lesson}, false, false},
	} {
		changes := `"changes": [` + strings.Join(c.changes, ",") + "]"
		file := File(t, "p", post(e, "patch", "{"+changes+"}").Body.String())
		patched := Must(e.model.WithPatch(Must(yat.LoadPatch(file))))
		for i, holds := range []bool{c.fact, c.line} {
			m := taught.Memories[i]
			body := fmt.Sprintf(`{"prompt": %q, "tokens": 1, "temperature": 0, %s}`, m.Context, changes)
			said := result[generated](t, e, "generate", body).Text
			if (said == m.Continuation[:1]) != holds ||
				said != Must(patched.Generate(t.Context(), m.Context, yat.Sampling{Tokens: 1})) {
				t.Errorf("with %s, %q goes on with %q", changes, m.Context, said)
			}
		}
	}
}

func TestTextGoesOnFromAPosition(t *testing.T) {
	e := tiny(t)
	got := result[generated](t, e, "generate", `{"prompt": "To be, or", "position": 3, "tokens": 9}`).Text
	if want := Must(e.model.Generate(t.Context(), "To b", yat.Sampling{Tokens: 9, Temperature: 0.8})); got != want {
		t.Errorf("it wrote %q, want %q", got, want)
	}
}

func TestAStoppedServerSaysSo(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	e, midway, before := tiny(t), leaver{httptest.NewRecorder(), stop}, httptest.NewRecorder()
	e.ServeHTTP(midway, requestFor(ctx, "generate", `{"prompt": "To", "tokens": 1000, "stream": true}`))
	e.ServeHTTP(before, requestFor(ctx, "lens", `{"prompt": "To"}`))
	for _, w := range []*httptest.ResponseRecorder{midway.ResponseRecorder, before} {
		if !strings.Contains(w.Body.String(), "the server was stopped") {
			t.Error(w.Body)
		}
	}
}

func TestAnEffectMeasuredOnRequestIsCached(t *testing.T) {
	model, o := Tiny(yat.GELU, 1), Options{Corpus: strings.Repeat(data.Soliloquy, 20), CacheDir: t.TempDir()}
	e := start(t, model, o)
	for e.index.index.Load().Tokens() == 0 {
		time.Sleep(time.Millisecond)
	}
	e.stop() // before the background measures anything, as on a large model
	e.background.Wait()
	want := result[whitebox.Card](t, e, "card", `{"slot": 5, "measure": true}`).Effect
	e.Close()
	next := Must(newIndexer(model, o, &traffic{}))
	next.openCache()
	if got := Must(next.index.Load().Tallies(0, 5))[0].Effect; got != want || want.LossTokens == 0 {
		t.Errorf("the effect is %v, want %v", got, want)
	}
}

func TestASliderKeepsAFactsValue(t *testing.T) {
	v := newVariants(Must(yat.Shakespeare()))
	fact := change{Kind: "fact", Prompt: "Romeo s", Subject: "Romeo", Text: "w"}
	values := func(changes ...change) []float32 {
		variant := Must(v.with(t.Context(), changes))
		if !slices.Equal(variant.Held, []bool{true}) {
			t.Errorf("with %d changes the fact is lost", len(changes))
		}
		return variant.Model.Written().Memories[0].Values.Values()
	}
	if !slices.Equal(values(change{Kind: "head", Gain: new(0.8)}, fact), values(fact)) {
		t.Error("the value was searched for again")
	}
}

func TestAGatedSlotIsShownWithTheSignThatItFiresWith(t *testing.T) {
	e := tiny(t)
	e.background.Wait()
	signs := Must(lens.SignsOn(t.Context(), e.model, Must(e.model.Encode(" e"))))
	cards := result[found](t, e, "slots", `{"text": "e", "within": "writes", "count": 48}`).Cards
	for _, card := range cards {
		writes := lens.Words(card.Writes.Tokens()).Has("e")
		if card.Sign != signs[card.Layer][card.Slot.Slot] || card.Suppresses == writes {
			t.Errorf("it suppresses: %t, and is\n%s", card.Suppresses, card.Slot)
		}
	}
	first := slices.IndexFunc(cards, func(card foundCard) bool { return card.Suppresses })
	if first < 1 || slices.ContainsFunc(cards[first:], func(card foundCard) bool { return !card.Suppresses }) {
		t.Errorf("the slots that suppress it should come last, and start at %d of %d", first, len(cards))
	}

	up := result[slotCard](t, e, "card", `{"layer": 1, "slot": 5, "sign": 1}`)
	down := result[slotCard](t, e, "card", `{"layer": 1, "slot": 5, "sign": -1}`)
	if up.Contexts[0].Peak() <= 0 || down.Contexts[0].Peak() >= 0 || !slices.Equal(up.Writes, down.Opposite) {
		t.Errorf("led by each sign, the card is\n%s\n%s", up, down)
	}
}

func TestASearchFindsASelectiveSlotWithNoCorpusAndNoSlotThatIsAlwaysOn(t *testing.T) {
	model := Tiny(yat.ReLU, 1)
	// With no positions and no attention, the first FFN sees only the token. Slot 0 is always on, and slot 1's key
	// is what the FFN sees of a comma.
	weights := model.Weights()
	weights.Positions = yat.Filled(0, weights.Positions.Shape()...)
	mix := &weights.Blocks[0].Mix
	mix.Weight = yat.Filled(0, mix.Weight.Shape()...)
	site := yat.FFNInput.At(0)
	pass := yat.Pass{Rows: yat.Rows(Must(model.Encode(","))), Record: []yat.Site{site}}
	comma := Must(Must(model.WithWeights(weights)).Run(t.Context(), pass)).Last(site).Row(0)
	ffn := &weights.Blocks[0].Memories[0]
	ffn.Keys = ffn.Keys.Edited(func(keys []float32) {
		clear(keys)
		for i, value := range comma {
			keys[i*ffn.Slots()+1] = value / float32(vec.Dot(comma, comma))
		}
	})
	ffn.KeyBias = ffn.KeyBias.Edited(func(biases []float32) {
		clear(biases)
		biases[0] = 1
		biases[1] = -0.9
	})
	e := start(t, Must(model.WithWeights(weights)), Options{Corpus: "To be"})
	e.background.Wait()
	cards := result[found](t, e, "slots", `{"text": ",", "within": "fires", "layer": 0}`).Cards
	if len(cards) != 1 || cards[0].Slot.Slot != 1 || cards[0].Fired == nil {
		t.Errorf("it found %v", cards)
	}
}
