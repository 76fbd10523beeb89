package explorer

import (
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/yatbox/yatbox/yat"
)

// openAIPath is the base URL of OpenAI's API, of which the server has the models and both kinds of completion.
const (
	openAIPath      = "/v1/"
	completionsPath = openAIPath + "completions"
)

// A reply is a JSON object in one of OpenAI's shapes.
type reply = map[string]any

func (e *Explorer) answerAsOpenAI(w *responder, r *http.Request) (any, error) {
	served := reply{"id": e.options.Name, "object": "model", "created": 0, "owned_by": "yatbox"}
	switch strings.TrimPrefix(r.URL.Path, openAIPath) {
	case "models":
		return reply{"object": "list", "data": []reply{served}}, nil
	case "models/" + e.options.Name:
		return served, nil
	case "chat/completions":
		request, err := e.readChat(w, r)
		if err != nil {
			return nil, err
		}
		complete := func(ctx context.Context, model *yat.Model, _ any) (any, error) {
			return e.complete(ctx, model, request, w)
		}
		return e.run(r.Context(), route{Run: complete, Batched: true}, nil, request.everyRequest)
	case "completions":
		request, err := e.readText(w, r)
		if err != nil {
			return nil, err
		}
		complete := func(ctx context.Context, model *yat.Model, _ any) (any, error) {
			return e.completeTexts(ctx, model, request, w)
		}
		return e.run(r.Context(), route{Run: complete, Batched: !request.scoresPrompts()}, nil, request.everyRequest)
	}
	return nil, refuse(http.StatusNotFound,
		"there is nothing at %q; use /v1/models, /v1/chat/completions or /v1/completions", r.URL.Path)
}

// complete returns a chat's next message, or else streams it.
func (e *Explorer) complete(ctx context.Context, model *yat.Model, r chatRequest, w *responder) (any, error) {
	c := completion{request: r, id: "chatcmpl-" + rand.Text(), created: time.Now().Unix(), model: e.options.Name}
	var whole yat.Piece
	stopped := false
	delta := reply{"role": "assistant"} // Clients join the deltas' fields, so only the first has the role.
	pieces := model.Apart(r.prompt, model.Write(ctx, yat.Row{Tokens: r.prompt}, r.sampling))
	for piece, err := range until(r.stop, &stopped, pieces) {
		if err == nil && r.stream {
			setTexts(delta, piece)
			err = w.emit(c.chunk(nil, c.choice("delta", delta, piece.Tokens, nil)))
			delta = reply{}
		}
		if err != nil {
			return nil, err
		}
		whole = joined(whole, piece)
	}
	added := len(whole.Tokens)
	reason := "stop"
	if !stopped && r.sampling.CutShort(whole.Tokens) {
		reason = "length"
	}
	usage := usageOf(len(r.prompt), added)
	if !r.stream {
		message := reply{"role": "assistant"}
		setTexts(message, whole)
		return c.answer("chat.completion", usage, c.choice("message", message, whole.Tokens, reason)), nil
	}
	err := w.emit(c.chunk(nil, c.choice("delta", delta, nil, reason)))
	if err == nil && r.streamOptions.IncludeUsage {
		err = w.emit(c.chunk(usage))
	}
	return nil, err
}

func usageOf(read, added int) reply {
	return reply{"prompt_tokens": read, "completion_tokens": added, "total_tokens": read + added}
}

// setTexts gives a message, or a delta of one, the texts of a piece.
func setTexts(message reply, piece yat.Piece) {
	message["content"] = piece.Text
	if piece.Reasoning != "" {
		message["reasoning_content"] = piece.Reasoning
	}
}

// A completion is what all the parts of one answer share.
type completion struct {
	request   chatRequest
	id, model string
	created   int64
}

func (c completion) answer(object string, usage any, choices ...reply) reply {
	return reply{
		"id": c.id, "object": object, "created": c.created, "model": c.model, "choices": choices, "usage": usage,
	}
}

func (c completion) chunk(usage any, choices ...reply) reply {
	return c.answer("chat.completion.chunk", usage, choices...)
}

// choice holds a message, or a delta of one, under that key.
func (c completion) choice(key string, message reply, tokens []yat.Drawn, reason any) reply {
	choice := reply{"index": 0, key: message, "finish_reason": reason, "logprobs": nil}
	if !c.request.logprobs {
		return choice
	}
	var content []reply
	for _, token := range tokens {
		var likeliest []reply
		for _, other := range token.Likeliest {
			likeliest = append(likeliest, logProbability(other))
		}
		own := logProbability(token.Chance)
		own["top_logprobs"] = likeliest
		content = append(content, own)
	}
	choice["logprobs"] = reply{"content": content}
	return choice
}

func logProbability(c yat.Chance) reply {
	var bytes []int
	for _, b := range []byte(c.Token.Token) {
		bytes = append(bytes, int(b))
	}
	return reply{"token": c.Token.Token, "logprob": logChance(c).LogProbability, "bytes": bytes}
}

func logChance(c yat.Chance) yat.LogChance {
	const never = -9999 // as OpenAI writes log 0
	return yat.LogChance{TokenID: c.TokenID, LogProbability: max(math.Log(c.Probability), never)}
}

// pieces are a text as it is written.
type pieces = iter.Seq2[yat.Piece, error]

func joined(a, b yat.Piece) yat.Piece {
	return yat.Piece{Text: a.Text + b.Text, Reasoning: a.Reasoning + b.Reasoning, Tokens: append(a.Tokens, b.Tokens...)}
}

// until ends a text before the first of some stop strings, and says whether it met one. Text that may be the start
// of one is held back.
func until(stops []string, stopped *bool, all pieces) pieces {
	return func(yield func(yat.Piece, error) bool) {
		var held yat.Piece
		for piece, err := range all {
			held = joined(held, piece)
			cut, begun := findStop(held.Text, stops)
			if cut < len(held.Text) {
				*stopped = true
				yield(before(held, cut), err)
				return
			}
			if err != nil || !begun {
				if !yield(held, err) {
					return
				}
				held = yat.Piece{}
			}
		}
		if held.Tokens != nil || held.Text != "" {
			yield(held, nil)
		}
	}
}

// findStop returns where a text's first stop starts, or else its length, and whether it ends with the start of one.
func findStop(text string, stops []string) (cut int, begun bool) {
	for i := range len(text) {
		for _, stop := range stops {
			if strings.HasPrefix(text[i:], stop) {
				return i, false
			}
			begun = begun || strings.HasPrefix(stop, text[i:])
		}
	}
	return len(text), begun
}

// before keeps the tokens that start before a byte of the text.
func before(piece yat.Piece, cut int) yat.Piece {
	kept := 0
	for start := 0; start < cut && kept < len(piece.Tokens); kept++ {
		start += len(piece.Tokens[kept].Token.Token)
	}
	return yat.Piece{Text: piece.Text[:cut], Reasoning: piece.Reasoning, Tokens: piece.Tokens[:kept]}
}

func openAIFailure(refused refusal) reply {
	told := reply{"message": refused.Error(), "type": "invalid_request_error", "param": nil, "code": nil}
	bad, isField := errors.AsType[badField](refused.error)
	switch {
	case refused.status >= http.StatusInternalServerError:
		told["type"] = "server_error"
	case isField:
		told["param"] = bad.name
		told["code"] = bad.code
	case refused.status == http.StatusUnauthorized:
		told["code"] = "invalid_api_key"
		told["message"] = "the API key is missing or out of date; use the token in the link that yatbox serve printed"
	}
	return reply{"error": told}
}
