package explorer

import (
	"context"

	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/yat"
)

func graph(ctx context.Context, c call, r circuit.GraphRequest) (*drawnGraph, error) {
	return ask(ctx, c, c.variants.graph, r, checkQuery(c.model, r.Query))
}

// graph keeps each model's means on ordinary text, which are half of the work.
func (v *variants) graph(ctx context.Context, model *yat.Model, r circuit.GraphRequest) (_ *drawnGraph, err error) {
	if r.Means, _ = v.means.Get(model); r.Means == nil {
		if r.Means, err = circuit.OrdinaryMeans(ctx, model); err != nil {
			return nil, err
		}
		v.means.Add(model, r.Means)
	}
	g, err := circuit.Graph(ctx, model, r)
	if err != nil {
		return nil, err
	}
	return drawn(model, g)
}
