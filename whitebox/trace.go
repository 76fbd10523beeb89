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

	"github.com/yatbox/yatbox/data/names"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// TraceOptions adjust [Trace]. The zero value is the method of Meng et al. (2022), restoring one layer at a time.
type TraceOptions struct {
	Answer     string  `json:"answer,omitempty" placeholder:"A" doc:"The expected answer. A space goes before it if it starts a word. Default: the model's prediction."`
	Verbatim   bool    `json:"verbatim,omitempty" doc:"Put no space before the answer."`
	Occurrence int     `json:"occurrence,omitempty" minimum:"1" placeholder:"N" doc:"Which one, from 1, if the prompt has the subject more than once."`
	Runs       int     `json:"runs,omitempty" default:"10" minimum:"1" doc:"How many runs with noise."`
	Noise      float64 `json:"noise,omitempty" default:"3" doc:"In standard deviations of the embeddings."`
	Window     int     `json:"window,omitempty" default:"1" minimum:"1" doc:"How many layers' MLPs or attention to restore at once."`
	Seed       uint64  `json:"seed,omitempty" placeholder:"S" doc:"Fixes the noise."`
}

// A TraceRequest is a query, and the part of it to drown in noise.
type TraceRequest struct {
	Query
	Subject string `json:"subject,omitempty" placeholder:"S" doc:"Whole words of the prompt, to drown in noise."`
	// If Subject is empty, these give the subject as a range of tokens, as in a [CausalTrace].
	SubjectStart int `json:"subject_start,omitempty" kong:"-"`
	SubjectEnd   int `json:"subject_end,omitempty" kong:"-"`
	TraceOptions
}

// A CausalTrace says where a model keeps what it knows about a subject. Each grid
// is indexed by position and then layer, and holds the answer's probability when
// that one state is restored to a run whose subject is drowned in noise.
type CausalTrace struct {
	// Tokens leave out the start token.
	Tokens   []string `json:"tokens"`
	TokenIDs []int32  `json:"token_ids"`
	// The subject is the tokens from SubjectStart up to SubjectEnd.
	SubjectStart int         `json:"subject_start"`
	SubjectEnd   int         `json:"subject_end"`
	Answer       string      `json:"answer"`
	AnswerIDs    []int32     `json:"answer_ids"`
	Clean        float64     `json:"clean"`
	Corrupted    float64     `json:"corrupted"`
	Residual     [][]float64 `json:"residual"`
	MLP          [][]float64 `json:"mlp"`
	Attention    [][]float64 `json:"attention"`
}

// Trace is [TraceAt] for the text after a prompt.
func Trace(ctx context.Context, model *yat.Model, prompt, subject string, o TraceOptions) (*CausalTrace, error) {
	return TraceAt(ctx, model, TraceRequest{Query: Query{Prompt: prompt}, Subject: subject, TraceOptions: o})
}

// TraceAt runs causal tracing.
func TraceAt(ctx context.Context, model *yat.Model, r TraceRequest) (*CausalTrace, error) {
	const mostRuns = 1000
	if r.Runs < 0 || r.Runs > mostRuns || r.Window < 0 || !(r.Noise >= 0) {
		return nil, fmt.Errorf("runs must be from 1 to %d, and the window and the noise must be positive", mostRuns)
	}
	row, seen, err := r.Row(model)
	if err != nil {
		return nil, err
	}
	tokens := row.Tokens
	start := model.Started(tokens)
	trace := &CausalTrace{Tokens: model.Pieces(tokens[start:]), TokenIDs: tokens[start:]}
	if !r.Verbatim {
		r.Answer = yat.Spaced(model, seen.Text, r.Answer)
	}
	trace.AnswerIDs, err = answerTo(ctx, model, row, r.Answer)
	if err != nil {
		return nil, err
	}
	row.Tokens = slices.Concat(tokens, trace.AnswerIDs[:len(trace.AnswerIDs)-1])
	if length := len(row.Tokens) + seen.Dropped; length > model.Config().Context {
		return nil, fmt.Errorf("the prompt and the answer take %d tokens, and the context holds %d; shorten them",
			length, model.Config().Context)
	}
	trace.SubjectStart, trace.SubjectEnd, err = r.subjectIn(model, trace.TokenIDs)
	if err != nil {
		return nil, err
	}
	noisy := r.noisy(model, row, start+trace.SubjectStart, start+trace.SubjectEnd)
	p := Intervention{Source: row, Targets: noisy, Answer: trace.AnswerIDs}
	layers := model.Config().Layers
	for _, kind := range []yat.SiteKind{yat.Residual, yat.FFNOutput, yat.AttentionOutput} {
		for position := start; position < len(tokens); position++ {
			for layer := range layers {
				var spots []Spot // Before the subject, there is nothing to restore.
				if position >= start+trace.SubjectStart {
					spots = r.spots(kind, layer, layers, position)
				}
				p.Restore = append(p.Restore, spots)
			}
		}
	}
	outcomes, err := Intervene(ctx, model, p)
	if err != nil {
		return nil, err
	}
	rows := slices.Collect(slices.Chunk(outcomes.Restored, layers))
	n := len(trace.Tokens)
	trace.Residual, trace.MLP, trace.Attention = rows[:n], rows[n:2*n], rows[2*n:]
	trace.Answer = spell(model, p.Answer...)
	trace.Clean = outcomes.Source
	trace.Corrupted = outcomes.Target
	return trace, nil
}

