package circuit_test

import (
	"context"
	"fmt"
	"log"

	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/yat"
)

func ExampleGraph() {
	ctx := context.Background()
	model, err := yat.Open(ctx, "") // The built-in model.
	if err != nil {
		log.Fatal(err)
	}
	g, err := circuit.Graph(ctx, model, circuit.GraphRequest{Prompt: "Go to.\n\nMENEN"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(g.Describe(g.Nodes[0], 3))
	// Output:
	// logit "I" = 11.22
	//     +1.47 from token 8 "M" by head 0.2
	//     +1.26 from token 12 "N" by head 2.2
	//     +1.15 from 2:6@12 "N"
}

func ExampleIntervene() {
	ctx := context.Background()
	model, err := yat.Open(ctx, "openai-community/gpt2")
	if err != nil {
		log.Fatal(err)
	}
	heads, err := circuit.Intervene(ctx, model, circuit.InterveneRequest{Task: circuit.IOI(), Over: circuit.Heads})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(heads)
}
