package explorer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	"github.com/yatbox/yatbox/internal/fault"
	"github.com/yatbox/yatbox/internal/verbs"
)

const (
	jsonType   = "application/json"
	linesType  = "application/x-ndjson"
	eventsType = "text/event-stream"
	fileType   = "application/octet-stream"
	arraysType = "application/x-safetensors"
)

// A responder answers one request: with JSON, with lines of it as they come, or with a file.
type responder struct {
	http.ResponseWriter
	openAI    bool   // whether the client wants events in place of lines, and errors in OpenAI's shape
	arrays    bool   // whether it sent safetensors, and so takes any arrays of the result that way
	streaming bool   // whether a part of the result has been sent
	file      string // the file that the verb writes, in a folder of its own
}

func responderTo(w http.ResponseWriter, r *http.Request) *responder {
	return &responder{ResponseWriter: w, openAI: strings.HasPrefix(r.URL.Path, openAIPath), arrays: sendsArrays(r)}
}

// A download is a result that is a file's content.
type download []byte

type failure struct {
	Error string `json:"error"`
}

// filesOf returns the outputs of a request that can be sent, by the names of their flags. A folder can't be sent.
func filesOf(request reflect.Type) map[string]reflect.StructField {
	if verbs.FolderFiles(reflect.New(request).Interface()) != nil {
		return nil
	}
	files := map[string]reflect.StructField{}
	for _, field := range verbs.Outputs(request) {
		files[strings.ToLower(field.Name)] = field
	}
	return files
}

// wantFile makes a file the answer. Its name is that of an output's flag, such as png. It may end in .patch, for an
// output whose ending says what to write.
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
	w.Header().Set("Content-Type", linesType)
	format := "%s"
	if w.openAI {
		w.Header().Set("Content-Type", eventsType)
		format = "data: %s\n"
	}
	_, err := fmt.Fprintf(w, format, &line)
	return cmp.Or(err, http.NewResponseController(w.ResponseWriter).Flush())
}

// finish sends the result or the error. If the client has gone, there is no one to tell.
func (w *responder) finish(result any, err error) {
	if w.file != "" {
		defer os.RemoveAll(filepath.Dir(w.file))
	}
	if err == nil && !w.streaming {
		err = w.send(result)
	}
	if err != nil {
		w.fail(err)
	} else if w.streaming && w.openAI {
		fmt.Fprint(w, "data: [DONE]\n\n")
	}
}

// send writes a whole result: its arrays, the file that was asked for, a download, or else JSON.
func (w *responder) send(result any) (err error) {
	if arrays, ok := result.(interface{ WriteArrays(io.Writer) error }); ok && w.arrays && w.file == "" {
		w.Header().Set("Content-Type", arraysType)
		_ = arrays.WriteArrays(w) // Only the connection can fail.
		return nil
	}
	content, isFile := result.(download)
	if w.file != "" {
		isFile = true
		content, err = os.ReadFile(w.file)
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("this request writes no file %q; leave out ?file=", filepath.Base(w.file))
		}
		if err != nil {
			return err
		}
	}
	if isFile {
		w.Header().Set("Content-Type", fileType)
		w.Header().Set("Content-Disposition", "attachment")
		_, _ = w.Write(content)
		return nil
	}
	var body bytes.Buffer
	if verbs.Marshal(&body, result) != nil {
		return errNotFinite
	}
	w.Header().Set("Content-Type", jsonType)
	_, _ = body.WriteTo(w)
	return nil
}

// A refusal is an error with its HTTP status.
type refusal struct {
	error
	status int
}

func refuse(status int, format string, args ...any) error {
	return refusal{fmt.Errorf(format, args...), status}
}

// withStatus returns what a client is told of an error. One that is not known to be the server's is a bad request.
func withStatus(err error) refusal {
	if refused, ok := errors.AsType[refusal](err); ok {
		return refusal{err, refused.status}
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("the request took over %v; ask for less, or use the command line", maxDuration)
		return refusal{err, http.StatusServiceUnavailable}
	case errors.Is(err, context.Canceled): // A client that cancels is not there to be told, so it was the server.
		err = errors.New("the server was stopped; start yatbox serve again, and open the link that it prints")
		return refusal{err, http.StatusServiceUnavailable}
	case fault.IsInternal(err):
		return refusal{err, http.StatusInternalServerError}
	}
	return refusal{err, http.StatusBadRequest}
}

// fail sends an error, as the last part of a stream if one has begun.
func (w *responder) fail(err error) {
	refused := withStatus(err)
	var told any = failure{refused.Error()}
	if w.openAI {
		told = openAIFailure(refused)
	}
	if w.streaming {
		_ = w.emit(told)
		return
	}
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(refused.status)
	_ = verbs.Marshal(w, told)
}
