package yat_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/model"

	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// must ends an example at an error.
func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func ExampleModel_Generate() {
	model := must(yat.Shakespeare())
	fmt.Println(must(model.Generate(context.Background(), "ROMEO:\n", yat.Sampling{Tokens: 10})))
	// Output: I will the
}

// A run records sites, and each row may have edits of its own.
func ExampleModel_Run() {
	model, site := must(yat.Shakespeare()), yat.Slots.At(2)
	tokens, doubled := must(model.Encode("ROMEO:")), must(model.Gain(2, 212, 2))
	slots := must(model.Run(context.Background(), yat.Pass{
		Rows:   []yat.Row{{Tokens: tokens}, {Tokens: tokens, Edits: []yat.Edit{doubled}}},
		Record: []yat.Site{site},
	})).Last(site)
	fmt.Printf("%v, %.1f times as strong\n", slots.Shape(), slots.Row(1)[212]/slots.Row(0)[212])
	// Output: [2 256], 2.0 times as strong
}

// The metric here is the logit of "e", so its gradient at the logits is 1 there and 0 elsewhere.
func ExampleGradients() {
	model, site := must(yat.Shakespeare()), yat.Pattern.At(0)
	tokens, e := must(model.Encode("not to b")), must(model.Token("e"))
	derivatives := must(yat.Gradients(context.Background(), model, nn.Backward{
		Pass:   yat.Pass{Rows: yat.Rows(tokens), Record: []yat.Site{site}},
		Places: []nn.Place{{Row: 0, Position: len(tokens) - 1}},
		Metric: func(logits *yat.Tensor) *yat.Tensor {
			return yat.Filled(0, logits.Shape()...).Edited(func(gradient []float32) { gradient[e] = 1 })
		},
	}))
	fmt.Println(derivatives.Gradients[site][0].Shape())
	// Output: [8 4 8]
}

func ExampleFFN() {
	backend := must(yat.DefaultRuntime()).Backend().Backend
	layer := model.MustNewExec(backend, model.NewStore(), func(scope *model.Scope, x *graph.Node) *graph.Node {
		return graph.Add(x, yat.FFN(scope.In("ffn"), x, 64))
	})
	fmt.Println(layer.MustCall1([][]float32{{1, 2, 3}, {4, 5, 6}}).Shape().Dimensions)
	// Output: [2 3]
}
