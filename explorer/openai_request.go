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
	"github.com/yatbox/yatbox/data/chat"
	"github.com/yatbox/yatbox/internal/fault"
	"github.com/yatbox/yatbox/yat"
)

// An openAIRequest is what OpenAI's requests for chats and for texts have in common, once that has been read.
type openAIRequest struct {
	sampling      yat.Sampling
	stop          []string
	stream        bool
	streamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	}
	everyRequest
}

// A chatRequest is the request for a chat completion.
type chatRequest struct {
	openAIRequest
	messages  []data.Message
	variables chat.Variables
	prompt    []int32 // the messages' tokens
	logprobs  bool
}

// A badField is why one field of such a request is refused, with OpenAI's code for that.
type badField struct {
	name, code string
	cause      error
}

func (b badField) Error() string { return b.name + ": " + b.cause.Error() }

var errNotImplemented = errors.New("yatbox does not implement this; leave it out")

// passedOver are the fields that change no reply here. The server has one model, whatever a client calls it.
// Tools that are only offered are among them, since a model may always answer in words.
var passedOver = []string{
	"model", "user", "metadata", "store", "service_tier", "safety_identifier", "verbosity", "prediction",
	"prompt_cache_key", "prompt_cache_retention", "prompt_cache_options", "tools", "functions", "parallel_tool_calls",
}

// neutral has the values, as JSON, at which fields that are not implemented ask for nothing.
var neutral = map[string][]string{
	"n":               {"1"},
	"best_of":         {"1"},
	"suffix":          {`""`},
	"tool_choice":     {`"none"`, `"auto"`},
	"function_call":   {`"none"`, `"auto"`},
	"response_format": {`{"type":"text"}`},
	"modalities":      {`["text"]`},
}

func asksNothing(name string, value any) bool {
	written, _ := json.Marshal(value) // It came from JSON.
	return slices.Contains(append([]string{"null", "[]", "{}"}, neutral[name]...), string(written))
}

func (e *Explorer) readChat(w *responder, request *http.Request) (r chatRequest, err error) {
	b, err := e.readBody(w, request)
	if err != nil {
		return r, err
	}
	r.sampling = e.model.OwnSampling(yat.Sampling{Tokens: maxNewTokens, Temperature: 1, TopP: 1})
	if e.model.Thinks() && b.fields["max_tokens"] == nil && b.fields["max_completion_tokens"] == nil {
		r.sampling.ReasoningTokens = yat.ReasoningRoom
	}
	err = e.readFields(&r.openAIRequest, b, map[string]fieldReader{
		"messages": func(value []byte) error {
			return cmp.Or(checkMessages(b.fields["messages"]), into(&r.messages)(value))
		},
		"max_tokens":            within(&r.sampling.Tokens, 1, math.MaxInt32),
		"max_completion_tokens": within(&r.sampling.Tokens, 1, math.MaxInt32),
		"top_logprobs":          within(&r.sampling.Likeliest, 0, 20),
		"logprobs":              into(&r.logprobs),
		"chat_template_kwargs":  into(&r.variables),
		"reasoning_effort":      r.readEffort,
	})
	if err != nil {
		return r, err
	}
	if r.sampling.Likeliest > 0 && !r.logprobs {
		return r, badField{"top_logprobs", "invalid_value", errors.New("it goes with logprobs; set that to true")}
	}
	return r, r.encode(e.model)
}

// A fieldReader stores the JSON of one field.
type fieldReader func(value []byte) error

// readFields reads the common fields, and those that have a reader of their own. It refuses any other by name, unless
// that field makes no difference.
func (e *Explorer) readFields(r *openAIRequest, b body, own map[string]fieldReader) error {
	var written map[string]json.RawMessage
	_ = json.Unmarshal(b.encoded, &written) // It is known to be an object.
	seed := rand.Int64()
	readers := e.commonReaders(r, b.fields)
	readers["seed"] = into(&seed)
	maps.Copy(readers, own)
	// In this order max_completion_tokens is read after max_tokens, its older name, and so wins.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(b.fields))) {
		if slices.Contains(passedOver, name) || asksNothing(name, b.fields[name]) {
			continue
		}
		read := readers[name]
		if read == nil {
			return badField{name, "unsupported_parameter", errNotImplemented}
		}
		if err := read(written[name]); err != nil {
			return badField{name, "invalid_value", err}
		}
	}
	r.sampling.Seed = uint64(seed)
	r.sampling.TopK = max(r.sampling.TopK, 0) // vLLM's clients send −1 for all tokens.
	if r.sampling.TopP == 0 {                 // To OpenAI that is only the likeliest token, and to us all of them.
		r.sampling.Temperature = 0
	}
	return nil
}

