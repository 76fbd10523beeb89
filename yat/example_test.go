package yat_test

import (
	"context"
	"fmt"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
)

func ExampleModel_Generate() {
	fmt.Println(Must(Must(yat.Shakespeare()).Generate(context.Background(), "ROMEO:\n", yat.Sampling{Tokens: 10})))
	// Output: I will the
}

// A run records sites, and each row may have edits of its own.
func ExampleModel_Run() {
	model, site := Must(yat.Shakespeare()), yat.Slots.At(2)
	tokens, doubled := Must(model.Encode("ROMEO:")), Must(model.Gain(2, 212, 2))
	slots := Must(model.Run(context.Background(), yat.Pass{
		Rows:   []yat.Row{{Tokens: tokens}, {Tokens: tokens, Edits: []yat.Edit{doubled}}},
		Record: []yat.Site{site},
	})).Last(site)
	fmt.Printf("%v, %.1f times as strong\n", slots.Shape(), slots.Row(1)[212]/slots.Row(0)[212])
	// Output: [2 256], 2.0 times as strong
}
