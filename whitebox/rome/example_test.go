package rome_test

import (
	"context"
	"fmt"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox/rome"
)

func ExampleEdit() {
	model := TinyGPT2() // For real use: yat.Open(ctx, "openai-community/gpt2")
	facts := []rome.Fact{{Prompt: "{} lies in", Subject: "Rome", True: "Italy", New: "France"}}
	edited := Must(rome.Edit(context.Background(), model, facts, rome.Options{}))
	update := edited.Patch.Updates[0]
	fmt.Println("rank", update.Left.Rows(), "in", update.Name)
	// Output: rank 1 in layers.0.memories.0.values
}
