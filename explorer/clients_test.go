package explorer

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

// An exchange is a request, and what the library answers.
type exchange struct {
	verb, body string
	want       any
}

func exchanges(ctx context.Context, base *yat.Model) (all []exchange) {
	for i := range 24 { // More variants than the server keeps, so that it drops them all the time.
		prompt, model := data.Soliloquy[8+i:][:3+i%5], base
		query := whitebox.Query{Prompt: prompt}
		changes := fmt.Sprintf(`{"kind": "slot", "layer": %d, "index": %d, "gain": %[2]d}`, i%2, i)
		if i%8 == 0 {
			model = Must(whitebox.Remember(model, prompt, "ay")).Model
			changes += fmt.Sprintf(`, {"kind": "line", "prompt": %q, "text": "ay"}`, prompt)
		}
		model = Must(teach.Scale(ctx, model, teach.Gain{Layer: i % 2, Index: i, Factor: float64(i)})).Model
		add := func(verb, more string, want any) {
			var decoded any
			if err := json.Unmarshal(Must(json.Marshal(want)), &decoded); err != nil {
				panic(err)
			}
			all = append(all, exchange{verb, fmt.Sprintf(`{%s "changes": [%s]}`, more, changes), decoded})
		}
		asked := fmt.Sprintf(`"prompt": %q,`, prompt)
		add("lens", asked, Must(whitebox.LogitLensAt(ctx, model, whitebox.LensRequest{Query: query})))
		add("attribute", asked, Must(whitebox.AttributeAt(ctx, model, whitebox.AttributeRequest{Query: query})))
		add("attention", asked, Must(whitebox.Attention(ctx, model, whitebox.AttentionRequest{Query: query})))
		text := Must(model.Generate(ctx, prompt, yat.Sampling{Tokens: 2}))
		add("generate", asked+`"tokens": 2, "temperature": 0,`, generated{text})
		writes := Must(whitebox.Read(base, 1, whitebox.ReadOptions{Slots: []int{i}})).Slots[0].Writes
		add("card", fmt.Sprintf(`"layer": 1, "slot": %d,`, i), map[string]any{"writes": writes})
		add("slots", fmt.Sprintf(`"slot": %d, "order": "rate",`, i), map[string]any{"total": 2})
	}
	return all
}

// holds reports whether got has all that want has, to rounding.
func holds(got, want any) bool {
	same := true
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for name := range want {
			same = same && holds(fields[name], want[name])
		}
	case []any:
		items, _ := got.([]any)
		same = len(items) == len(want)
		for i := range want {
			same = same && holds(items[i], want[i])
		}
	case float64:
		number, ok := got.(float64)
		same = ok && math.Abs(number-want) <= 1e-4*max(1, math.Abs(want))
	default:
		same = got == want
	}
	return same
}

func TestConcurrentClientsGetRightAnswers(t *testing.T) {
	const clients, rounds, each = 8, 5, 50 // 2,000 requests
	e := start(t, Tiny(yat.Yat, 1), Options{Corpus: strings.Repeat(data.Soliloquy, 4)})
	server := httptest.NewServer(e)
	defer server.Close()
	good := exchanges(t.Context(), e.model)
	send := func(ctx context.Context, verb, body string) (int, []byte) {
		address := server.URL + "/api/" + verb + "?token=secret"
		request := Must(http.NewRequestWithContext(ctx, "POST", address, strings.NewReader(body)))
		response, err := server.Client().Do(request)
		if err != nil {
			return 0, []byte(err.Error())
		}
		defer response.Body.Close()
		answer, _ := io.ReadAll(response.Body)
		return response.StatusCode, answer
	}
	client := func(rng *rand.Rand) {
		for turn := range each {
			var got any
			switch bad, x := badRequests[rng.IntN(len(badRequests))], good[rng.IntN(len(good))]; {
			case turn%10 != 0:
				_, answer := send(t.Context(), x.verb, x.body)
				if json.Unmarshal(answer, &got) != nil || !holds(got, x.want) {
					t.Errorf("%s %s gave %.200s", x.verb, x.body, answer)
				}
			case rng.IntN(2) == 0:
				if status, answer := send(t.Context(), bad.verb, bad.body); status != bad.status {
					t.Errorf("%s %.80s gave %d %s", bad.verb, bad.body, status, answer)
				}
			default:
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(1+rng.IntN(20))*time.Millisecond)
				send(ctx, "generate", fmt.Sprintf(`{"prompt": "To", "tokens": 1000, "stream": %t}`, rng.IntN(2) == 0))
				cancel()
			}
		}
	}
	var heaps []float64
	var compiled []int
	for round := range uint64(rounds) {
		var running sync.WaitGroup
		for number := range uint64(clients) {
			running.Go(func() { client(rand.New(rand.NewPCG(round, number))) })
		}
		running.Wait()
		e.background.Wait()
		heaps = append(heaps, liveMebibytes(t, e))
		compiled = append(compiled, Must(e.model.Runtime()).Compilations())
	}
	t.Logf("the heap after each 400 requests: %.1f MiB, with %d programs compiled", heaps, compiled)
	// Batches of new sizes keep compiling programs for a while. Those are kept, up to a limit.
	const mebibytesPerProgram = 0.25
	if heaps[rounds-1] > heaps[1]+2+mebibytesPerProgram*float64(compiled[rounds-1]-compiled[1]) {
		t.Error("memory grows")
	}
}

// liveMebibytes waits for abandoned requests to end, and weighs the heap.
func liveMebibytes(t *testing.T, e *Explorer) float64 {
	if err := e.admitted.Acquire(t.Context(), maxWaiting); err != nil {
		t.Fatal(err)
	}
	defer e.admitted.Release(maxWaiting)
	for range 3 { // Pools and cleanups let go one collection later.
		runtime.GC()
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}
