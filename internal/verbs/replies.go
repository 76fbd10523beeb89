package verbs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/stream"
	"github.com/yatbox/yatbox/yat"
)

// A reply is what one of many prompts was continued with.
type reply struct {
	// Record counts the prompts of the file from 1, those that were left out included.
	Record int    `json:"record"`
	Prompt string `json:"prompt"`
	Text   string `json:"text"`
	// Reasoning is what a model that thinks wrote before the text.
	Reasoning string `json:"reasoning,omitempty"`
}

type replies []reply

func (all replies) String() string {
	var texts []string
	for _, r := range all {
		texts = append(texts, fmt.Sprintf("%d. %q\n%s", r.Record, r.Prompt, r.Text))
	}
	return strings.Join(texts, "\n\n")
}

// generateMany continues each prompt of a file, in one batch. Each gets the text that it would get alone.
func (r generateRequest) generateMany(ctx context.Context, model *yat.Model) (whole generated, err error) {
	if r.Prompt != "" || len(r.Messages) > 0 || r.Position != nil || r.swept != nil {
		return whole, errors.New("--prompts takes the place of --prompt, --messages and --position, " +
			"and takes one strength for each direction")
	}
	examples, err := data.ReadPrompts(string(r.Prompts), data.TextOptions{Fields: r.Field, Stdin: frontOf(ctx).Stdin})
	if err != nil {
		return whole, err
	}
	plain, inChat := r.sampling(model), r
	inChat.Chat = true
	sampling := inChat.sampling(model)
	sampling.Paired = true
	var rows []yat.Row
	var limits []int
	var chats []bool
	_, whole.Skipped, err = records.Sift(examples, func(e *data.Example) error {
		text := r.Text
		text.Prompt = e.Text
		text.Messages = e.Messages
		tokens, err := stream.Whole(model, text)
		if err != nil {
			return err
		}
		limit := plain.Tokens
		if text.IsChat() { // A chat ends when the context is full.
			limit = min(sampling.Most(), model.Room(tokens))
		}
		if e.Text == "" {
			text.Prompt = e.Messages[len(e.Messages)-1].Content
		}
		rows = append(rows, yat.Row{Tokens: tokens})
		limits = append(limits, limit)
		chats = append(chats, text.IsChat())
		whole.Replies = append(whole.Replies, reply{Record: e.Record, Prompt: text.Prompt})
		return nil
	})
	if err != nil {
		return whole, err
	}

	added, report, count := make([][]int32, len(rows)), progress.Of(ctx, "generating"), 0
	sampling = sampling.Within(slices.Max(limits))
	err = model.ContinueEach(ctx, rows, sampling, func(row int, token int32) bool {
		if len(added[row]) < limits[row] {
			added[row] = append(added[row], token)
		}
		count++
		report(count, 0)
		return true
	})
	for i, tokens := range added {
		reply := &whole.Replies[i]
		reply.Text = model.Tokenizer().Decode(tokens...)
		if chats[i] && model.Thinks() {
			reply.Reasoning, reply.Text = model.Splitter(rows[i].Tokens).Split(reply.Text)
		}
		whole.Slid = whole.Slid || len(tokens) > model.Room(rows[i].Tokens)
	}
	return whole, err
}
