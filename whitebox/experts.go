package whitebox

import (
	"context"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// An ExpertsRequest asks which experts each token takes, up to the query's position.
type ExpertsRequest struct {
	Query
	Layer *int `json:"layer,omitempty" placeholder:"L" doc:"Default: all."`
}

// Routes are the experts that a prompt's tokens took.
type Routes struct {
	Prompt
	Tokens []yat.Token   `json:"tokens"` // the start token included
	Layers []LayerRoutes `json:"layers"`
}

// LayerRoutes has each token's experts in one layer, the heaviest first.
type LayerRoutes struct {
	Layer  int           `json:"layer"`
	Chosen [][]nn.Choice `json:"chosen"`
}

// Experts returns the choices of a mixture of experts' routers.
func Experts(ctx context.Context, model *yat.Model, r ExpertsRequest) (*Routes, error) {
	config := model.Config()
	layers, err := oneOrAll("the layer", r.Layer, config.Layers)
	if err != nil {
		return nil, err
	}
	row, prompt, err := r.Row(model)
	if err != nil {
		return nil, err
	}
	pass := yat.Pass{Rows: []yat.Row{row}, Record: yat.Sites(layers, nn.Router)}
	recording, err := model.Run(ctx, pass)
	if err != nil {
		return nil, err
	}
	routes := &Routes{Prompt: prompt, Tokens: Legible(model, row.Tokens)}
	for _, site := range pass.Record {
		layer := LayerRoutes{Layer: site.Layer}
		for _, scores := range recording[site][0].AllRows() {
			layer.Chosen = append(layer.Chosen, config.Routing.Choose(scores))
		}
		routes.Layers = append(routes.Layers, layer)
	}
	return routes, nil
}

// String lists the last token's experts in each layer or, for one layer, those of every token.
func (r *Routes) String() string {
	var text strings.Builder
	if len(r.Layers) == 1 {
		fmt.Fprintf(&text, "in %s, each token's experts in layer %d, with their weights", r.Prompt, r.Layers[0].Layer)
		for i, chosen := range r.Layers[0].Chosen {
			fmt.Fprintf(&text, "\n%4d %-16q%s", i, r.Tokens[i].Token, weighted(chosen))
		}
		return text.String()
	}
	last := len(r.Tokens) - 1
	fmt.Fprintf(&text, "in %s, the experts of %q, with their weights", r.Prompt, r.Tokens[last].Token)
	for _, layer := range r.Layers {
		fmt.Fprintf(&text, "\nlayer %-3d%s", layer.Layer, weighted(layer.Chosen[last]))
	}
	return text.String()
}

func weighted(chosen []nn.Choice) (text string) {
	for _, choice := range chosen {
		text += fmt.Sprintf("%4d (%.2f)", choice.Expert, choice.Weight)
	}
	return text
}
