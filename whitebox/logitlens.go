package whitebox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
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
	return fmt.Sprintf("after %s the model predicts %q\nlayer  probability  likeliest\n%s",
		g.Prompt, g.Token, show.Lines(g.Layers))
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
	row, prompt, err := r.Row(model)
	if err != nil {
		return nil, err
	}
	e := yat.Experiment{Rows: []yat.Row{row}}
	for layer := range model.Config().Layers {
		e.Readouts = append(e.Readouts, yat.Readout{Site: yat.Residual.At(layer), At: nn.LastOf(e.Rows)})
	}
	streams, err := model.Measure(ctx, e)
	if err != nil {
		return nil, err
	}
	finals, err := through.Foreseen(ctx, model, streams)
	if err != nil {
		return nil, err
	}
	spelt := model.Spelt()
	prediction, err := model.Reduce(ctx, streams[model.LastLayer()], nn.Logits, nn.Likeliest(spelt))
	if err != nil {
		return nil, err
	}
	key := guessReduction{spelt, min(cmp.Or(r.Top, 5), spelt)}
	reduce := &nn.Reduction{Key: key, Build: key.build, Shared: []*yat.Tensor{prediction}}
	guessed, err := model.Reduce(ctx, finals, nn.Logits, reduce)
	if err != nil {
		return nil, err
	}
	final := int32(prediction.Values()[0])
	guesses := &Guesses{Prompt: prompt, Token: spell(model, final), TokenID: final, Lens: through}
	for layer, row := range guessed.AllRows() {
		guesses.Layers = append(guesses.Layers, Guess{layer, lens.RankingOf(model, row[1:]), float64(row[0])})
	}
	return guesses, nil
}

// A guessReduction takes a token, and gives its probability. After that it gives the highest probabilities among the
// tokens that have a spelling, and then those tokens.
type guessReduction struct{ spelt, top int }

func (k guessReduction) build(r nn.Reading) *graph.Node {
	probabilities := nn.Reading{Vectors: graph.SliceAxis(graph.Softmax(r.Vectors, -1), 1, graph.AxisRange(0, k.spelt))}
	token := graph.BroadcastToDims(r.Shared[0], r.Vectors.Shape().Dim(0), 1)
	return graph.Concatenate([]*graph.Node{probabilities.Entries(token), nn.Top(k.top).Build(probabilities)}, 1)
}
