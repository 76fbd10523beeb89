package yat

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/vec"
)

// An Evaluation is a model's loss on a text.
type Evaluation struct {
	// Loss is the mean over the scored tokens, in nats.
	Loss float64 `json:"val_loss"`
	// BitsPerByte is the same in a measure that does not depend on the tokenizer.
	BitsPerByte float64 `json:"bits_per_byte"`
	// Tokens is how many were scored, and TextTokens how many the text has.
	Tokens     int `json:"tokens"`
	TextTokens int `json:"text_tokens"`
	// HeldOut says that only the tenth of the text that training holds out was scored.
	HeldOut bool `json:"held_out"`
}

// Evaluate scores all of a text, in consecutive windows of [Model.Span] tokens. If the model was trained on this
// text, it is [Model.EvaluateHeldOut], since the loss on the rest would flatter the model.
func (m *Model) Evaluate(ctx context.Context, text string) (*Evaluation, error) {
	return m.evaluate(ctx, text, false)
}

// EvaluateHeldOut scores the tenth of a text that training holds out, as [Model.ValidationLoss] does.
func (m *Model) EvaluateHeldOut(ctx context.Context, text string) (*Evaluation, error) {
	return m.evaluate(ctx, text, true)
}

func (m *Model) evaluate(ctx context.Context, text string, heldOut bool) (*Evaluation, error) {
	cut, err := m.cutForScoring(text, heldOut)
	if err != nil {
		return nil, err
	}
	report := progress.Of(ctx, "scoring")
	total, done := 0.0, 0
	for windows := range m.grouped(slices.Values(cut.windows)) {
		rows, targets := m.scoringRows(windows)
		losses, err := m.MeasureOne(ctx, rows, m.LossOf(rows, targets))
		if err != nil {
			return nil, err
		}
		total += vec.Sum(losses.Values())
		done += losses.Rows()
		report(done, cut.Tokens)
	}
	return cut.evaluation(total), nil
}

// A scoredText is a text as it is scored, with the counts of its [Evaluation].
type scoredText struct {
	Evaluation
	// Each of windows has its tokens scored but for the first. A window of one token has that scored, after the start.
	windows [][]int32
	bytes   int // of the scored tokens
}

func (m *Model) cutForScoring(text string, heldOut bool) (*scoredText, error) {
	source, recorded := TrainedOn(m)
	// The post's model and those of version 1 record no corpus, so any text may be the one that trained them.
	if heldOut || recorded && source.Holds(text) || !recorded && !m.Pretrained() {
		return m.cutHeldOut(text)
	}
	tokens, err := m.tokenizer.Encode(text)
	if err != nil {
		return nil, err
	}
	scored := tokens
	if len(m.start) == 0 && len(tokens) > 0 {
		scored = tokens[1:] // With no start token, nothing predicts the first.
	}
	if len(scored) == 0 {
		return nil, errors.New("the text is too short to measure a loss on; give two tokens or more")
	}
	windows := data.Windows(tokens, m.Span())
	if rest := tokens[len(windows)*m.Span():]; len(rest) > 1 {
		windows = append(windows, rest)
	}
	if len(m.start) > 0 {
		windows = slices.Insert(windows, 0, tokens[:1])
	}
	counts := Evaluation{Tokens: len(scored), TextTokens: len(tokens)}
	return &scoredText{counts, windows, len(m.tokenizer.Decode(scored...))}, nil
}

func (m *Model) cutHeldOut(text string) (*scoredText, error) {
	corpus, err := CorpusFor(m, text)
	if err != nil {
		return nil, err
	}
	windows, err := corpus.ValidationWindows(m.Span())
	if err != nil {
		return nil, err
	}
	scored := corpus.Validation[1:][:len(windows)*m.Span()]
	counts := Evaluation{Tokens: len(scored), TextTokens: len(corpus.Train) + len(corpus.Validation), HeldOut: true}
	return &scoredText{counts, windows, len(m.tokenizer.Decode(scored...))}, nil
}

// scoringRows returns a row for each window of a [scoredText], and the targets of its last positions.
func (m *Model) scoringRows(windows [][]int32) (rows []Row, targets [][]int32) {
	var inputs [][]int32
	for _, window := range windows {
		inputs = append(inputs, window[:len(window)-1])
		targets = append(targets, window[min(1, len(window)-1):])
	}
	return m.textRows(inputs, nil), targets
}

// evaluation returns the evaluation that has a total loss.
func (s *scoredText) evaluation(total float64) *Evaluation {
	e := s.Evaluation
	e.Loss = total / float64(s.Tokens)
	e.BitsPerByte = total / math.Ln2 / float64(s.bytes)
	return &e
}
