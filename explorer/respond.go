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
	jsonType  = "application/json"
	linesType = "application/x-ndjson"
	fileType  = "application/octet-stream"
)

// A responder answers one request: with JSON, with lines of it as they come, or with a file.
type responder struct {
	http.ResponseWriter
	streaming bool
	file      string // that the verb writes, in a folder of its own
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

func (w *responder) emit(part fmt.Stringer) error {
	w.streaming = true
	w.Header().Set("Content-Type", linesType)
	return cmp.Or(verbs.Marshal(w, part), http.NewResponseController(w.ResponseWriter).Flush())
}

// finish sends the result or the error. If the client has gone, there is no one to tell.
func (w *responder) finish(result any, err error) {
	if w.file != "" {
		defer os.RemoveAll(filepath.Dir(w.file))
	}
	var body bytes.Buffer
	content, binary := result.(download)
	switch {
	case w.streaming && err != nil:
		_ = verbs.Marshal(w, failure{explained(err).Error()})
		return
	case w.streaming:
		return
	case err == nil && w.file != "":
		content, err = os.ReadFile(w.file)
		binary = true
	case err == nil && !binary && verbs.Marshal(&body, result) != nil:
		err = errors.New("the result is not finite; use smaller gains")
	}
	if err != nil {
		fail(w, err)
		return
	}
	if w.Header().Set("Content-Type", jsonType); binary {
		w.Header().Set("Content-Type", fileType)
		w.Header().Set("Content-Disposition", "attachment")
	}
	_, _ = w.Write(append(body.Bytes(), content...))
}

func fail(w http.ResponseWriter, err error) {
	err = explained(err)
	refused, _ := errors.AsType[refusal](err)
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(cmp.Or(refused.status, http.StatusBadRequest))
	_ = verbs.Marshal(w, failure{err.Error()})
}
