package nn

import (
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"slices"
)

// In JSON, an edit with no position applies everywhere, and a negative position counts from the end, as in Python.
// In Go, −1 is taken by [Everywhere], so the positions that count from the end start one lower.

// Resolved returns the edit for a text of some length, with a position that counts from the end turned into one
// that counts from the start. It reports false if that position is not in the text.
func (e Edit) Resolved(length int) (Edit, bool) {
	if e.Position >= Everywhere {
		return e, e.Position < length
	}
	e.Position += length - Everywhere
	return e, e.Position >= 0
}

// editFields has the fields of an Edit, without its methods.
type editFields Edit

type editJSON struct {
	editFields
	Position *int `json:"position,omitempty"`
}

// MarshalJSON leaves out the position of an edit that applies everywhere.
func (e Edit) MarshalJSON() ([]byte, error) {
	encoded := editJSON{editFields: editFields(e)}
	if e.Position < Everywhere {
		encoded.Position = new(e.Position - Everywhere)
	} else if e.Position != Everywhere {
		encoded.Position = &e.Position
	}
	return json.Marshal(encoded)
}

// UnmarshalJSON reads an edit. One whose position counts from the end must be [Edit.Resolved] before it is run.
func (e *Edit) UnmarshalJSON(encoded []byte) error { return json.Unmarshal(encoded, e) }

// UnmarshalJSONFrom is [Edit.UnmarshalJSON] under the options of a decoder.
func (e *Edit) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	var decoded editJSON
	if err := jsonv2.UnmarshalDecode(in, &decoded); err != nil {
		return err
	}
	*e = Edit(decoded.editFields)
	switch {
	case decoded.Position == nil:
		e.Position = Everywhere
	case *decoded.Position < 0:
		e.Position = *decoded.Position + Everywhere
	default:
		e.Position = *decoded.Position
	}
	return nil
}

// UnmarshalJSON reads a matrix as a list of rows, such as the vectors that an edit copies.
func (t *Tensor) UnmarshalJSON(encoded []byte) error {
	var rows [][]float32
	err := json.Unmarshal(encoded, &rows)
	misfits := func(row []float32) bool { return len(row) == 0 || len(row) != len(rows[0]) }
	if err != nil || len(rows) == 0 || slices.ContainsFunc(rows, misfits) {
		return errors.New("a matrix must be a list of rows, each with the same count of numbers")
	}
	*t = *Matrix(rows...)
	return nil
}
