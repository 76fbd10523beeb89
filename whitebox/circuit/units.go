package circuit

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/yatbox/yatbox/yat"
)

// A Token is one token of a prompt.
type Token = yat.Token

// A Unit is a slot, perhaps at one position.
type Unit struct {
	Layer    int  `json:"layer"`
	Slot     int  `json:"slot"`
	Position *int `json:"position,omitempty"`
}

// A Head is an attention head, perhaps at one position.
type Head struct {
	Layer    int  `json:"layer"`
	Head     int  `json:"head"`
	Position *int `json:"position,omitempty"`
}

// ParseUnit reads LAYER:SLOT, or LAYER:SLOT@POSITION.
func ParseUnit(text string) (u Unit, err error) {
	if !parsePart(text, ":", &u.Layer, &u.Slot, &u.Position) {
		return u, fmt.Errorf("%q is not a slot; write LAYER:SLOT, as in 2:181, and add @5 for position 5", text)
	}
	return u, nil
}

// ParseHead reads LAYER.HEAD, or LAYER.HEAD@POSITION.
func ParseHead(text string) (h Head, err error) {
	if !parsePart(text, ".", &h.Layer, &h.Head, &h.Position) {
		return h, fmt.Errorf("%q is not a head; write LAYER.HEAD, as in 2.1, and add @5 for position 5", text)
	}
	return h, nil
}

var partSyntax = regexp.MustCompile(`^(\d{1,9})([:.])(\d{1,9})(?:@(\d{1,9}))?$`)

func parsePart(text, separator string, layer, index *int, position **int) bool {
	match := partSyntax.FindStringSubmatch(text)
	if match == nil || match[2] != separator {
		return false
	}
	*layer, _ = strconv.Atoi(match[1]) // Nine digits always fit.
	*index, _ = strconv.Atoi(match[3])
	if at, err := strconv.Atoi(match[4]); err == nil {
		*position = &at
	}
	return true
}

// A Node is a slot at a position, with how much it matters.
type Node struct {
	Layer    int `json:"layer"`
	Slot     int `json:"slot"`
	Position int `json:"position"`
	// Score is (activation − baseline) × gradient: what the node does to the metric, by every path.
	Score float64 `json:"score"`
}

// Unit names the node for [Ablate] or [Graph].
func (n Node) Unit() Unit { return Unit{n.Layer, n.Slot, &n.Position} }

// Name is the node as [ParseUnit] reads it.
func (n Node) Name() string { return fmt.Sprintf("%d:%d@%d", n.Layer, n.Slot, n.Position) }
