package records

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// An Origin says where a fact, a lesson or a pair came from. One that can't be used stays
// in its list with a Fault, so that the result of the verb that leaves it out can name it.
type Origin struct {
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
	Record int    `json:"record"` // its place in the list, from 1
	Fault  error  `json:"-"`
}

func (o *Origin) origin() *Origin { return o }

// Fail gives the record a fault, unless err is nil or the record has one already.
func (o *Origin) Fail(err error) { o.Fault = cmp.Or(o.Fault, err) }

// Place names the record for a message.
func (o Origin) Place() string {
	switch {
	case o.Line == 0:
		return fmt.Sprint("record ", o.Record)
	case o.Line == 1 && o.Record > 1: // A list may be all on one line.
		return fmt.Sprintf("%s, line 1, record %d", o.File, o.Record)
	}
	return fmt.Sprintf("%s, line %d", o.File, o.Line)
}

// A Skip is a record that was left out.
type Skip struct {
	Origin
	Reason string `json:"reason"`
}

// Skipped are the records that were left out, in order.
type Skipped []Skip

// mostNamed is how many skipped records a message names.
const mostNamed = 20

// Note names the first few, each after a line break, to follow a result. It is empty if there are none.
func (s Skipped) Note() string {
	var text strings.Builder
	for _, skip := range s[:min(len(s), mostNamed)] {
		fmt.Fprintf(&text, "\nleft out %s: %s", skip.Place(), skip.Reason)
	}
	if len(s) > mostNamed {
		fmt.Fprintf(&text, "\nleft out %d more, which the JSON lists", len(s)-mostNamed)
	}
	return text.String()
}

// A Tally counts the records of a stream, and the bad ones that were left out. Skipped has only the first few of
// those, so that its size does not grow with the stream.
type Tally struct {
	Records, LeftOut int
	Skipped          Skipped
}

// Add counts a record, as left out if it has a fault.
func (t *Tally) Add(o Origin) {
	if o.Fault == nil {
		t.Records++
		return
	}
	t.LeftOut++
	if len(t.Skipped) < mostNamed {
		t.Skipped = append(t.Skipped, Skip{o, o.Fault.Error()})
	}
}

// Note is [Skipped.Note], with a count of the records that it does not name.
func (t *Tally) Note() string {
	if unnamed := t.LeftOut - len(t.Skipped); unnamed > 0 {
		return fmt.Sprintf("%s\nleft out %d more", t.Skipped.Note(), unnamed)
	}
	return t.Skipped.Note()
}

// sourced is a pointer to a struct that embeds an [Origin].
type sourced[T any] interface {
	*T
	origin() *Origin
}

// Sift returns copies of the items that have no fault and pass every check, and names the others.
// Each check sees all that are left before the next one starts. It is an error if none is left.
func Sift[T any, P sourced[T]](items []T, checks ...func(P) error) (kept []T, skipped Skipped, err error) {
	items = slices.Clone(items)
	for i := range items {
		P(&items[i]).origin().Record = i + 1
	}
	for _, check := range checks {
		for i := range items {
			if o := P(&items[i]).origin(); o.Fault == nil {
				o.Fault = check(&items[i])
			}
		}
	}
	skipped = Skipped{}
	for _, item := range items {
		if o := *P(&item).origin(); o.Fault == nil {
			kept = append(kept, item)
		} else {
			skipped = append(skipped, Skip{o, o.Fault.Error()})
		}
	}
	if len(items) == 0 {
		return nil, nil, NoneUsable(Origin{}, 0)
	}
	if kept == nil {
		return nil, nil, NoneUsable(skipped[0].Origin, len(items))
	}
	return kept, skipped, nil
}

// NoneUsable returns the error for count records that all have a fault. It gives the fault of the first.
func NoneUsable(first Origin, count int) error {
	switch {
	case count == 0:
		return fmt.Errorf("%s has no records; give one or more", cmp.Or(first.File, "the list"))
	case count > 1:
		return fmt.Errorf("none of the %d records can be used; %s: %w", count, first.Place(), first.Fault)
	case first.Line > 0:
		return fmt.Errorf("%s: %w", first.Place(), first.Fault)
	}
	return first.Fault
}
