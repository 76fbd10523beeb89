package verbs

import (
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// In place of a vector or a matrix, a request may say {"array": NAME}. That is a tensor of a safetensors file which
// comes with the request.

// IsArrayName reports whether a decoded JSON value names an array.
func IsArrayName(value any) bool {
	fields, _ := value.(map[string]any)
	_, named := fields["array"].(string)
	return named && len(fields) == 1
}

// Unmarshal reads a request's JSON, with the arrays that it names. The file is nil if none came.
func Unmarshal(encoded []byte, request any, file *tensorfile.File, options ...json.Options) error {
	a := arrays{file}
	readers := jsonv2.JoinUnmarshalers(
		jsonv2.UnmarshalFromFunc(vectorReader[float32](a)),
		jsonv2.UnmarshalFromFunc(vectorReader[float64](a)),
		jsonv2.UnmarshalFromFunc(refuseArray[int]),
		jsonv2.UnmarshalFromFunc(refuseArray[int32]),
		jsonv2.UnmarshalFromFunc(a.readMatrix))
	err := jsonv2.Unmarshal(encoded, request,
		json.DefaultOptionsV1(), jsonv2.WithUnmarshalers(readers), jsonv2.JoinOptions(options...))
	if err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

type arrays struct{ file *tensorfile.File }

// next reads the name of an array, and returns that array if it has at most so many axes. For any other value it
// reads nothing, and returns [errors.ErrUnsupported], so that the decoder goes on as usual.
func (a arrays) next(in *jsontext.Decoder, axes int, what string) (*yat.Tensor, error) {
	if in.PeekKind() != '{' {
		return nil, errors.ErrUnsupported
	}
	var named struct {
		Array string `json:"array"`
	}
	if err := jsonv2.UnmarshalDecode(in, &named); err != nil {
		return nil, err
	}
	field := in.StackPointer()
	if a.file == nil || !a.file.Has(named.Array) {
		return nil, fmt.Errorf("%s names the array %q, which did not come with the request", field, named.Array)
	}
	array, err := a.file.Array(named.Array)
	if err != nil {
		return nil, err
	}
	tensor := nn.NewTensor(array.Values, array.Shape...)
	switch {
	case len(array.Shape) == 0 || len(array.Shape) > axes:
		return nil, fmt.Errorf("the array for %s has shape %v; it must be %s", field, array.Shape, what)
	case !tensor.Finite():
		return nil, fmt.Errorf("the array for %s has a NaN or an infinity; give finite numbers", field)
	}
	return tensor, nil
}

func vectorReader[T float32 | float64](a arrays) func(*jsontext.Decoder, *[]T) error {
	return func(in *jsontext.Decoder, into *[]T) error {
		vector, err := a.next(in, 1, "a vector")
		if err == nil {
			*into = vec.Convert[T](vector.Values())
		}
		return err
	}
}

func refuseArray[T int | int32](in *jsontext.Decoder, _ *[]T) error {
	if in.PeekKind() != '{' {
		return errors.ErrUnsupported
	}
	return fmt.Errorf("%s must be a list of whole numbers, and not an array of floats", in.StackPointer())
}

// readMatrix takes a vector for a matrix of one row. Attention patterns have a third axis.
func (a arrays) readMatrix(in *jsontext.Decoder, into *yat.Tensor) error {
	matrix, err := a.next(in, 3, "a vector, or a row for each position")
	if err != nil {
		return err
	}
	if len(matrix.Shape()) == 1 {
		matrix = yat.Matrix(matrix.Values())
	}
	*into = *matrix
	return nil
}
