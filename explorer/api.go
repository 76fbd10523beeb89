package explorer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/yatbox/yatbox/yat"
)

// A call is one request in progress.
type call struct {
	*Explorer
	changes []change
}

// changed returns the model with the request's changes.
func (c call) changed(ctx context.Context) (*yat.Model, error) {
	variant, err := c.variants.with(ctx, c.changes)
	if err != nil {
		return nil, err
	}
	return variant.Model, nil
}

// A verb decodes a request, and returns a result to marshal or an [http.Handler] that sends itself.
type verb func(ctx context.Context, c call, request []byte) (any, error)

var verbs = map[string]verb{
	"model":       typed(describe),
	"index":       typed(indexProgress),
	"tokens":      typed(tokenize),
	"lens":        typed(lens),
	"attribute":   typed(attribute),
	"attention":   typed(attention),
	"graph":       typed(graph),
	"activations": typed(activations),
	"generate":    typed(generate),
	"slots":       typed(searchSlots),
	"card":        typed(card),
	"lessons":     typed(lessons),
	"patch":       typed(patch),
}

// Verbs that leave the model alone neither wait their turn nor pause the indexing.
var instant = []string{"model", "index", "tokens"}

func typed[Request, Result any](answer func(context.Context, call, Request) (Result, error)) verb {
	return func(ctx context.Context, c call, encoded []byte) (any, error) {
		var request Request
		if err := decode(encoded, &request); err != nil {
			return nil, err
		}
		return answer(ctx, c, request)
	}
}

func (e *Explorer) serveAPI(w http.ResponseWriter, r *http.Request) {
	defer func() {
		if fault := recover(); fault != nil {
			fmt.Fprintf(e.options.Log, "%q failed: %v\n%s", r.URL.Path, fault, debug.Stack())
			fail(w, refuse(http.StatusInternalServerError, "the request met a fault in yatbox: %v", fault))
		}
	}()
	ctx, cancel := context.WithTimeout(r.Context(), maxDuration)
	defer cancel()
	if err := e.answer(w, r.WithContext(ctx)); err != nil {
		fail(w, err)
	}
}

func (e *Explorer) answer(w http.ResponseWriter, r *http.Request) error {
	name := r.PathValue("name")
	if verbs[name] == nil {
		return refuse(http.StatusNotFound, "there is no verb %q; the verbs are %s", name, strings.Join(slices.Sorted(maps.Keys(verbs)), ", "))
	}
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return refuse(http.StatusMethodNotAllowed, "send the request as JSON, by POST")
	}
	request, changes, err := readRequest(w, r)
	if err != nil {
		return err
	}
	if err := checkChanges(e.model, changes); err != nil {
		return err
	}
	if !slices.Contains(instant, name) {
		leave, err := e.enter(r.Context())
		if err != nil {
			return err
		}
		defer leave()
	}
	result, err := verbs[name](r.Context(), call{e, changes}, request)
	if err != nil {
		return err
	}
	if sender, ok := result.(http.Handler); ok {
		sender.ServeHTTP(w, r)
		return nil
	}
	return reply(w, http.StatusOK, result)
}

// enter waits for a request's turn to compute.
func (e *Explorer) enter(ctx context.Context) (leave func(), err error) {
	if !e.admitted.TryAcquire(1) {
		return nil, refuse(http.StatusTooManyRequests, "%d requests are in progress already; try again when some are done", maxWaiting)
	}
	if err := e.computing.Acquire(ctx, 1); err != nil {
		e.admitted.Release(1)
		return nil, err
	}
	e.traffic.begin()
	return func() {
		e.traffic.end()
		e.computing.Release(1)
		e.admitted.Release(1)
	}, nil
}

// readRequest takes the changes out of a body, and leaves the verb's own request.
func readRequest(w http.ResponseWriter, r *http.Request) (request []byte, changes []change, err error) {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(maxTransfer)) // It fails only where there is no connection to wait on.
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, long := errors.AsType[*http.MaxBytesError](err); long {
		return nil, nil, refuse(http.StatusRequestEntityTooLarge, "the request is too long; the explorer takes at most %d bytes", maxBodyBytes)
	} else if err != nil {
		return nil, nil, err
	}
	_ = control.SetReadDeadline(time.Time{})
	if !utf8.Valid(body) {
		return nil, nil, errors.New("the request is not valid UTF-8; give a token that is part of a character by its id")
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(body, &fields); len(body) > 0 && err != nil {
		return nil, nil, errors.New(`the request is not one JSON object, such as {"prompt": "To be"}`)
	}
	if listed, ok := fields["changes"]; ok {
		err = decode(listed, &changes)
		delete(fields, "changes")
	}
	request, marshalErr := json.Marshal(fields)
	return request, changes, cmp.Or(err, marshalErr)
}

// decode refuses unknown fields, since a misspelt one would silently get the default's answer.
func decode(encoded []byte, value any) error {
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(value)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("the field %q can't be %s; see docs/explorer.md", cmp.Or(wrong.Field, "changes"), wrong.Value)
	} else if err != nil {
		return fmt.Errorf("%s; see docs/explorer.md", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

func reply(w http.ResponseWriter, status int, result any) error {
	encoded, err := json.Marshal(result)
	if _, ok := errors.AsType[*json.UnsupportedValueError](err); ok {
		return errors.New("the result is not finite; use smaller gains")
	} else if err != nil {
		return refusal{err, http.StatusInternalServerError}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	send(w, append(encoded, '\n'))
	return nil
}

// send writes to a client. If that has gone, or does not read, there is no one to tell.
func send(w http.ResponseWriter, content []byte) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(maxTransfer))
	_, _ = w.Write(content)
}

type failure struct {
	Error string `json:"error"`
}

func fail(w http.ResponseWriter, err error) {
	err = explained(err)
	refused, _ := errors.AsType[refusal](err)
	_ = reply(w, cmp.Or(refused.status, http.StatusBadRequest), failure{err.Error()}) // A string always marshals.
}
