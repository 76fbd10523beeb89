package whitebox_test

import (
	"context"
	"fmt"
	"log"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

func ExampleExplainByExample() {
	model, err := yat.Prototypes()
	if err != nil {
		log.Fatal(err)
	}
	request := whitebox.ExampleRequest{Top: 1}
	request.Prompt = "What say you, my good lo"
	why, err := whitebox.ExplainByExample(context.Background(), model, request)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%q, like %s\n", why.Token, why.Slots[0].Prototype.Text)
	// Output: "r", like "ICHARD III:\nSaw'st thou the melancholy L⟦o⟧rd Northumbe"
}
