// Package show has what the results' String methods share.
package show

import (
	"fmt"
	"strings"
)

// Lines puts each item on a line.
func Lines[T fmt.Stringer](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return strings.Join(texts, "\n")
}

// Sign is "positive" or "negative".
func Sign(sign int) string {
	if sign < 0 {
		return "negative"
	}
	return "positive"
}

// Expert is what follows a slot's name to say which expert has it, if any does.
func Expert(expert *int) string {
	if expert == nil {
		return ""
	}
	return fmt.Sprintf(" (expert %d)", *expert)
}

// Count puts a number before a noun, which is plural unless the number is 1.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
