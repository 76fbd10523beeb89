package nn

import "encoding/json"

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
func (e *Edit) UnmarshalJSON(encoded []byte) error {
	var decoded editJSON
	if err := json.Unmarshal(encoded, &decoded); err != nil {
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
