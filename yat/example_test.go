package yat_test

import (
	"context"
	"fmt"
	"log"
	"slices"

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

// An experiment turns off each head of a layer in turn, and reduces each row to one logit difference on the device.
func ExampleModel_Measure() {
	model := must(yat.Shakespeare())
	tokens := must(model.Encode("To be, or not to b"))
	rows := yat.Rows(tokens)
	for head := range model.Config().Heads {
		off := yat.Edit{Site: yat.Heads.At(1), Position: yat.Everywhere, Only: []int{head}, Scale: []float32{0}}
		rows = append(rows, yat.Row{Tokens: tokens, Edits: []yat.Edit{off}})
	}
	difference := map[int32]float64{must(model.Token("e")): 1, must(model.Token("a")): -1}
	results := must(model.Measure(context.Background(), yat.Experiment{Rows: rows, Readouts: []yat.Readout{{
		Site: model.Output(), Of: nn.Logits, At: nn.LastOf(rows),
		Reduce: nn.Weighted(slices.Repeat([]map[int32]float64{difference}, len(rows))),
	}}}))
	fmt.Printf("%.1f\n", results[0].Values())
	// Output: [2.3 2.4 2.3 1.9 2.5]
}
