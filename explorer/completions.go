package explorer

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/yatbox/yatbox/yat"
)

// This file is OpenAI's completions of plain text. With echo and logprobs, they are how benchmarks score a model.

const maxPrompts = 4096

// A textRequest is OpenAI's request for completions, once it has been read.
type textRequest struct {
	openAIRequest
	prompts []textPrompt
	echo    bool
	// logprobs is nil unless they are wanted. It is then how many of the likeliest tokens to list.
	logprobs *int
}

type textPrompt struct {
	tokens []int32
	// hidden is the number of start tokens that were put before a text. They are not echoed.
	hidden int
}

func (e *Explorer) readText(w *responder, request *http.Request) (r textRequest, err error) {
	b, err := e.readBody(w, request)
	if err != nil {
		return r, err
	}
	r.sampling = e.model.OwnSampling(yat.Sampling{Tokens: 16, Temperature: 1, TopP: 1})
	err = e.readFields(&r.openAIRequest, b, map[string]fieldReader{
		"prompt":     func(value []byte) error { return r.readPrompts(e.model, value) },
		"max_tokens": within(&r.sampling.Tokens, 0, yat.MaxGenerated),
		"echo":       into(&r.echo),
		"logprobs": func(value []byte) error {
			r.logprobs = &r.sampling.Likeliest
			return within(r.logprobs, 0, 20)(value)
		},
	})
	if err != nil {
		return r, err
	}
	if r.prompts == nil {
		return r, badField{"prompt", "invalid_value", errors.New("it is missing; give a text or ids")}
	}
	for i, prompt := range r.prompts {
		if size := e.model.Config().Context; len(prompt.tokens) > size {
			return r, badField{"prompt", "context_length_exceeded", fmt.Errorf(
				"prompt %d is %d tokens, and the model's context holds %d; shorten it", i, len(prompt.tokens), size)}
		}
	}
	return r, nil
}

func (r *textRequest) readPrompts(model *yat.Model, value []byte) error {
	var list []json.RawMessage
	if json.Unmarshal(value, &list) != nil || json.Unmarshal(value, new([]int32)) == nil {
		list = []json.RawMessage{value}
	}
	if len(list) > maxPrompts {
		return fmt.Errorf("it lists %d prompts; send at most %d at once", len(list), maxPrompts)
	}
	for _, one := range list {
		var text yat.Text
		if json.Unmarshal(one, &text.Prompt) != nil && json.Unmarshal(one, &text.Tokens) != nil {
			return errors.New("it must be a text, a list of tokens' ids, or a list of either")
		}
		tokenized, err := model.Tokenize(text)
		if err != nil {
			return err
		}
		prompt := textPrompt{tokens: tokenized.IDs}
		if text.Tokens == nil {
			own, _ := model.Tokenizer().Encode(text.Prompt) // It was encoded just now.
			prompt.hidden = len(prompt.tokens) - len(own)
		}
		r.prompts = append(r.prompts, prompt)
	}
	return nil
}

// scoresPrompts reports whether the prompts' own log-probabilities are wanted.
func (r textRequest) scoresPrompts() bool { return r.echo && r.logprobs != nil }

// A textChoice is some of one prompt's completion, in OpenAI's shape.
type textChoice struct {
	Index    int           `json:"index"`
	Text     string        `json:"text"`
	Logprobs *textLogprobs `json:"logprobs"`
	Reason   *string       `json:"finish_reason"`
}

// textLogprobs has an entry in each list for each token. A first token that nothing predicts has nulls.
type textLogprobs struct {
	Tokens    []string              `json:"tokens"`
	Logprobs  []*float64            `json:"token_logprobs"`
	Likeliest []*map[string]float64 `json:"top_logprobs"`
	Offsets   []int                 `json:"text_offset"`
}

// A textWriter completes one prompt.
type textWriter struct {
	textRequest
	model  *yat.Model
	prompt textPrompt
	// choice holds what is yet to be sent, and flush sends it if the answer is a stream.
	choice textChoice
	flush  func(*textChoice) error
	// offset counts the characters of the tokens so far, and added the tokens that were drawn.
	offset, added int
}

