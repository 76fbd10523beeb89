package records

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Schema lists the fields of one kind of record, each with the other names that files give it.
type Schema map[string][]string

// Fields say what a file calls a schema's fields, as in {"prompt": "question"}.
// A dot reaches into an object, and commas join several fields into a list.
type Fields map[string]string

// A Layout is a schema with the user's [Fields] applied. It says under which names to look for each field.
type Layout struct {
	names   map[string][]string
	renamed map[string]bool // the fields that the user gave names for
	unfound map[string]bool // the names that the user gave, until a record has them
}

// Layout applies the user's names to the schema.
func (schema Schema) Layout(given ...Fields) (*Layout, error) {
	l := &Layout{names: map[string][]string{}, renamed: map[string]bool{}, unfound: map[string]bool{}}
	for field, others := range schema {
		l.names[field] = append([]string{field}, others...)
	}
	for _, fields := range given {
		for _, ours := range slices.Sorted(maps.Keys(fields)) {
			field, err := schema.fieldNamed(ours)
			if err != nil {
				return nil, err
			}
			if l.renamed[field] {
				return nil, fmt.Errorf("the field %s is named twice; join its names with a comma", field)
			}
			l.rename(field, fields[ours])
		}
	}
	return l, nil
}

// fieldNamed returns the field that goes by a name.
func (schema Schema) fieldNamed(name string) (string, error) {
	fields := slices.Sorted(maps.Keys(schema))
	for _, field := range fields {
		if field == PlainName(name) || slices.Contains(schema[field], PlainName(name)) {
			return field, nil
		}
	}
	return "", fmt.Errorf("there is no field %q to fill; put one of %s before the =", name, strings.Join(fields, ", "))
}

func (l *Layout) rename(field, names string) {
	l.renamed[field] = true
	l.names[field] = nil
	for name := range strings.SplitSeq(names, ",") {
		l.names[field] = append(l.names[field], PlainName(name))
		l.unfound[PlainName(name)] = true
	}
}

// Renamed reports whether the user said where a field is.
func (l *Layout) Renamed(field string) bool { return l.renamed[field] }

// Ignore makes every record lack a field.
func (l *Layout) Ignore(field string) { l.names[field] = nil }

// CheckFound returns an error if the user gave a name that no record has had, which is likely a misspelling.
func (l *Layout) CheckFound() error {
	if len(l.unfound) == 0 {
		return nil
	}
	return fmt.Errorf("no record has the field %q; spell it as the file does", slices.Sorted(maps.Keys(l.unfound))[0])
}

// countFields returns how many fields a row of cells names.
func (l *Layout) countFields(cells []string) (count int) {
	for _, names := range l.names {
		if slices.ContainsFunc(cells, func(cell string) bool { return slices.Contains(names, PlainName(cell)) }) {
			count++
		}
	}
	return count
}

// PlainName spells a name so that "Target New" and "target_new" are the same.
func PlainName(name string) string {
	words := strings.Fields(strings.ReplaceAll(strings.ToLower(name), "-", " "))
	return strings.Join(words, "_")
}
