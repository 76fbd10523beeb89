package explorer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"time"
	"unicode/utf8"

	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/internal/verbs"
)

// A body is what a client sent: a JSON object, and perhaps arrays that it names.
type body struct {
	encoded []byte
	fields  map[string]any
	arrays  *tensorfile.File
}

// sendsArrays reports whether a request is a safetensors file, which has the JSON in its metadata.
func sendsArrays(r *http.Request) bool { return r.Header.Get("Content-Type") == arraysType }

func (e *Explorer) readBody(w *responder, r *http.Request) (b body, err error) {
	b.encoded, err = readBytes(w, r, e.limitsOf(r).bytes)
	if err != nil {
		return b, err
	}
	if sendsArrays(r) {
		b.arrays, err = tensorfile.Parse(b.encoded)
		if err != nil {
			return b, fmt.Errorf("the request: %w", err)
		}
		b.encoded = []byte(b.arrays.Metadata["request"])
	}
	if len(b.encoded) == 0 || string(b.encoded) == "null" { // as a client marshals no fields
		b.encoded = []byte("{}")
	}
	if !utf8.Valid(b.encoded) {
		return b, errors.New("the request is not valid UTF-8; give a part of a character by its token's id")
	}
	if json.Unmarshal(b.encoded, &b.fields) != nil || b.fields == nil {
		return b, errors.New(`the request is not one JSON object; write its fields as in {"seed": 1}`)
	}
	return b, nil
}

func readBytes(w *responder, r *http.Request, limit int64) ([]byte, error) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return nil, refuse(http.StatusMethodNotAllowed, "send the request as JSON, by POST")
	}
	tooLong := refuse(http.StatusRequestEntityTooLarge,
		"the request is too long; the explorer takes at most %d bytes", limit)
	if r.ContentLength > limit {
		return nil, tooLong
	}
	control := http.NewResponseController(w.ResponseWriter)
	_ = control.SetReadDeadline(time.Now().Add(maxTransfer)) // This fails only if there is no connection to wait on.
	content, err := io.ReadAll(http.MaxBytesReader(w.ResponseWriter, r.Body, limit))
	if _, long := errors.AsType[*http.MaxBytesError](err); long {
		return nil, tooLong
	}
	if err != nil {
		return nil, err
	}
	_ = control.SetReadDeadline(time.Time{})
	return content, nil
}

// read returns a verb's request and the changes that come with it, if they fit its schema and the limits.
func (e *Explorer) read(w *responder, r *http.Request, route route) (request any, common everyRequest, err error) {
	b, err := e.readBody(w, r)
	if err != nil {
		return nil, common, err
	}
	blankArrays(b.fields)
	if err := validate(e.api, route.schema, b.fields); err != nil {
		return nil, common, err
	}
	request = reflect.New(route.Request).Interface()
	err = cmp.Or(
		json.Unmarshal(route.defaults, request),
		verbs.Unmarshal(b.encoded, request, b.arrays),
		verbs.Unmarshal(b.encoded, &common, b.arrays))
	if err != nil {
		return nil, common, fmt.Errorf("%w; see /openapi.json", err)
	}
	err = e.limitsOf(r).checkSize(e.model, route.Verb, request)
	return request, common, cmp.Or(err, checkChanges(e.model, common.Changes))
}

// blankArrays puts an empty list wherever a JSON value names an array, since a list is what the schema has there.
func blankArrays(value any) any {
	if verbs.IsArrayName(value) {
		return []any{}
	}
	switch parts := value.(type) {
	case map[string]any:
		for name, part := range parts {
			parts[name] = blankArrays(part)
		}
	case []any:
		for i, part := range parts {
			parts[i] = blankArrays(part)
		}
	}
	return value
}
