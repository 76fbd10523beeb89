package train_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/train"
)

func ExampleRun() {
	text := strings.Repeat(data.Soliloquy, 3)
	corpus, err := data.NewCorpus(text, data.CharsOf(text))
	if err != nil {
		log.Fatal(err)
	}
	result, err := train.Run(context.Background(), corpus, train.Options{Steps: 5, Backend: backend.Go})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the loss fell:", result.ValLoss < float64(result.Losses[0]))
	// Output: the loss fell: true
}
