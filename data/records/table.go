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
	padded  bool // whether spaces follow its commas
}

// rows yields the rows of a CSV file.
func (s *Scanner) rows(layout *Layout) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		t := s.header(layout)
		first := true
		for s.skip("\n"); s.rest != ""; s.skip("\n") {
			origin := s.at
			cells, err := s.row(t)
			if err == nil && t.isFiller(cells) {
				continue
			}
			if first && layout.countFields(cells) > max(layout.countFields(t.columns), 1) {
				t.columns = cells // This is the real header. The row above only grouped the columns.
				continue
			}
			first = false
			origin.Fault = err
			if !yield(t.record(origin, cells, layout)) {
				return
			}
		}
	}
}

// isFiller reports whether a row is empty, the end of a Markdown fence, or the header again.
func (t table) isFiller(cells []string) bool {
	return filled(cells) == 0 || slices.Equal(cells, []string{"```"}) || slices.Equal(cells, t.columns)
}

func (t table) record(origin Origin, cells []string, layout *Layout) Record {
	r := Record{Origin: origin, values: map[string]any{}, cells: map[string]any{}, layout: layout}
	named := min(len(cells), len(t.columns))
	if filled(cells[named:]) > 0 {
		r.Fault = fmt.Errorf("it has %d cells, and the header %d; put quotes round a cell that holds %q",
			len(cells), len(t.columns), t.comma)
	}
	for i, cell := range cells[:named] {
		name := PlainName(t.columns[i])
		r.values[name] = []any{r.values[name], cellValue(cell)} // One name may head several columns.
		r.cells[name] = cell
	}
	return r
}

// header finds the row that names the columns. It passes over rows of one cell that is no field's name, such as a
// title or Excel's "sep=;".
func (s *Scanner) header(layout *Layout) (t table) {
	const mostTitles = 20
	for range mostTitles {
		s.skip("\n")
		line := s.Line()
		t.comma = separatorOf(line)
		t.padded = t.comma != '\t' && strings.Contains(line, string(t.comma)+" ")
		t.columns, _ = s.row(t) // A row with a fault has no cells, and is passed over too.
		if filled(t.columns) > 1 || layout.countFields(t.columns) > 0 {
			return t
		}
	}
	s.fail(errors.New("it is neither JSON nor a table under a header; " +
		"name the columns in its first line, or the only one with --field"))
	return t
}

// separatorOf returns the commonest separator in a line. If there is none, it returns a control character that
// text does not hold, so that the table has one column.
func separatorOf(line string) rune {
	return slices.MaxFunc([]rune("\x1f,;\t|"), func(a, b rune) int {
		return strings.Count(line, string(a)) - strings.Count(line, string(b))
	})
}

var errOpenQuote = errors.New(
	`a quoted cell does not end at its closing quote; close it, and write "" for a quote inside it`)

// row cuts off one row. A quote inside a cell is text, and a quote that is never closed costs only its own line.
func (s *Scanner) row(t table) (cells []string, fault error) {
	parse := func(lazyQuotes bool) (length int) {
		reader := csv.NewReader(strings.NewReader(s.rest))
		reader.Comma = t.comma
		reader.TrimLeadingSpace = t.padded
		reader.LazyQuotes = lazyQuotes
		cells, fault = reader.Read()
		return int(reader.InputOffset())
	}
	s.cut(func() int {
		length := parse(false)
		switch {
		case fault == nil, length == len(s.rest) && !s.ended:
			return length
		case errors.Is(fault, csv.ErrBareQuote):
			return parse(true)
		}
		cells = nil
		fault = errOpenQuote
		return len(s.Line())
	})
	return cells, fault
}

// filled counts the cells that are not blank.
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
