package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"time"

	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/explorer"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/yat"
)

// A served is an explorer on loopback.
type served struct {
	*httptest.Server
	explorer *explorer.Explorer
}

func serveOn(model *yat.Model, corpus string) served {
	handler := must(explorer.New(model, explorer.Options{Corpus: corpus}))
	return served{httptest.NewServer(handler), handler}
}

func (s served) post(verb string, request fields) []byte {
	url := s.URL + "/api/" + verb + "?token=" + s.explorer.Token()
	body := bytes.NewReader(must(json.Marshal(request)))
	response := must(s.Client().Post(url, "application/json", body))
	answer := must(io.ReadAll(response.Body))
	check(response.Body.Close())
	if response.StatusCode != http.StatusOK {
		log.Fatal(string(answer))
	}
	return answer
}

func (s served) progress() (now struct {
	Stage       string
	Done, Total int
}) {
	check(json.Unmarshal(s.post("index", nil), &now))
	return now
}

// serve MODEL CORPUS PROMPT times the page's requests against their library calls, on an idle server,
// on one that is indexing, and on one that is sampling its default corpus. It counts what a slider's moves compile.
func serve(ctx context.Context, args []string) fields {
	model := must(yat.Open(ctx, args[0]))
	prompt := args[2]
	query := whitebox.Query{Prompt: prompt}
	last := model.LastLayer()
	means := must(circuit.OrdinaryMeans(ctx, model))
	works := []struct {
		verb    string
		request fields
		library func()
	}{
		{"lens", fields{"prompt": prompt}, func() {
			must(whitebox.LogitLensAt(ctx, model, whitebox.LensRequest{Query: query}))
		}},
		{"attribute", fields{"prompt": prompt, "largest": 10}, func() {
			must(whitebox.AttributeAt(ctx, model, whitebox.AttributeRequest{Query: query})).Largest(10)
		}},
		{"attention", fields{"prompt": prompt, "layer": last}, func() {
			must(whitebox.Attention(ctx, model, whitebox.AttentionRequest{Query: query, Layer: &last}))
		}},
		{"generate", fields{"prompt": prompt, "tokens": 20}, func() {
			must(model.Generate(ctx, prompt, yat.Sampling{Tokens: 20, Temperature: 0.8}))
		}},
		{"graph", fields{"prompt": prompt, "nodes": 60}, func() {
			must(circuit.Graph(ctx, model, circuit.GraphRequest{Prompt: prompt, Nodes: 60, Means: means}))
		}},
	}

	// Each timed call follows a pause in which the indexing, if it is on, starts again.
	rested := func(work func()) float64 {
		time.Sleep(time.Duration(220+rand.IntN(100)) * time.Millisecond)
		return seconds(work)
	}
	const repeats = 5
	times := map[string][]float64{}
	record := func(verb, how string, work func()) { times[verb+" "+how] = append(times[verb+" "+how], rested(work)) }
	result := fields{}
	// busy times requests while the server works in the background, and then stops that work.
	// The server goes on answering.
	busy := func(how, corpus string) served {
		server := serveOn(model, corpus)
		for server.progress().Done == 0 {
			time.Sleep(100 * time.Millisecond)
		}
		for _, work := range works {
			server.post(work.verb, work.request)
			for range repeats {
				record(work.verb, how, func() { server.post(work.verb, work.request) })
			}
		}
		result[how] = server.progress()
		server.explorer.Close()
		return server
	}
	busy("sampling", "").Close()
	server := busy("indexing", strings.Repeat(must(textfile.Read(args[1])), 8))
	defer server.Close()

	medians := fields{}
	for _, work := range works {
		for range 3 * repeats { // These two are compared closely.
			record(work.verb, "library", work.library)
			record(work.verb, "idle", func() { server.post(work.verb, work.request) })
		}
		middle := func(how string) float64 {
			sorted := slices.Sorted(slices.Values(times[fmt.Sprint(work.verb, " ", how)]))
			return sorted[len(sorted)/2]
		}
		medians[work.verb] = fields{
			"library":  middle("library"),
			"idle":     middle("idle"),
			"indexing": middle("indexing"),
			"sampling": middle("sampling"),
		}
	}

	runtime := must(model.Runtime())
	before := runtime.Compilations()
	for gain := range 5 {
		changes := []fields{
			{"kind": "slot", "layer": last, "index": 7, "gain": gain},
			{"kind": "head", "layer": 0, "index": 1, "gain": gain},
		}
		server.post("lens", fields{"prompt": prompt, "changes": changes})
		server.post("generate", fields{"prompt": prompt, "tokens": 20, "changes": changes})
	}
	result["seconds"] = medians
	result["compiled"] = runtime.Compilations() - before
	return result
}
