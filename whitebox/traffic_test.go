package whitebox_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/whitebox/direction"
	"github.com/yatbox/yatbox/yat"
)

// A budget is what a verb has reason to move, in numbers of four bytes.
type budget struct {
	// result counts the numbers that the result is made from.
	result int
	// tokens counts those of the prompts, and edits the entries of the edits' vectors.
	tokens, edits int
	// variants counts the rows that start from what another left on the device.
	variants int
	// held counts the positions, in each layer and row, at which slots are held.
	held int
}

// A token is sent as its id, with padding. An entry of an edit is sent with its index, also with padding. A variant is
// sent as indices into what is on the device, and those must take less than half of one vector of the stream.
const numbersPerToken, numbersPerEntry, numbersPerVariant = 8, 4, 576 / 2

// A position with an edit is sent as four indices, with padding.
const numbersPerPosition = 16

// holdTraffic runs a verb twice, and checks the second run, when the weights are on the device.
func holdTraffic(t *testing.T, model *yat.Model, verb func() budget) {
	runtime := Must(model.Runtime())
	verb()
	before := runtime.Traffic()
	allowed := verb()
	used := runtime.Traffic().Since(before)
	t.Logf("%v, for %+v", used, allowed)
	if used.BytesOut > int64(4*2*allowed.result) {
		t.Errorf("%d bytes came back, for a result that is made from %d numbers", used.BytesOut, allowed.result)
	}
	sent := numbersPerToken*allowed.tokens + numbersPerEntry*allowed.edits + numbersPerVariant*allowed.variants
	sent += numbersPerPosition * allowed.held
	if used.BytesIn > int64(4*sent) {
		t.Errorf("%d bytes were sent, where tokens and edits need %d numbers", used.BytesIn, sent)
	}
}

func TestRealVerbsMoveOnlyTokensEditsAndResults(t *testing.T) {
	const prompt = "Steve Jobs was the founder of"
	model, ctx := Real(t, "HuggingFaceTB/SmolLM2-135M"), t.Context()
	config, length := model.Config(), len(Must(model.Encode(prompt)))
	var examples []data.Example
	exampleTokens := 0
	for i, name := range strings.Fields("Ann Bob Cat Dan Eve Fay Gus Hal Ida Joe Kim Lee") {
		text := fmt.Sprint(name, []string{" is glad", " is sad"}[i%2])
		examples = append(examples, data.Example{Text: text, Label: i % 2})
		exampleTokens += len(Must(model.Encode(examples[i].Text)))
	}

	t.Run("attribute", func(t *testing.T) {
		holdTraffic(t, model, func() budget {
			parts := Must(whitebox.Attribute(model, prompt)).Parts
			activations := config.Layers * config.Slots // Each slot's part has one.
			return budget{result: len(parts) + activations, tokens: length}
		})
	})
	t.Run("trace", func(t *testing.T) {
		holdTraffic(t, model, func() budget {
			trace := Must(whitebox.Trace(ctx, model, "Steve Jobs", "Jobs", whitebox.TraceOptions{Runs: 2}))
			rows := 2 * 3 * config.Layers * (len(trace.Tokens) - trace.SubjectStart)
			return budget{result: rows, tokens: 3 * len(trace.Tokens), edits: 2 * config.Width, variants: rows}
		})
	})
	t.Run("intervene", func(t *testing.T) {
		task := circuit.Task{Pairs: []circuit.Pair{{
			Clean:   "The capital of France is",
			Corrupt: "The capital of Italy is",
			Answer:  []string{" Paris"},
			Wrong:   []string{" Rome"},
		}}}
		holdTraffic(t, model, func() budget {
			request := circuit.InterveneRequest{Task: task, Over: circuit.Heads}
			effects := Must(circuit.Intervene(ctx, model, request)).Effects
			return budget{result: len(effects), tokens: 12, variants: len(effects)}
		})
	})
	t.Run("graph", func(t *testing.T) {
		holdTraffic(t, model, func() budget {
			g := Must(circuit.Graph(ctx, model, circuit.GraphRequest{Prompt: prompt}))
			// A node has its scores, and the 48 tokens from which its words are chosen. An edge has three heads.
			const perNode, perEdge, checks = 50, 9, 3
			result := perNode*len(g.Nodes) + perEdge*len(g.Edges)
			return budget{result: result, tokens: length, edits: len(g.Nodes), held: checks * config.Layers * length}
		})
	})
	t.Run("direction", func(t *testing.T) {
		holdTraffic(t, model, func() budget {
			Must(direction.Find(ctx, model, direction.Request{Examples: examples, Layer: new(10)}))
			const probes, scoresEach = 16, 3
			// The labels of each probe go with the tokens, and the key and the vector come back.
			return budget{
				result: scoresEach*len(examples) + 2*config.Width,
				tokens: exampleTokens,
				edits:  probes * len(examples),
			}
		})
	})
	t.Run("record", func(t *testing.T) {
		request := whitebox.RecordRequest{Prompts: examples, Site: yat.Residual.At(0), Layers: []int{5, 20}}
		request.Out = filepath.Join(t.TempDir(), "last.safetensors")
		holdTraffic(t, model, func() budget {
			Must(whitebox.Record(ctx, model, request))
			return budget{result: 2 * len(examples) * config.Width, tokens: exampleTokens}
		})
	})
}
