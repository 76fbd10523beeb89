package direction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/internal/stream"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// Score runs a text, and returns the probe's score.
func (p Probe) Score(ctx context.Context, model *yat.Model, text yat.Text) (float64, error) {
	t, err := model.Tokenize(text)
	if err := cmp.Or(err, p.check(model)); err != nil {
		return 0, err
	}
	rows := yat.Rows(model.Window(t.IDs))
	scores, err := p.scoresAt(ctx, model, rows, nn.LastOf(rows))
	if err != nil {
		return 0, err
	}
	return scores[0], nil
}

func (p Probe) scoresAt(ctx context.Context, model *yat.Model, rows []yat.Row, at []yat.Span) ([]float64, error) {
	readout := yat.Readout{Site: yat.Residual.At(p.Layer), At: at, Reduce: nn.Projection(yat.Matrix(p.Key))}
	products, err := model.MeasureOne(ctx, rows, readout)
	if err != nil {
		return nil, err
	}
	scores := vec.Convert[float64](products.Values())
	for i := range scores {
		scores[i] -= float64(p.Threshold)
	}
	return scores, nil
}

// TokenScores has a probe's score at each token of a text, which is its score for the text up to there.
type TokenScores struct {
	Layer  int         `json:"layer"`
	Tokens []yat.Token `json:"tokens"`
	// Scores are 0 at the first token, which says nothing of a text; see [yat.Model.Sink].
	Scores []float64 `json:"scores"`
}

func (s *TokenScores) String() string {
	lines := []string{"position   score  token"}
	for i, token := range s.Tokens {
		lines = append(lines, fmt.Sprintf("%8d  %+6.2f  %q", i, s.Scores[i], token.Token))
	}
	return strings.Join(lines, "\n")
}

// ScoreTokens runs a text that fits the context, and scores every token.
func (p Probe) ScoreTokens(ctx context.Context, model *yat.Model, text yat.Text) (*TokenScores, error) {
	tokens, err := stream.Whole(model, text)
	if err := cmp.Or(err, p.check(model)); err != nil {
		return nil, err
	}
	if vec.Norm(p.Key) == 0 {
		return nil, errors.New("the direction has no probe; find one with yatbox direction")
	}
	scores, err := p.scoresAt(ctx, model, yat.Rows(tokens), nil)
	if err != nil {
		return nil, err
	}
	clear(scores[:model.Sink()])
	return &TokenScores{p.Layer, yat.Spell(model, tokens...), scores}, nil
}
