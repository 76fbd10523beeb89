package yat

import (
	"context"
	"errors"
	"math"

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
	source, recorded := TrainedOn(m)
	// The post's model and those of version 1 record no corpus, so any text may be the one that trained them.
	if recorded && source.Holds(text) || !recorded && !m.Pretrained() {
		return m.EvaluateHeldOut(ctx, text)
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
	total, err := m.totalLoss(ctx, tokens)
	if err != nil {
		return nil, err
	}
	return &Evaluation{
		Loss:        total / float64(len(scored)),
		BitsPerByte: total / math.Ln2 / float64(len(m.tokenizer.Decode(scored...))),
		Tokens:      len(scored),
		TextTokens:  len(tokens),
	}, nil
}

// totalLoss sums the loss of every token that has another, or the start token, before it.
func (m *Model) totalLoss(ctx context.Context, tokens []int32) (total float64, err error) {
	if len(m.start) > 0 {
		logits, err := m.NextLogits(ctx, Row{Tokens: m.start})
		if err != nil {
			return 0, err
		}
		total -= math.Log(vec.Softmax(logits.Row(0), 1)[tokens[0]])
	}
	windows := data.Windows(tokens, m.Span())
	if rest := tokens[len(windows)*m.Span():]; len(rest) > 1 {
		windows = append(windows, rest)
	}
	report := progress.Of(ctx, "scoring")
	done := 0
	for window, err := range m.Scan(ctx, windows, nil) {
		if err != nil {
			return 0, err
		}
		total += vec.Sum(window.Loss)
		done += len(window.Loss)
		report(done, len(tokens)-1)
	}
	return total, nil
}

// EvaluateHeldOut scores the tenth of a text that training holds out, as [Model.ValidationLoss] does.
func (m *Model) EvaluateHeldOut(ctx context.Context, text string) (*Evaluation, error) {
	corpus, err := CorpusFor(m, text)
	if err != nil {
		return nil, err
	}
	loss, err := m.ValidationLoss(ctx, corpus)
	if err != nil {
		return nil, err
	}
	return &Evaluation{
		Loss:        loss,
		BitsPerByte: corpus.BitsPerByte(loss, m.Span()),
		Tokens:      len(data.Windows(corpus.Validation, m.Span())) * m.Span(),
		TextTokens:  len(corpus.Train) + len(corpus.Validation),
		HeldOut:     true,
	}, nil
}