// commonReaders is given all the request's fields, decoded.
func (e *Explorer) commonReaders(r *openAIRequest, fields map[string]any) map[string]fieldReader {
	validateOwn := func(name string) error {
		return validate(e.api, e.verbs["lessons"].schema, map[string]any{name: fields[name]})
	}
	s := &r.sampling
	return map[string]fieldReader{
		"temperature":        within(&s.Temperature, 0, 2),
		"top_k":              within(&s.TopK, -1, math.MaxInt32),
		"top_p":              within(&s.TopP, 0, 1),
		"min_p":              within(&s.MinP, 0, 1),
		"repetition_penalty": within(&s.RepetitionPenalty, 0.01, 100),
		"presence_penalty":   within(&s.PresencePenalty, -2, 2),
		"frequency_penalty":  within(&s.FrequencyPenalty, -2, 2),
		"stream":             into(&r.stream),
		"stream_options":     into(&r.streamOptions),
		"stop":               r.readStop,
		"changes": func(value []byte) error {
			return cmp.Or(validateOwn("changes"), into(&r.Changes)(value), checkChanges(e.model, r.Changes))
		},
		"steer":  func(value []byte) error { return cmp.Or(validateOwn("steer"), into(&r.Steer)(value)) },
		"remove": func(value []byte) error { return cmp.Or(validateOwn("remove"), into(&r.Remove)(value)) },
	}
}

// encode turns the messages into tokens, and ends the reply where the context does.
func (r *chatRequest) encode(model *yat.Model) error {
	for i := range r.messages {
		if r.messages[i].Role == "developer" {
			r.messages[i].Role = chat.System
		}
	}
	text, err := model.Tokenize(yat.Text{Chat: true, Messages: r.messages, Variables: r.variables})
	context := model.Config().Context
	room := context - len(text.IDs) // OpenAI counts every token of the reply against the context.
	switch {
	case room < 1:
		return badField{"messages", "context_length_exceeded", fmt.Errorf("they are %d tokens, and the model's "+
			"context holds %d with the reply; drop or shorten some", len(text.IDs), context)}
	case fault.IsInternal(err):
		return err
	case err != nil:
		return badField{"messages", "invalid_value", err}
	}
	r.prompt = text.IDs
	most := maxNewTokens
	if model.Thinks() { // A limit that the request gives counts the reasoning too, as in OpenAI's API.
		most += yat.ReasoningRoom
	}
	r.sampling = r.sampling.Within(min(room, most))
	return nil
}

func checkMessages(value any) error {
	messages, _ := value.([]any)
	for i, message := range messages {
		fields, _ := message.(map[string]any)
		role, _ := fields["role"].(string)
		if !slices.Contains([]string{"system", "developer", "user", "assistant"}, role) {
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

// readEffort takes only none, since a model here thinks as long as it likes, or not at all.
func (r *chatRequest) readEffort(value []byte) error {
	if string(value) != `"none"` {
		return errors.New(`only "none" is implemented, which turns thinking off; or leave it out`)
	}
	if r.variables == nil {
		r.variables = chat.Variables{}
	}
	r.variables[chat.Thinking] = false
	return nil
}

func (r *openAIRequest) readStop(value []byte) error {
	const most = 16
	var one string
	if json.Unmarshal(value, &one) == nil {
		r.stop = []string{one}
	} else if json.Unmarshal(value, &r.stop) != nil || len(r.stop) > most {
		return fmt.Errorf("it must be a text, or a list of up to %d", most)
	}
	r.stop = slices.DeleteFunc(r.stop, func(stop string) bool { return stop == "" })
	return nil
}

// into reads a field into a variable.
func into(target any) fieldReader {
	return func(value []byte) error {
		err := json.Unmarshal(value, target)
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return fmt.Errorf("it can't be this %s; see OpenAI's API for its type", wrong.Value)
		}
		return err
	}
}

// within is into for a number that has a range.
func within[T int | float64](target *T, least, most T) fieldReader {
	return func(value []byte) error {
		if err := into(target)(value); err != nil || least <= *target && *target <= most {
			return err
		}
		return fmt.Errorf("it is %v; it must be from %v to %v", *target, least, most)
	}
}
