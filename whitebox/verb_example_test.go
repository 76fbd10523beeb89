package whitebox_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A swapRequest names two prompts of one length.
type swapRequest struct {
	yat.Text
	Source string `json:"source" doc:"The prompt to copy from."`
}

// swapped has, for each layer, how much more likely the source's prediction becomes, in nats.
type swapped []float32

func (s swapped) String() string { return fmt.Sprintf("%+.1f", []float32(s)) }

// swapFFNs copies each layer's FFN output from one prompt into another, and compares the predictions.
func swapFFNs(ctx context.Context, model *yat.Model, r swapRequest) (swapped, error) {
	source, sourceErr := model.Encode(r.Source)
	target, targetErr := model.Tokenize(r.Text)
	if err := errors.Join(sourceErr, targetErr); err != nil {
		return nil, err
	}
	rows := yat.Rows(source, target.IDs)
	answer, err := model.Predict(ctx, rows[0])
	if err != nil {
		return nil, err
	}
	answers := []int32{answer, answer}
	for layer := range model.Config().Layers {
		patch := yat.Edit{Site: yat.FFNOutput.At(layer), Position: yat.Everywhere, Copy: &yat.Source{Row: 0}}
		rows = append(rows, yat.Row{Tokens: target.IDs, Edits: []yat.Edit{patch}})
		answers = append(answers, answer)
	}
	loss := yat.Readout{Site: model.Output(), Of: nn.Logits, At: nn.LastOf(rows), Reduce: nn.Loss(answers)}
	losses, err := model.MeasureOne(ctx, rows, loss)
	if err != nil {
		return nil, err
	}
	var gains swapped
	for _, patched := range losses.Values()[2:] {
		gains = append(gains, losses.Values()[1]-patched)
	}
	return gains, nil
}

// This is a whole verb, which patches and compares. One line in package verbs would make it a command and a route.
func Example_newVerb() {
	model := must(yat.Shakespeare())
	fmt.Println(must(swapFFNs(context.Background(), model, swapRequest{Prompt: "My good fr", Source: "My good lo"})))
	// Output: [+4.2 +2.6 +3.3]
}
