package whitebox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
)

// A Guess is the prediction as one layer leaves it.
type Guess struct {
	Layer int          `json:"layer"`
	Top   lens.Ranking `json:"top"` // scored by probability
	// Probability is that of the token that the whole model predicts.
	Probability float64 `json:"probability"`
}

func (g Guess) String() string { return fmt.Sprintf("%5d  %11.3f  %s", g.Layer, g.Probability, g.Top) }

// Guesses is a prediction as it forms, layer by layer.
type Guesses struct {
	Prompt
	Token   string  `json:"token"` // the final prediction
	TokenID int32   `json:"token_id"`
	Lens    Lens    `json:"lens"`
	Layers  []Guess `json:"layers"`
}

func (g *Guesses) String() string {
	return fmt.Sprintf("after %s the model predicts %q\nlayer  probability  likeliest\n%s", g.Prompt, g.Token, show.Lines(g.Layers))
}

// A LensRequest is a query for the logit lens.
type LensRequest struct {
	Query
	Top  int  `json:"top,omitempty" default:"5" minimum:"1" maximum:"100" doc:"How many tokens to show for a layer."`
	Lens Lens `json:"lens,omitempty" doc:"jacobian, the default on pretrained models, allows for the later layers; exact skips them."`
}

// LogitLens is [LogitLensAt] for the token after a prompt.
func LogitLens(model *yat.Model, prompt string, top int) (*Guesses, error) {
	return LogitLensAt(context.Background(), model, LensRequest{Prompt: prompt, Top: top})
}

// LogitLensAt reads the residual stream after each layer as a prediction, and keeps the top tokens.
func LogitLensAt(ctx context.Context, model *yat.Model, r LensRequest) (*Guesses, error) {
	through, err := r.Lens.For(model)
	switch {
	case err != nil:
		return nil, err
	case through == Raw:
		return nil, errors.New("the raw lens gives no probabilities; use jacobian or exact")
	case r.Top < 0:
		return nil, fmt.Errorf("top is %d; it must be 1 or more", r.Top)
	}
	run, err := r.run(ctx, model, yat.Sites(vec.Range(model.Config().Layers), yat.Residual)...)
	if err != nil {
		return nil, err
	}
	var streams [][]float32
	for layer := range model.Config().Layers {
		streams = append(streams, run.at(yat.Residual.At(layer)))
	}
	finals, err := through.Foreseen(ctx, model, streams)
	if err != nil {
		return nil, err
	}
	logits, err := model.Logits(ctx, yat.Matrix(finals...))
	if err != nil {
		return nil, err
	}
	final := lens.Best(model, logits.Row(model.LastLayer()))
	guesses := &Guesses{Prompt: run.prompt, Token: spell(model, final), TokenID: final, Lens: through}
	for layer := range streams {
		p := vec.Softmax(logits.Row(layer), 1)
		guesses.Layers = append(guesses.Layers, Guess{Layer: layer, Top: lens.Rank(model, vec.Convert[float32](p), cmp.Or(r.Top, 5)), Probability: p[final]})
	}
	return guesses, nil
}
