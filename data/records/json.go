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

var startsJSON, startsRemark = regexp.MustCompile(`^(\s*` + remark + `\n)*\s*[\[{]`), regexp.MustCompile("^" + remark)

// objects yields JSON objects, whether they are in a list or follow each other.
func (s *Scanner) objects(names *Layout) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for lists := 0; ; {
			gap := s.skip(" \t\n,[]\ufeff")
			lists += strings.Count(gap, "[") - strings.Count(gap, "]")
			if s.cut(func() int { return len(startsRemark.FindString(s.rest)) }) != "" {
				continue
			}
			r := Record{Origin: s.at, names: names}
			if s.rest == "" {
				if r.Fault = errors.New("the list does not end; the file may be cut short"); lists > 0 {
					yield(r)
				}
				return
			}
			if r.values, r.Fault = s.object(); r.Fault != nil && s.rest == "" && lists > 0 {
				r.Fault, lists = fmt.Errorf("%w, and the list was read no further", r.Fault), 0
			}
			if !yield(r) {
				return
			}
		}
	}
}

func (s *Scanner) object() (object map[string]any, fault error) {
	var value any
	s.cut(func() (length int) {
		switch value, length, fault = ParseJSON(s.rest); {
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
	object, ok := value.(map[string]any)
	if !ok && fault == nil {
		fault = errors.New(`it is not an object; write each record as {"field": "text"}`)
	}
	return object, fault
}

// nextObject finds where to go on after a broken object: at a line that opens one no deeper than it.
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

// ParseJSON decodes the value that starts a text, and returns its length. Numbers stay as they are spelt.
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
			if _, taken := value[PlainName(name)]; !taken || name == PlainName(name) {
				plain[PlainName(name)] = withPlainNames(inner)
			}
		}
		return plain
	}
	return value
}
