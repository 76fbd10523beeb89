package explorer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	"github.com/yatbox/yatbox/internal/verbs"
)

const (
	jsonType   = "application/json"
	linesType  = "application/x-ndjson"
	eventsType = "text/event-stream"
	fileType   = "application/octet-stream"
)

// A responder answers one request: with JSON, with lines of it as they come, or with a file.
type responder struct {
	http.ResponseWriter
	openAI    bool // Its client wants events for lines, and errors in OpenAI's shape.
	streaming bool
	file      string // that the verb writes, in a folder of its own
}

func responderTo(w http.ResponseWriter, r *http.Request) *responder {
	return &responder{ResponseWriter: w, openAI: strings.HasPrefix(r.URL.Path, openAIPath)}
}

// A download is a result that is a file's content.
type download []byte

type failure struct {
	Error string `json:"error"`
}

// filesOf returns the outputs of a request that can be sent, by their flags.
func filesOf(request reflect.Type) map[string]reflect.StructField {
	files := map[string]reflect.StructField{}
	for _, field := range verbs.Outputs(request) {
		if field.Tag.Get("folder") == "" {
			files[strings.ToLower(field.Name)] = field
		}
	}
	return files
}

// wantFile has a verb write the file of a flag, such as png, or out.patch for one whose ending matters.
func (w *responder) wantFile(request any, name string) error {
	if name == "" {
		return nil
	}
	target := reflect.ValueOf(request).Elem()
	field, known := filesOf(target.Type())[strings.TrimSuffix(name, ".patch")]
	if !known {
		return fmt.Errorf("this verb writes no file %q; see /openapi.json", name)
	}
	dir, err := os.MkdirTemp("", "yatbox")
	if err == nil {
		w.file = filepath.Join(dir, name)
		target.FieldByIndex(field.Index).SetString(w.file)
	}
	return err
}

// Write gives up on a client that does not read.
func (w *responder) Write(content []byte) (int, error) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(maxTransfer))
	return w.ResponseWriter.Write(content)
}

var errNotFinite = errors.New("the result is not finite; use smaller gains")

// emit sends a part of a stream at once.
func (w *responder) emit(part any) error {
	var line bytes.Buffer
	if verbs.Marshal(&line, part) != nil {
		return errNotFinite
	}
	w.streaming = true
	kind, format := linesType, "%s"
	if w.openAI {
		kind, format = eventsType, "data: %s\n"
	}
	w.Header().Set("Content-Type", kind)
	_, err := fmt.Fprintf(w, format, &line)
	return cmp.Or(err, http.NewResponseController(w.ResponseWriter).Flush())
}

// finish sends the result or the error. If the client has gone, there is no one to tell.
func (w *responder) finish(result any, err error) {
	if w.file != "" {
		defer os.RemoveAll(filepath.Dir(w.file))
	}
	var body bytes.Buffer
	content, binary := result.(download)
	switch {
	case err == nil && w.streaming:
		if w.openAI {
			fmt.Fprint(w, "data: [DONE]\n\n")
		}
		return
	case err == nil && w.file != "":
		content, err = os.ReadFile(w.file)
		binary = true
	case err == nil && !binary && verbs.Marshal(&body, result) != nil:
		err = errNotFinite
	}
	if err != nil {
		w.fail(err)
		return
	}
	if w.Header().Set("Content-Type", jsonType); binary {
		w.Header().Set("Content-Type", fileType)
		w.Header().Set("Content-Disposition", "attachment")
	}
	_, _ = w.Write(append(body.Bytes(), content...))
}

func (w *responder) fail(err error) {
	err = explained(err)
	refused, _ := errors.AsType[refusal](err)
	status, told := cmp.Or(refused.status, http.StatusBadRequest), any(failure{err.Error()})
	if w.openAI {
		told = openAIFailure(status, err)
	}
	if w.streaming {
		_ = w.emit(told)
		return
	}
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(status)
	_ = verbs.Marshal(w, told)
}
