package explorer

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"net/http"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

// A generateRequest has the command line's flags, and its defaults.
type generateRequest struct {
	whitebox.Query
	Tokens      *int     `json:"tokens"`
	Temperature *float64 `json:"temperature"`
	Seed        uint64   `json:"seed"`
	// Stream asks for a line of JSON for each piece of text, as it is written.
	Stream bool `json:"stream"`
}

type generated struct {
	Text string `json:"text"`
}

func generate(ctx context.Context, c call, r generateRequest) (any, error) {
	sampling := yat.Sampling{Tokens: *cmp.Or(r.Tokens, new(200)), Temperature: *cmp.Or(r.Temperature, new(0.8)), Seed: r.Seed}
	row, _, err := r.Row(c.model)
	if err := cmp.Or(checkQuery(c.model, r.Query), err, atMost(maxGenerated, sampling.Tokens, "new tokens")); err != nil {
		return nil, err
	}
	model, err := c.changed(ctx)
	if err != nil {
		return nil, err
	}
	pieces := model.Write(ctx, row, sampling)
	if r.Stream {
		return textStream(pieces), nil
	}
	var whole generated
	for piece, err := range pieces {
		if whole.Text += piece; err != nil {
			return nil, err
		}
	}
	return whole, nil
}

type textStream iter.Seq2[string, error]

// ServeHTTP sends each piece at once. A failure is the last line, and the status too if it is the first.
func (s textStream) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/x-ndjson")
	started := false
	for text, err := range s {
		var line any = generated{text}
		if err != nil && !started {
			fail(w, err)
			return
		} else if err != nil {
			line = failure{explained(err).Error()}
		}
		started = true
		encoded, _ := json.Marshal(line) // A string always marshals.
		send(w, append(encoded, '\n'))
		if http.NewResponseController(w).Flush() != nil {
			return
		}
	}
}
