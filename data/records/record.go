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

// A Schema lists the fields of one kind of record, each with the other names that files give it.
type Schema map[string][]string

// Fields say what a file calls a schema's fields, as in {"prompt": "question"}.
// A dot reaches into an object, and commas join several fields into a list.
type Fields map[string]string

// A Record is a JSON object or a row of a table.
type Record struct {
	Origin
	values map[string]any
	cells  map[string]any // of a table's row, as they were typed
	names  *Layout
}

// Read reads a JSON list, one object, JSON Lines, or a table with a header, in any encoding
// that [textfile.ReadAll] takes. parse makes items of each record, and gives them its [Origin]. Those with
// a fault are kept, for [Sift], but it is an error if all have one.
func Read[T any, P sourced[T]](name string, r io.Reader, schema Schema, parse func(Record) []T, fields ...Fields) (items []T, err error) {
	names, err := schema.Layout(fields...)
	if err != nil {
		return nil, err
	}
	s := NewScanner(name, r)
	defer s.stop()
	for record := range s.Records(names) {
		if items = append(items, parse(record)...); s.read > textfile.MaxBytes {
			return nil, fmt.Errorf("%s: %w", name, textfile.ErrTooLarge)
		}
	}
	if s.err != nil {
		return nil, fmt.Errorf("%s: %w", name, s.err)
	} else if items == nil {
		return nil, NoneUsable(s.at, 0)
	}
	_, _, err = Sift[T, P](items)
	return items, cmp.Or(err, names.CheckFound())
}

// names are a schema as one file spells it.
type Layout struct {
	of      map[string][]string
	unfound map[string]bool // those that the user gave, until a record has them
}

func (schema Schema) Layout(given ...Fields) (*Layout, error) {
	n, fields := &Layout{map[string][]string{}, map[string]bool{}}, slices.Sorted(maps.Keys(schema))
	for field, others := range schema {
		n.of[field] = append([]string{field}, others...)
	}
	for _, renamed := range given {
		for ours, theirs := range renamed {
			at := slices.IndexFunc(fields, func(field string) bool {
				return field == PlainName(ours) || slices.Contains(schema[field], PlainName(ours))
			})
			if at < 0 {
				return nil, fmt.Errorf("there is no field %q to fill; put one of %s before the =", ours, strings.Join(fields, ", "))
			}
			n.of[fields[at]] = nil
			for name := range strings.SplitSeq(theirs, ",") {
				n.of[fields[at]], n.unfound[PlainName(name)] = append(n.of[fields[at]], PlainName(name)), true
			}
		}
	}
	return n, nil
}

// count is how many of some cells are names of fields.
func (n *Layout) count(cells []string) (count int) {
	for _, names := range n.of {
		if slices.ContainsFunc(cells, func(cell string) bool { return slices.Contains(names, PlainName(cell)) }) {
			count++
		}
	}
	return count
}

func (n *Layout) CheckFound() error {
	if len(n.unfound) > 0 {
		return fmt.Errorf("no record has the field %q; spell it as the file does", slices.Sorted(maps.Keys(n.unfound))[0])
	}
	return nil
}

// PlainName makes "Target New" and "target_new" one name.
func PlainName(name string) string {
	return strings.Join(strings.Fields(strings.ReplaceAll(strings.ToLower(name), "-", " ")), "_")
}

// Texts returns all that a field holds, under any of its names.
func (r Record) Texts(field string) (texts []string) {
	for _, name := range r.names.of[field] {
		texts = append(texts, r.At(name)...)
	}
	return texts
}

// Text returns the first of [Record.Texts] that is not empty.
func (r Record) Text(field string) string { return cmp.Or(r.Texts(field)...) }

// Flag reports whether a field says true, yes or 1.
func (r Record) Flag(field string) bool {
	return slices.Contains([]string{"true", "yes", "1"}, PlainName(r.Text(field)))
}

// Needs returns the record's origin, with a fault if it lacks any of the fields.
func (r Record) Needs(fields ...string) Origin {
	lacking := slices.DeleteFunc(slices.Clone(fields), func(field string) bool { return r.Text(field) != "" })
	if r.Fault != nil || len(lacking) == 0 {
		return r.Origin
	}
	own := slices.Sorted(maps.Keys(r.values))
	r.Fault = fmt.Errorf("it lacks %s; fill that in, or say which of %.120q holds it, as in --field %s=NAME", strings.Join(lacking, ", "), strings.Join(own, ", "), lacking[0])
	return r.Origin
}

// Verbatim returns the fields, with no list or object read out of a table's cell.
func (r Record) Verbatim() map[string]any {
	if r.cells != nil {
		return r.cells
	}
	return r.values
}

func (r Record) At(path string) []string {
	found := Find(r.values, path)
	if found != nil {
		delete(r.names.unfound, path)
	}
	return TextsOf(found)
}

// Each returns a record for each object at a path, with its fields over those of r.
func (r Record) Each(path string) (records []Record) {
	for _, value := range Find(r.values, path) {
		if object, ok := value.(map[string]any); ok {
			inner := Record{Origin: r.Origin, values: maps.Clone(r.values), names: r.names}
			maps.Copy(inner.values, object)
			records = append(records, inner)
		}
	}
	return records
}

// Find returns the values at a path such as "locality.*.prompt", going through any lists.
func Find(value any, path string) (found []any) {
	if list, ok := value.([]any); ok {
		for _, item := range list {
			found = append(found, Find(item, path)...)
		}
		return found
	} else if path == "" {
		return []any{value}
	}
	object, _ := value.(map[string]any)
	step, rest, _ := strings.Cut(path, ".")
	if inner, ok := object[path]; ok { // A table's column may have dots in its name.
		return Find(inner, "")
	} else if inner, ok := object[step]; ok {
		return Find(inner, rest)
	} else if step == "*" {
		for _, key := range slices.Sorted(maps.Keys(object)) {
			found = append(found, Find(object[key], rest)...)
		}
	}
	return found
}

// TextsOf spells out numbers, and unwraps CounterFact's {"str": …} and a chat's turns.
func TextsOf(values []any) (texts []string) {
	for _, value := range values {
		if object, ok := value.(map[string]any); ok {
			texts = append(texts, TextsOf(Find([]any{object["str"], object["content"], object["text"], object["value"]}, ""))...)
		} else if value != nil {
			texts = append(texts, fmt.Sprint(value))
		}
	}
	return texts
}

// Values returns all that a field holds, under any of its names, with lists flattened.
func (r Record) Values(field string) (values []any) {
	for _, name := range r.names.of[field] {
		values = append(values, Find(r.values, name)...)
	}
	return values
}

// Renamed reports whether the user named a field. Ask before any record is read.
func (n *Layout) Renamed(field string) bool { return n.unfound[n.of[field][0]] }

// Ignore makes every record lack a field.
func (n *Layout) Ignore(field string) { n.of[field] = nil }
