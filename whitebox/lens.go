package whitebox

import (
	"context"
	"fmt"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A Guess is what the model would predict if it ended after one layer.
type Guess struct {
	Layer int     `json:"layer"`
	Top   Ranking `json:"top"` // scored by probability
	// Probability is that of the token that the whole model predicts.
	Probability float64 `json:"probability"`
}

func (g Guess) String() string { return fmt.Sprintf("%5d  %11.3f  %s", g.Layer, g.Probability, g.Top) }

// Guesses is a prediction as it forms, layer by layer.
type Guesses struct {
	Prompt
	Token  string  `json:"token"` // the final prediction
	Layers []Guess `json:"layers"`
}

func (g *Guesses) String() string {
	return fmt.Sprintf("after %s the model predicts %q\nlayer  probability  likeliest\n%s", g.Prompt, g.Token, lines(g.Layers))
}

// LogitLens reads the residual stream after each layer through the final
// LayerNorm and the unembedding, and keeps the top tokens.
func LogitLens(model *yat.Model, prompt string, top int) (*Guesses, error) {
	if top < 1 {
		return nil, fmt.Errorf("top is %d; it must be 1 or more", top)
	}
	run, err := runPrompt(model, prompt)
	if err != nil {
		return nil, err
	}
	var streams [][]float32
	for layer := range model.Config().Layers {
		streams = append(streams, run.at(yat.Residual.At(layer)))
	}
	logits, err := model.Logits(context.Background(), yat.Matrix(streams...))
	if err != nil {
		return nil, err
	}
	final := vec.ArgMax(logits.Row(model.LastLayer()))
	guesses := &Guesses{Prompt: run.prompt, Token: model.Tokenizer().Decode(int32(final))}
	for layer := range streams {
		p := vec.Softmax(logits.Row(layer), 1)
		guesses.Layers = append(guesses.Layers, Guess{layer, rank(model, vec.Convert[float32](p), top), p[final]})
	}
	return guesses, nil
}