func answerTo(ctx context.Context, model *yat.Model, row yat.Row, given string) ([]int32, error) {
	if given != "" {
		return tokenizers.Continuation(model.Tokenizer(), given)
	}
	predicted, err := model.Predict(ctx, row)
	return []int32{predicted}, err
}

// subjectIn returns the range of the tokens that the subject touches.
func (r TraceRequest) subjectIn(model *yat.Model, tokens []int32) (from, to int, err error) {
	if r.Subject == "" && r.SubjectEnd != 0 {
		if r.SubjectStart < 0 || r.SubjectStart >= r.SubjectEnd || r.SubjectEnd > len(tokens) {
			return 0, 0, fmt.Errorf("the subject is tokens %d up to %d; give one or more, from 0 up to %d",
				r.SubjectStart, r.SubjectEnd, len(tokens))
		}
		return r.SubjectStart, r.SubjectEnd, nil
	}
	text, err := model.Tokenize(yat.Text{Tokens: tokens})
	if err == nil {
		from, to, err = names.FindSubject(text.Text, r.Subject, r.Occurrence)
	}
	from, to = text.Covering(from, to)
	return from, to, err
}

func (o TraceOptions) noisy(model *yat.Model, clean yat.Row, from, to int) []yat.Row {
	var sum, squares float64
	embeddings := model.Weights().Tokens
	for piece := range embeddings.Pieces() {
		sum += vec.Sum(piece)
		squares += vec.Dot(piece, piece)
	}
	size := float64(embeddings.Size())
	mean := sum / size
	spread := math.Sqrt(squares/size - mean*mean)
	spread *= cmp.Or(model.Config().EmbeddingScale, 1)
	rng := rand.New(rand.NewPCG(o.Seed, 0))
	rows := make([]yat.Row, cmp.Or(o.Runs, 10))
	for i := range rows {
		rows[i] = yat.Row{Tokens: clean.Tokens, Edits: slices.Clone(clean.Edits)}
		for position := from; position < to; position++ {
			noise := vec.Normal(rng, model.Config().Width, cmp.Or(o.Noise, 3)*spread)
			rows[i].Edits = append(rows[i].Edits, yat.Edit{Site: yat.Input.At(0), Position: position, Shift: noise})
		}
	}
	return rows
}

func (o TraceOptions) spots(kind yat.SiteKind, layer, layers, position int) (spots []Spot) {
	window := min(max(o.Window, 1), 2*layers) // Any wider covers every layer too.
	if kind == yat.Residual {
		window = 1
	}
	for l := max(layer-window/2, 0); l < min(layer+(window+1)/2, layers); l++ {
		spots = append(spots, Spot{Site: kind.At(l), Position: position})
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
	fmt.Fprintf(&text, "%q has probability %.3f, and %.3f with noise on the subject (*)",
		t.Answer, t.Clean, t.Corrupted)
	if t.Corrupted >= t.Clean {
		text.WriteString("\nthe noise does not lower it, so these grids locate nothing; " +
			"try a fact that the model knows")
	}
	restored := []string{"the residual stream", "an MLP", "attention"}
	for i, grid := range [][][]float64{t.Residual, t.MLP, t.Attention} {
		fmt.Fprintf(&text, "\n\nrestoring %s, from layer 0 on", restored[i])
		for position, row := range grid {
			fmt.Fprintf(&text, "\n%14s  %s", t.Label(position), strings.Trim(fmt.Sprintf("%.2f", row), "[]"))
		}
	}
	return text.String()
}
