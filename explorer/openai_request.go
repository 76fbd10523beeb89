package explorer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/yat"
)

// A chatRequest is what OpenAI's request for a chat completion comes to.
type chatRequest struct {
	prompt           []int32
	sampling         yat.Sampling
	stop             []string
	stream, logprobs bool
	streamOptions    struct {
		IncludeUsage bool `json:"include_usage"`
	}
	everyRequest
}

// A badField is why one field of such a request is refused, with OpenAI's code for that.
type badField struct {
	name, code string
	cause      error
}

func (b badField) Error() string { return b.name + ": " + b.cause.Error() }

// idle are the fields that would change no reply here. The server has one model, whatever a client calls it.
var idle = []string{"model", "user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key", "prompt_cache_retention", "parallel_tool_calls"}

// usual has the values, as JSON, at which fields that are not implemented ask for nothing.
var usual = map[string][]string{
	"n": {"1"}, "tool_choice": {`"none"`, `"auto"`}, "function_call": {`"none"`, `"auto"`},
	"response_format": {`{"type":"text"}`}, "modalities": {`["text"]`},
}

func asksNothing(name string, value any) bool {
	written, _ := json.Marshal(value) // It came from JSON.
	return slices.Contains(append([]string{"null", "[]", "{}"}, usual[name]...), string(written))
}

// readChat refuses by name any field that it does not obey, unless that makes no difference.
func (e *Explorer) readChat(w *responder, request *http.Request) (r chatRequest, err error) {
	body, fields, err := e.readObject(w, request)
	if err != nil {
		return r, err
	}
	var (
		written  map[string]json.RawMessage
		messages []data.Message
		seed     = rand.Int64()
		s        = &r.sampling
	)
	_ = json.Unmarshal(body, &written) // It is known to be an object.
	*s = yat.Sampling{Tokens: maxNewTokens, Temperature: 1, TopP: 1}
	readers := map[string]func([]byte) error{
		"messages":              func(value []byte) error { return cmp.Or(checkMessages(fields["messages"]), into(&messages)(value)) },
		"max_tokens":            within(&s.Tokens, 1, math.MaxInt32),
		"max_completion_tokens": within(&s.Tokens, 1, math.MaxInt32),
		"temperature":           within(&s.Temperature, 0, 2),
		"top_p":                 within(&s.TopP, 0, 1),
		"presence_penalty":      within(&s.PresencePenalty, -2, 2),
		"frequency_penalty":     within(&s.FrequencyPenalty, -2, 2),
		"top_logprobs":          within(&s.Likeliest, 0, 20),
		"seed":                  into(&seed),
		"logprobs":              into(&r.logprobs),
		"stream":                into(&r.stream),
		"stream_options":        into(&r.streamOptions),
		"stop":                  r.readStop,
		"changes": func(value []byte) error {
			err := validate(e.api, e.verbs["lessons"].schema, map[string]any{"changes": fields["changes"]})
			return cmp.Or(err, into(&r.Changes)(value), checkChanges(e.model, r.Changes))
		},
		"steer": func(value []byte) error {
			return cmp.Or(validate(e.api, e.verbs["lessons"].schema, map[string]any{"steer": fields["steer"]}), into(&r.Steer)(value))
		},
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(fields))) { // so that max_completion_tokens, the newer name, wins
		switch read := readers[name]; {
		case slices.Contains(idle, name) || asksNothing(name, fields[name]):
		case read == nil:
			return r, badField{name, "unsupported_parameter", errors.New("yatbox does not implement this; leave it out")}
		default:
			if err := read(written[name]); err != nil {
				return r, badField{name, "invalid_value", err}
			}
		}
	}
	if s.Likeliest > 0 && !r.logprobs {
		return r, badField{"top_logprobs", "invalid_value", errors.New("it goes with logprobs; set that to true")}
	}
	if s.Seed = uint64(seed); s.TopP == 0 {
		s.Temperature = 0
	}
	return r, r.encode(e.model, messages)
}

// encode also ends the reply where the context does. A client expects an error for a chat that does not fit, and no window.
func (r *chatRequest) encode(model *yat.Model, messages []data.Message) error {
	for i := range messages {
		if messages[i].Role == "developer" {
			messages[i].Role = "system"
		}
	}
	text, err := model.Tokenize(yat.Text{Chat: true, Messages: messages})
	room := model.Config().Context - len(text.IDs)
	if err != nil {
		return badField{"messages", "invalid_value", err}
	} else if room < 1 {
		return badField{"messages", "context_length_exceeded", fmt.Errorf("they are %d tokens, and the model's context holds %d with the reply; drop or shorten some", len(text.IDs), model.Config().Context)}
	}
	r.prompt, r.sampling.Tokens = text.IDs, min(r.sampling.Tokens, room, maxNewTokens)
	return nil
}

func checkMessages(value any) error {
	messages, _ := value.([]any)
	for i, message := range messages {
		fields, _ := message.(map[string]any)
		if role, _ := fields["role"].(string); !slices.Contains([]string{"system", "developer", "user", "assistant"}, role) {
			return fmt.Errorf("message %d has the role %q; give system, developer, user or assistant", i+1, role)
		}
		for _, name := range []string{"tool_calls", "function_call", "audio"} {
			if !asksNothing("", fields[name]) {
				return fmt.Errorf("message %d has %s, which yatbox does not implement; give text alone", i+1, name)
			}
		}
	}
	return nil
}

func (r *chatRequest) readStop(value []byte) error {
	const most = 16
	if r.stop = make([]string, 1); json.Unmarshal(value, &r.stop[0]) != nil && json.Unmarshal(value, &r.stop) != nil || len(r.stop) > most {
		return fmt.Errorf("it must be a text, or a list of up to %d", most)
	}
	r.stop = slices.DeleteFunc(r.stop, func(stop string) bool { return stop == "" })
	return nil
}

func into(target any) func([]byte) error {
	return func(value []byte) error {
		err := json.Unmarshal(value, target)
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return fmt.Errorf("it can't be this %s; see OpenAI's API for its type", wrong.Value)
		}
		return err
	}
}

func within[T int | float64](target *T, least, most T) func([]byte) error {
	return func(value []byte) error {
		if err := into(target)(value); err != nil || least <= *target && *target <= most {
			return err
		}
		return fmt.Errorf("it is %v; it must be from %v to %v", *target, least, most)
	}
}
