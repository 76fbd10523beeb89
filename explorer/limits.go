package explorer

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/yatbox/yatbox/internal/verbs"
	"github.com/yatbox/yatbox/yat"
)

// The limits on a request, besides those in its schema. docs/explorer.md states them.
const (
	maxPromptTokens = 256 // unless the verb takes long prompts
	maxNewTokens    = 1000
	maxListed       = 100 // cards on a page, or bytes in a search
	maxComputing    = 4
	maxWaiting      = 2 * yat.MaxSharedBatch
	maxDuration     = 5 * time.Minute
	maxTransfer     = time.Minute // for a client to send a request, or to take its answer
)

// limits are those that differ between the page's requests and a script's.
type limits struct {
	bytes  int64
	script bool
}

// limitsOf takes a request for a script's if it sends arrays, or asks for something that no page does.
func (e *Explorer) limitsOf(r *http.Request) limits {
	if sendsArrays(r) || e.verbs[r.PathValue("name")].Scripted || r.URL.Path == completionsPath {
		return limits{bytes: 1 << 30, script: true}
	}
	// This has room for a whole context of text, even if JSON escapes it.
	return limits{bytes: max(64<<10, 16*int64(e.model.Config().Context))}
}

// timed returns the context for a request. A script's runs for as long as its client waits.
func (l limits) timed(ctx context.Context) (context.Context, context.CancelFunc) {
	if l.script {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, maxDuration)
}

func atMost(limit, count int, things string) error {
	if count > limit {
		return refuse(http.StatusRequestEntityTooLarge,
			"%d %s are too many; the explorer takes at most %d", count, things, limit)
	}
	return nil
}

func checkPrompt(model *yat.Model, prompt string) error {
	tokens, err := model.Tokenizer().Encode(prompt)
	return cmp.Or(err, atMost(maxPromptTokens, len(tokens), "tokens of text"))
}

// checkSize applies the limits that depend on the model.
func (l limits) checkSize(model *yat.Model, verb verbs.Verb, request any) error {
	if asking, ok := request.(interface{ Asked() yat.Text }); ok {
		limit := maxPromptTokens
		things := "tokens of text for " + verb.Name
		if verb.LongPrompts || l.script {
			limit = max(limit, model.Config().Context)
			things = "tokens of text"
		}
		text, _ := model.Tokenize(asking.Asked()) // The verb reports the error.
		if err := atMost(limit, len(text.IDs)-model.Started(text.IDs), things); err != nil {
			return err
		}
	}
	if limited, ok := request.(verbs.Limited); ok {
		count, limit, things := limited.Size(model)
		return atMost(limit, count, things)
	}
	return nil
}
