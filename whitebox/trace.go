package whitebox

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// TraceOptions adjust [Trace]. The zero value is the method of Meng et al. (2022),
// restoring one layer at a time.
type TraceOptions struct {
	// Answer is the text whose probability is traced, of any number of tokens.
	// Empty means the model's prediction.
	Answer string
	// Runs is the number of noisy runs; 10 unless set.
	Runs int
	// Noise is in standard deviations of the token embeddings; 3 unless set.
	Noise float64
	// Window is how many layers' MLPs, or attention, are restored together; 1 unless set.
	Window int
	Seed   uint64
}

// A CausalTrace says where a model keeps what it knows about a subject. Each grid
// is indexed by position and then layer, and holds the answer's probability when
// that one state is restored to a run whose subject is drowned in noise.
type CausalTrace struct {
	Tokens []string `json:"tokens"`
	// The subject is the tokens from SubjectStart up to SubjectEnd.
	SubjectStart int         `json:"subject_start"`
	SubjectEnd   int         `json:"subject_end"`
	Answer       string      `json:"answer"`
	Clean        float64     `json:"clean"`
	Corrupted    float64     `json:"corrupted"`
	Residual     [][]float64 `json:"residual"`
	MLP          [][]float64 `json:"mlp"`
	Attention    [][]float64 `json:"attention"`
}

// Trace runs causal tracing for a subject that appears in prompt.
func Trace(ctx context.Context, model *yat.Model, prompt, subject string, o TraceOptions) (*CausalTrace, error) {
	const mostRuns = 1000
	if o.Runs < 0 || o.Runs > mostRuns || o.Window < 0 || !(o.Noise >= 0) {
		return nil, fmt.Errorf("runs must be from 1 to %d, and the window and the noise must be positive", mostRuns)
	}
	tokens, err := model.Encode(prompt)
	if err != nil {
		return nil, err
	}
	start := len(model.Start())
	trace := &CausalTrace{Tokens: model.Pieces(tokens[start:])}
	if trace.SubjectStart, trace.SubjectEnd, err = findSubject(model, trace.Tokens, subject); err != nil {
		return nil, err
	}
	answer, err := answerTo(ctx, model, tokens, o.Answer)
	if err != nil {
		return nil, err
	}
	p := Patching{Source: yat.Row{Tokens: slices.Concat(tokens, answer[:len(answer)-1])}, Answer: answer}
	p.Targets = o.noisy(model, p.Source.Tokens, start+trace.SubjectStart, start+trace.SubjectEnd)
	layers := model.Config().Layers
	for _, kind := range []yat.SiteKind{yat.Residual, yat.FFNOutput, yat.AttentionOutput} {
		for position := start; position < len(tokens); position++ {
			for layer := range layers {
				p.Patches = append(p.Patches, o.spots(kind, layer, layers, position))
			}
		}
	}
	patched, err := Patch(ctx, model, p)
	if err != nil {
		return nil, err
	}
	rows, n := slices.Collect(slices.Chunk(patched.Patches, layers)), len(trace.Tokens)
	trace.Residual, trace.MLP, trace.Attention = rows[:n], rows[n:2*n], rows[2*n:]
	trace.Answer, trace.Clean, trace.Corrupted = model.Tokenizer().Decode(answer...), patched.Source, patched.Unpatched
	return trace, nil
}

func answerTo(ctx context.Context, model *yat.Model, tokens []int32, given string) ([]int32, error) {
	if given != "" {
		return model.Tokenizer().Encode(given)
	}
	logits, err := model.NextLogits(ctx, yat.Row{Tokens: tokens})
	if err != nil {
		return nil, err
	}
	return []int32{int32(vec.ArgMax(logits.Row(0)))}, nil
}

// findSubject returns the range of the pieces that the subject's first appearance touches.
func findSubject(model *yat.Model, pieces []string, subject string) (from, to int, err error) {
	ids, err := model.Tokenizer().Encode(subject)
	if err != nil {
		return 0, 0, err
	}
	prompt, spelt := strings.Join(pieces, ""), model.Tokenizer().Decode(ids...)
	at := strings.Index(prompt, spelt)
	if at < 0 || subject == "" {
		return 0, 0, fmt.Errorf("the subject %q is not in the prompt %q; spell it as it is there", subject, prompt)
	}
	for offset := 0; offset < at+len(spelt); to++ {
		if offset += len(pieces[to]); offset <= at {
			from++
		}
	}
	return from, to, nil
}

func (o TraceOptions) noisy(model *yat.Model, tokens []int32, from, to int) []yat.Row {
	embeddings := model.Weights().Tokens.Values()
	spread := math.Sqrt(vec.Dot(embeddings, embeddings)/float64(len(embeddings)) - math.Pow(vec.Mean(embeddings), 2))
	rng := rand.New(rand.NewPCG(o.Seed, 0))
	rows := make([]yat.Row, cmp.Or(o.Runs, 10))
	for i := range rows {
		rows[i].Tokens = tokens
		for position := from; position < to; position++ {
			noise := vec.Normal(rng, model.Config().Width, cmp.Or(o.Noise, 3)*spread)
			rows[i].Edits = append(rows[i].Edits, yat.Edit{Site: yat.Input.At(0), Position: position, Shift: noise})
		}
	}
	return rows
}

func (o TraceOptions) spots(kind yat.SiteKind, layer, layers, position int) (spots []Spot) {
	window := max(o.Window, 1)
	if kind == yat.Residual {
		window = 1
	}
	for l := max(layer-window/2, 0); l < min(layer+(window+1)/2, layers); l++ {
		spots = append(spots, Spot{kind.At(l), position})
	}
	return spots
}

// Label is a token for display, starred if it is part of the subject.
func (t *CausalTrace) Label(position int) string {
	if t.SubjectStart <= position && position < t.SubjectEnd {
		return strconv.Quote(t.Tokens[position]) + "*"
	}
	return strconv.Quote(t.Tokens[position])
}

func (t *CausalTrace) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%q has probability %.3f, and %.3f with noise on the subject (*)", t.Answer, t.Clean, t.Corrupted)
	for i, grid := range [][][]float64{t.Residual, t.MLP, t.Attention} {
		fmt.Fprintf(&text, "\n\nrestoring %s, from layer 0 on", []string{"the residual stream", "an MLP", "attention"}[i])
		for position, row := range grid {
			fmt.Fprintf(&text, "\n%14s  %s", t.Label(position), strings.Trim(fmt.Sprintf("%.2f", row), "[]"))
		}
	}
	return text.String()
}
