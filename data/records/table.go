package records

import (
	"encoding/csv"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
)

// A table is what a header says of the rows under it.
type table struct {
	columns []string
	comma   rune
	padded  bool // spaces follow its commas
}

// rows yields the rows of a CSV file, less empty ones, Markdown's fence and repeats of the header.
func (s *Scanner) rows(names *Layout) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		t := s.header(names)
		first := true
		for s.skip("\n"); s.rest != ""; s.skip("\n") {
			r := Record{s.at, map[string]any{}, map[string]any{}, names}
			var cells []string
			if cells, r.Fault = s.row(t); r.Fault == nil && (filled(cells) == 0 || slices.Equal(cells, []string{"```"}) || slices.Equal(cells, t.columns)) {
				continue
			}
			if first && names.count(cells) > max(names.count(t.columns), 1) { // The row above only grouped the columns.
				t.columns = cells
				continue
			}
			if first = false; filled(cells[min(len(cells), len(t.columns)):]) > 0 {
				r.Fault = fmt.Errorf("it has %d cells, and the header %d; put quotes round a cell that holds %q", len(cells), len(t.columns), t.comma)
			}
			for i, column := range t.columns[:min(len(cells), len(t.columns))] {
				r.values[PlainName(column)] = []any{r.values[PlainName(column)], cellValue(cells[i])} // A name may head several columns.
				r.cells[PlainName(column)] = cells[i]
			}
			if !yield(r) {
				return
			}
		}
	}
}

// header passes over titles, and Excel's "sep=;": rows of one cell that is no field's name.
func (s *Scanner) header(names *Layout) (t table) {
	const mostTitles = 20
	for range mostTitles {
		s.skip("\n")
		line := s.Line()
		t.comma = slices.MaxFunc([]rune("\x1f,;\t|"), func(a, b rune) int { // With none of them, there is one column.
			return strings.Count(line, string(a)) - strings.Count(line, string(b))
		})
		t.padded = t.comma != '\t' && strings.Contains(line, string(t.comma)+" ")
		if t.columns, _ = s.row(t); filled(t.columns) > 1 || names.count(t.columns) > 0 {
			return t
		}
	}
	if s.err == nil {
		s.rest, s.ended, s.err = "", true, errors.New("it is neither JSON nor a table under a header; name the columns in its first line, or the only one with --field")
	}
	return t
}

// row takes a quote inside a cell as text. A quote that is never closed costs only its own line.
func (s *Scanner) row(t table) (cells []string, fault error) {
	parse := func(text string, lazy bool) int {
		reader := csv.NewReader(strings.NewReader(text))
		reader.Comma, reader.TrimLeadingSpace, reader.LazyQuotes = t.comma, t.padded, lazy
		cells, fault = reader.Read()
		return int(reader.InputOffset())
	}
	s.cut(func() int {
		if length := parse(s.rest, false); fault == nil || length == len(s.rest) && !s.ended {
			return length
		} else if errors.Is(fault, csv.ErrBareQuote) {
			return parse(s.rest, true)
		}
		cells, fault = nil, errors.New(`a quoted cell does not end at its closing quote; close it, and write "" for a quote inside it`)
		return len(s.Line())
	})
	return cells, fault
}

func filled(cells []string) (count int) {
	for _, cell := range cells {
		if strings.TrimSpace(cell) != "" {
			count++
		}
	}
	return count
}

var (
	nested       = regexp.MustCompile(`^([\[{]+["']|\[\]$)`)
	quoted       = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`)
	doubleQuotes = strings.NewReplacer(`\\`, `\\`, `\'`, `'`, `'`, `"`, `"`, `\"`)
)

// cellValue reads a list or an object in a cell, as JSON or as pandas saves it.
func cellValue(cell string) any {
	if !nested.MatchString(cell) {
		return cell
	}
	text := quoted.ReplaceAllStringFunc(cell, func(literal string) string {
		if literal[0] == '"' {
			return literal
		}
		return doubleQuotes.Replace(literal)
	})
	if value, length, err := ParseJSON(text); err == nil && length == len(text) {
		return value
	}
	return cell
}
