package rome_test

import (
	"context"
	"fmt"
	"log"

	"github.com/yatbox/yatbox/whitebox/rome"
	"github.com/yatbox/yatbox/yat"
)

func ExampleEdit() {
	ctx := context.Background()
	model, err := yat.Open(ctx, "") // The built-in model knows no facts; for real use, open "gpt2".
	if err != nil {
		log.Fatal(err)
	}
	facts := []rome.Fact{{Prompt: "{} s", Subject: "Romeo", New: "w"}}
	edited, err := rome.Edit(ctx, model, facts, rome.Options{Method: rome.Slots})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(edited.Taught)
	// Output:
	// wrote romeo: "Romeo s" → "w", in layer 1, slot 256
	// 1 of 1 memories hold
}
