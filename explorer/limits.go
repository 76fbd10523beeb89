package explorer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/yatbox/yatbox/yat"
)

// The limits on a request, besides those in its schema. docs/explorer.md states them.
const (
	maxPromptTokens = 256 // but see promptLimit
	maxNewTokens    = 1000
	maxListed       = 100     // cards on a page, bytes in a search
	maxWeights      = 1 << 22 // of attention, in one answer
	maxComputing    = 4
	maxWaiting      = 64
	maxDuration     = 5 * time.Minute
	maxTransfer     = time.Minute // for a client to send a request, or to take its answer
)

// maxBodyBytes has room for a whole context of text, even if JSON escapes it.
func maxBodyBytes(model *yat.Model) int64 { return max(64<<10, 16*int64(model.Config().Context)) }

// promptLimit is the model's context for the verbs whose cost grows only with a prompt's length, or that have a limit of their own.
func promptLimit(model *yat.Model, verb string) int {
	switch verb {
	case "generate", "tokens", "lens", "attribute", "explain", "activations", "attention":
		return max(model.Config().Context, maxPromptTokens)
	}
	return maxPromptTokens
}

// A refusal is an error with its HTTP status. Any other error is taken for a bad request.
type refusal struct {
	error
	status int
}

func refuse(status int, format string, args ...any) error {
	return refusal{fmt.Errorf(format, args...), status}
}

// explained says why a request's context ended. A client that cancels is not there to be told.
func explained(err error) error {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return refuse(http.StatusServiceUnavailable, "the request took over %v; ask for less, or use the command line", maxDuration)
	case errors.Is(err, context.Canceled):
		return refuse(http.StatusServiceUnavailable, "the server was stopped; start yatbox serve again, and open the link that it prints")
	}
	return err
}

func atMost(limit, count int, things string) error {
	if count > limit {
		return refuse(http.StatusRequestEntityTooLarge, "%d %s are too many; the explorer takes at most %d", count, things, limit)
	}
	return nil
}

func checkPrompt(model *yat.Model, prompt string) error {
	tokens, err := model.Tokenizer().Encode(prompt)
	return cmp.Or(err, atMost(maxPromptTokens, len(tokens), "tokens of text"))
}

// checkSize applies the limits that depend on the model.
func checkSize(model *yat.Model, verb string, request any) error {
	if asking, ok := request.(interface{ Asked() yat.Text }); ok {
		text, _ := model.Tokenize(asking.Asked()) // The verb reports the error.
		if err := atMost(promptLimit(model, verb), len(text.IDs)-model.Started(text.IDs), "tokens of text for "+verb); err != nil {
			return err
		}
	}
	if attending, ok := request.(interface{ Weights(*yat.Model) int }); ok {
		return atMost(maxWeights, attending.Weights(model), "attention weights")
	}
	return nil
}
