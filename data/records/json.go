package records

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"
)

// People put comments between records, and copy them with Markdown's fences.
const remark = "(#|//|```).*"

var (
	startsJSON   = regexp.MustCompile(`^(\s*` + remark + `\n)*\s*[\[{]`)
	startsRemark = regexp.MustCompile("^" + remark)
)

// objects yields JSON objects, whether they are in a list or follow each other.
func (s *Scanner) objects(layout *Layout) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		openLists := 0
		for {
			gap := s.skip(" \t\n,[]\ufeff")
			openLists += strings.Count(gap, "[") - strings.Count(gap, "]")
			if s.skipRemark() {
				continue
			}
			r := Record{Origin: s.at, layout: layout}
			if s.rest == "" {
				if openLists > 0 {
					r.Fault = errors.New("the list does not end; the file may be cut short")
					yield(r)
				}
				return
			}
			r.values, r.Fault = s.object(openLists == 1)
			if r.Fault != nil && s.rest == "" && openLists > 0 {
				r.Fault = fmt.Errorf("%w, and the list was read no further", r.Fault)
				openLists = 0
			}
			if !yield(r) {
				return
			}
		}
	}
}

func (s *Scanner) skipRemark() bool {
	return s.cut(func() int { return len(startsRemark.FindString(s.rest)) }) != ""
}

// object cuts off one record. A string in a plain list stands for a record with only a text.
func (s *Scanner) object(inList bool) (map[string]any, error) {
	var value any
	var fault error
	s.cut(func() (length int) {
		value, length, fault = ParseJSON(s.rest)
		switch {
		case fault == nil:
			return length
		case !errors.Is(fault, io.ErrUnexpectedEOF):
			fault = fmt.Errorf("it is not valid JSON: %w", fault)
		case !s.ended:
			return len(s.rest)
		default:
			fault = errors.New("it does not end; the file may be cut short")
		}
		return s.nextObject()
	})
	if text, ok := value.(string); ok && inList {
		value = map[string]any{"text": text}
	}
	object, ok := value.(map[string]any)
	if !ok && fault == nil {
		fault = errors.New(`it is not an object; write each record as {"field": "text"}`)
	}
	return object, fault
}

// nextObject finds where to go on after a broken object: at a line that opens one, and is indented no further.
func (s *Scanner) nextObject() (at int) {
	for line := range strings.Lines(s.rest) {
		start := strings.TrimLeft(line, " \t,")
		if at > 0 && strings.HasPrefix(start, "{") && (len(line)-len(start) <= s.column || s.rest[0] != '{') {
			break
		}
		at += len(line)
	}
	return at
}

// ParseJSON decodes the value that starts a text, and returns its length. Numbers stay as they are spelt,
// and the keys of objects become [PlainName]s.
func ParseJSON(text string) (value any, length int, err error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return withPlainNames(value), int(decoder.InputOffset()), err
}

func withPlainNames(value any) any {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			value[i] = withPlainNames(item)
		}
	case map[string]any:
		plain := make(map[string]any, len(value))
		for name, inner := range value {
			// If an object has both "Text" and "text", the one that is already plain wins.
			if _, taken := value[PlainName(name)]; !taken || name == PlainName(name) {
				plain[PlainName(name)] = withPlainNames(inner)
			}
		}
		return plain
	}
	return value
}
