package explorer

import (
	"cmp"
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

// maxBodyBytes has room for a whole context of text, even if JSON escapes it.
func maxBodyBytes(model *yat.Model) int64 { return max(64<<10, 16*int64(model.Config().Context)) }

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
func checkSize(model *yat.Model, verb verbs.Verb, request any) error {
	if asking, ok := request.(interface{ Asked() yat.Text }); ok {
		limit := maxPromptTokens
		things := "tokens of text for " + verb.Name
		if verb.LongPrompts {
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
