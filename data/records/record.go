// Package records reads JSON, JSON Lines and tables as people save them, and keeps track of the records that
// can't be used.
package records

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/textfile"
)

// A Record is a JSON object or a row of a table. Its methods take the name that a field has in the [Schema].
type Record struct {
	Origin
	values map[string]any // by the file's own names, as [PlainName] spells them
	cells  map[string]any // a table's cells as they were typed; nil for JSON
	layout *Layout
}

// Read reads a JSON list, one object, JSON Lines, or a table with a header, in any encoding that
// [textfile.ReadAll] takes. The function parse turns each record into items, and gives them its [Origin].
// Items with a fault are kept, so that [Sift] can name them, but it is an error if all have one.
func Read[T any, P sourced[T]](
	name string, r io.Reader, schema Schema, parse func(Record) []T, fields ...Fields,
) ([]T, error) {
	layout, err := schema.Layout(fields...)
	if err != nil {
		return nil, err
	}
	s := NewScanner(name, r)
	defer s.Close()
	var items []T
	for record := range s.Records(layout) {
		if s.read > textfile.MaxBytes {
			return nil, fmt.Errorf("%s: %w", name, textfile.ErrTooLarge)
		}
		items = append(items, parse(record)...)
	}
	if s.err != nil {
		return nil, fmt.Errorf("%s: %w", name, s.err)
	}
	if items == nil {
		return nil, NoneUsable(s.at, 0)
	}
	_, _, err = Sift[T, P](items)
	return items, cmp.Or(err, layout.CheckFound())
}

// Texts returns all the text that a field holds, under any of its names.
func (r Record) Texts(field string) (texts []string) {
	for _, name := range r.layout.names[field] {
		texts = append(texts, r.At(name)...)
	}
	return texts
}

// Text returns the first of [Record.Texts] that is not empty.
func (r Record) Text(field string) string { return cmp.Or(r.Texts(field)...) }

// Values returns what a field holds, with lists flattened and without empty values. A record may have the field
// under several of the schema's names, and then the first counts. Names that the user joined with commas all count.
func (r Record) Values(field string) (values []any) {
	for _, name := range r.layout.names[field] {
		for _, value := range r.find(name) {
			if value != nil && value != "" {
				values = append(values, value)
			}
		}
		if values != nil && !r.layout.Renamed(field) {
			break
		}
	}
	return values
}

// Flag reports whether a field says true, yes or 1.
func (r Record) Flag(field string) bool {
	return slices.Contains([]string{"true", "yes", "1"}, PlainName(r.Text(field)))
}

// HoldsMessages reports whether a field is the turns of a chat, and not text.
func (r Record) HoldsMessages(field string) bool {
	return slices.ContainsFunc(r.Values(field), func(value any) bool {
		object, _ := value.(map[string]any)
		return object["role"] != nil || object["from"] != nil
	})
}

// OneText returns a field that must be a single text, such as a prompt. It is empty if the record lacks the field.
// Columns that the user joined with commas each start a line of it.
func (r Record) OneText(field string) (string, error) {
	texts := TextsOf(r.Values(field))
	if len(texts) > len(r.layout.names[field]) || len(texts) > 1 && !r.layout.Renamed(field) {
		return "", fmt.Errorf("its %s is a list of %d texts; give each a record of its own", field, len(texts))
	}
	return strings.Join(texts, "\n"), nil
}

// Needs returns the record's origin, with a fault unless each of the fields holds text.
func (r Record) Needs(fields ...string) Origin {
	origin := r.Origin
	var lacking []string
	for _, field := range fields {
		if r.Text(field) == "" {
			lacking = append(lacking, field)
		} else if r.HoldsMessages(field) {
			origin.Fail(fmt.Errorf("its %s is a list of messages; give it as one text", field))
		}
	}
	if lacking != nil {
		origin.Fail(r.Lacks(lacking...))
	}
	return origin
}

// Lacks returns the fault of a record that does not have some fields.
func (r Record) Lacks(fields ...string) error {
	own := strings.Join(slices.Sorted(maps.Keys(r.values)), ", ")
	return fmt.Errorf("it lacks %s; fill that in, or say which of %.120q holds it, as in --field %s=NAME",
		strings.Join(fields, ", "), own, fields[0])
}

// Verbatim returns the record under the file's own names. A table's cell stays text even if it looks like a list.
func (r Record) Verbatim() map[string]any {
	if r.cells != nil {
		return r.cells
	}
	return r.values
}

// At returns the texts at a path of the file's own names; see [Find].
func (r Record) At(path string) []string { return TextsOf(r.find(path)) }

func (r Record) find(path string) []any {
	found := Find(r.values, path)
	if found != nil {
		delete(r.layout.unfound, path)
	}
	return found
}

// Each returns a record for each object at a path. It has that object's fields, and the other fields of r.
func (r Record) Each(path string) (records []Record) {
	for _, value := range Find(r.values, path) {
		if object, ok := value.(map[string]any); ok {
			inner := Record{Origin: r.Origin, values: maps.Clone(r.values), layout: r.layout}
			maps.Copy(inner.values, object)
			records = append(records, inner)
		}
	}
	return records
}

// Find returns the values at a path such as "locality.*.prompt". It goes through every item of a list, and a star
// goes through every field of an object.
func Find(value any, path string) (found []any) {
	if list, ok := value.([]any); ok {
		for _, item := range list {
			found = append(found, Find(item, path)...)
		}
		return found
	}
	if path == "" {
		return []any{value}
	}
	object, _ := value.(map[string]any)
	if inner, ok := object[path]; ok { // A table's column may have dots in its name.
		return Find(inner, "")
	}
	step, rest, _ := strings.Cut(path, ".")
	if inner, ok := object[step]; ok {
		return Find(inner, rest)
	}
	if step == "*" {
		for _, key := range slices.Sorted(maps.Keys(object)) {
			found = append(found, Find(object[key], rest)...)
		}
	}
	return found
}

// TextsOf returns values as text. It spells out numbers, and unwraps CounterFact's {"str": …} and a chat's turns.
func TextsOf(values []any) (texts []string) {
	for _, value := range values {
		if object, ok := value.(map[string]any); ok {
			wrapped := []any{object["str"], object["content"], object["text"], object["value"]}
			texts = append(texts, TextsOf(Find(wrapped, ""))...)
		} else if value != nil {
			texts = append(texts, fmt.Sprint(value))
		}
	}
	return texts
}
