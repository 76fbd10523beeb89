package train_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/train"
)

func ExampleRun() {
	text := strings.Repeat(data.Soliloquy, 3)
	corpus := Must(data.NewCorpus(text, data.CharsOf(text)))
	result := Must(train.Run(context.Background(), corpus, train.Options{Steps: 5, Backend: backend.Go}))
	fmt.Println("the loss fell:", result.ValLoss < float64(result.Losses[0]))
	// Output: the loss fell: true
}
