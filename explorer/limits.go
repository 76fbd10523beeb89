package explorer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

// The limits on a request. docs/explorer.md states them.
const (
	maxBodyBytes    = 64 << 10
	maxPromptTokens = 256
	maxGenerated    = 1000
	maxListed       = 100     // tokens in a ranking, cards on a page, bytes in a search
	maxWeights      = 1 << 22 // of attention, in one answer
	maxEdits        = 8
	maxChanges      = 32
	maxSlots        = 256
	maxComputing    = 4
	maxWaiting      = 64
	maxDuration     = 5 * time.Minute
	maxTransfer     = time.Minute // for a client to send a request, or to take its answer
)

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

func checkQuery(model *yat.Model, q whitebox.Query) error {
	return cmp.Or(checkPrompt(model, q.Prompt), atMost(maxPromptTokens, len(q.Tokens), "tokens"), atMost(maxEdits, len(q.Edits), "edits"))
}
