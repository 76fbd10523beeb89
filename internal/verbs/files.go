package verbs

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"io"
	"math"
	"os"
	"reflect"
	"slices"

	"github.com/danielgtaylor/huma/v2"
	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/whitebox/plot"
)

// A Path names a file or a folder that is read. With the tag corpus:"true" it may be a pattern, and every file
// that it leads to is read.
type Path string

// Strings converts paths.
func Strings(paths []Path) (all []string) {
	for _, path := range paths {
		all = append(all, string(path))
	}
	return all
}

// An Output names a file to write, if it is not empty. With the tag replaces:"model" it is a whole model, and may
// be the model's own file. With replaces:"model,patch" it may be a patch instead.
type Output string

// Outputs lists the fields of a request's type that are an [Output].
func Outputs(request reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(request), func(f reflect.StructField) bool {
		return f.Type != reflect.TypeFor[Output]()
	})
}

// FolderFiles returns the files that a request writes, if its Out is a folder. Such a request has this method.
func FolderFiles(request any) []string {
	if r, ok := request.(interface{ FolderFiles() []string }); ok {
		return r.FolderFiles()
	}
	return nil
}

// write saves what another function returned, unless that failed.
func (o Output) write(content []byte, err error) error {
	if err != nil {
		return err
	}
	return outfile.Write(string(o), bytes.NewReader(content))
}

// save calls a function with the path, if there is one.
func (o Output) save(to func(path string) error) error {
	if o == "" {
		return nil
	}
	return to(string(o))
}

// A Figure is where a result's picture goes.
type Figure struct {
	PNG Output `json:"-" placeholder:"FILE" doc:"Also save a figure."`
}

// drawing returns the function that passes a verb's result on, and saves its figure if one is wanted.
func drawing[Result any](f Figure, draw func(Result) *plot.Figure) func(Result, error) (Result, error) {
	return func(result Result, err error) (Result, error) {
		if err == nil && f.PNG != "" {
			err = f.PNG.write(draw(result).PNG())
		}
		return result, err
	}
}

// scratch returns a file that lasts until the result has been sent.
func scratch(ctx context.Context) (*os.File, error) {
	file, err := os.CreateTemp("", "yatbox")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // Where an open file can be removed, not even a kill leaves it behind.
	frontOf(ctx).closers = append(frontOf(ctx).closers, removed{file})
	return file, nil
}

// removed is a file that is deleted when it is closed.
type removed struct{ *os.File }

func (r removed) Close() error { return errors.Join(r.File.Close(), os.Remove(r.Name())) }

// A spool is a list that is too long to hold, and so waits on disk to be marshalled.
type spool[T any] struct{ file *os.File }

// receiver returns the function that adds to the list, or nil for a person, who is not shown it.
func (s *spool[T]) receiver(ctx context.Context) func([]T) error {
	if frontOf(ctx).Person {
		return nil
	}
	return func(items []T) (err error) {
		if s.file == nil {
			s.file, err = scratch(ctx)
			if err != nil {
				return err
			}
		}
		return json.NewEncoder(s.file).Encode(items)
	}
}

func (s *spool[T]) MarshalJSONTo(out *jsontext.Encoder) error {
	err := out.WriteToken(jsontext.BeginArray)
	in := json.NewDecoder(io.NewSectionReader(s.file, 0, math.MaxInt64))
	for err == nil && in.More() {
		var items []jsontext.Value
		err = in.Decode(&items)
		for _, item := range items {
			err = cmp.Or(err, out.WriteValue(item))
		}
	}
	return cmp.Or(err, out.WriteToken(jsontext.EndArray))
}

func (*spool[T]) Schema(r huma.Registry) *huma.Schema {
	return r.Schema(reflect.TypeFor[[]T](), true, "")
}

// Marshal writes a result as a line of JSON, without holding all of it. A list is never null.
func Marshal(to io.Writer, result any) error {
	neverNull := jsonv2.JoinOptions(jsonv2.FormatNilSliceAsNull(false), jsonv2.FormatNilMapAsNull(false))
	if err := jsonv2.MarshalWrite(to, result, json.DefaultOptionsV1(), neverNull); err != nil {
		return err
	}
	_, err := io.WriteString(to, "\n")
	return err
}