// completeTexts returns each prompt's completion, or else streams them.
func (e *Explorer) completeTexts(ctx context.Context, model *yat.Model, r textRequest, w *responder) (any, error) {
	forecasts, err := r.forecasts(ctx, model)
	if err != nil {
		return nil, err
	}
	id, created := "cmpl-"+rand.Text(), time.Now().Unix()
	answer := func(usage any, choices ...textChoice) reply {
		return reply{
			"id": id, "object": "text_completion", "created": created, "model": e.options.Name,
			"choices": choices, "usage": usage,
		}
	}
	var sending sync.Mutex
	flush := func(choice *textChoice) error {
		if !r.stream {
			return nil
		}
		sending.Lock()
		defer sending.Unlock()
		sent := *choice
		*choice = textChoice{Index: sent.Index}
		return w.emit(answer(nil, sent))
	}
	writers := make([]textWriter, len(r.prompts))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(yat.MaxSharedBatch)
	for i, prompt := range r.prompts {
		writers[i] = textWriter{textRequest: r, model: model, prompt: prompt, flush: flush}
		writers[i].choice.Index = i
		group.Go(func() error { return writers[i].complete(ctx, forecasts[i]) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var choices []textChoice
	read, added := 0, 0
	for _, writer := range writers {
		choices = append(choices, writer.choice)
		read += len(writer.prompt.tokens)
		added += writer.added
	}
	if r.stream && r.streamOptions.IncludeUsage {
		return nil, w.emit(answer(usageOf(read, added)))
	}
	return answer(usageOf(read, added), choices...), nil
}

// forecasts scores all the prompts in one experiment, if that is wanted. Otherwise each prompt's list is nil.
func (r textRequest) forecasts(ctx context.Context, model *yat.Model) ([][]yat.Forecast, error) {
	if !r.scoresPrompts() {
		return make([][]yat.Forecast, len(r.prompts)), nil
	}
	var sequences [][]int32
	for _, prompt := range r.prompts {
		sequences = append(sequences, prompt.tokens)
	}
	return model.Forecasts(ctx, sequences, max(*r.logprobs, 1))
}

func (t *textWriter) complete(ctx context.Context, forecasts []yat.Forecast) error {
	if t.echo {
		t.choice.Text = t.model.Tokenizer().Decode(t.prompt.tokens[t.prompt.hidden:]...)
		for i := t.prompt.hidden; i < len(t.prompt.tokens); i++ {
			var before *yat.Forecast
			if i > 0 && forecasts != nil {
				before = &forecasts[i-1]
			}
			t.list(t.prompt.tokens[i], before)
		}
	}
	stopped, err := t.write(ctx, forecasts)
	if err != nil {
		return err
	}
	t.choice.Reason = new("length")
	if stopped {
		t.choice.Reason = new("stop")
	}
	return t.flush(&t.choice)
}

// write adds tokens, and reports whether it met a stop or an end token. An end token is listed, though it has no
// text, because harnesses count on one token after the prompt's.
func (t *textWriter) write(ctx context.Context, forecasts []yat.Forecast) (stopped bool, err error) {
	sampling := t.sampling
	sampling.Tokens = min(sampling.Tokens, t.model.Room(t.prompt.tokens))
	sampling.Endless = true
	if sampling.Tokens == 0 {
		return false, nil
	}
	pieces := t.model.Write(ctx, yat.Row{Tokens: t.prompt.tokens}, sampling)
	if forecasts != nil && sampling.Tokens == 1 && isGreedy(sampling) { // Scoring has found that token already.
		pieces = likeliestOf(t.model, forecasts[len(forecasts)-1])
	}
	for piece, err := range until(t.stop, &stopped, untilEnd(t.model, &stopped, pieces)) {
		if err != nil {
			return false, err
		}
		t.choice.Text += piece.Text
		t.added += len(piece.Tokens)
		for _, drawn := range piece.Tokens {
			forecast := yat.Forecast{Next: logChance(drawn.Chance)}
			for _, other := range drawn.Likeliest {
				forecast.Likeliest = append(forecast.Likeliest, logChance(other))
			}
			t.list(drawn.TokenID, &forecast)
		}
		if err := t.flush(&t.choice); err != nil {
			return false, err
		}
	}
	return stopped, nil
}

func isGreedy(s yat.Sampling) bool { return s.Temperature == 0 && cmp.Or(s.RepetitionPenalty, 1) == 1 }

// likeliestOf yields a forecast's likeliest token, as if it had been drawn.
func likeliestOf(model *yat.Model, forecast yat.Forecast) pieces {
	var drawn yat.Drawn
	for _, c := range forecast.Likeliest {
		chance := yat.Chance{Token: yat.Spell(model, c.TokenID)[0], Probability: math.Exp(c.LogProbability)}
		drawn.Likeliest = append(drawn.Likeliest, chance)
	}
	drawn.Chance = drawn.Likeliest[0]
	return func(yield func(yat.Piece, error) bool) {
		yield(yat.Piece{Text: drawn.Token.Token, Tokens: []yat.Drawn{drawn}}, nil)
	}
}

// untilEnd ends a text with the model's first end token, which is kept without its text.
func untilEnd(model *yat.Model, stopped *bool, all pieces) pieces {
	isEnd := func(drawn yat.Drawn) bool { return slices.Contains(model.Tokenizer().Special().End, drawn.TokenID) }
	return func(yield func(yat.Piece, error) bool) {
		for piece, err := range all {
			if at := slices.IndexFunc(piece.Tokens, isEnd); at >= 0 {
				*stopped = true
				last := yat.Piece{Tokens: piece.Tokens[:at+1]}
				for _, drawn := range piece.Tokens[:at] {
					last.Text += drawn.Token.Token
				}
				yield(last, err)
				return
			}
			if !yield(piece, err) {
				return
			}
		}
	}
}

// list adds a token to the log-probabilities, if those are wanted. The forecast is nil if nothing predicts the token.
func (t *textWriter) list(token int32, forecast *yat.Forecast) {
	if t.logprobs == nil {
		return
	}
	t.choice.Logprobs = cmp.Or(t.choice.Logprobs, &textLogprobs{})
	var own *float64
	var likeliest *map[string]float64
	if forecast != nil {
		own = &forecast.Next.LogProbability
		likeliest = &map[string]float64{t.name(token): *own}
		for _, other := range forecast.Likeliest[:min(*t.logprobs, len(forecast.Likeliest))] {
			(*likeliest)[t.name(other.TokenID)] = other.LogProbability
		}
	}
	l := t.choice.Logprobs
	l.Tokens = append(l.Tokens, t.name(token))
	l.Logprobs = append(l.Logprobs, own)
	l.Likeliest = append(l.Likeliest, likeliest)
	l.Offsets = append(l.Offsets, t.offset)
	for _, b := range []byte(t.model.Tokenizer().Decode(token)) {
		if utf8.RuneStart(b) {
			t.offset++
		}
	}
}

// name spells a token. One that is a part of a character is written as OpenAI does, so that no two are the same.
func (t *textWriter) name(token int32) string {
	text := t.model.Tokenizer().Decode(token)
	if utf8.ValidString(text) {
		return text
	}
	name := "bytes:"
	for _, b := range []byte(text) {
		name += fmt.Sprintf(`\x%02x`, b)
	}
	return name
}
