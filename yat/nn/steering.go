package nn

import (
	"errors"
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/bounds"
)

// A Steering describes a memory that is one direction. Its value is a steering vector, and its key is a probe,
// which matches a prompt if x·key exceeds the threshold, where x is the stream at the prompt's last token.
type Steering struct {
	Name string `json:"name"`
	// Gate, if it is not empty, names the probe, and the slot is silent in a row whose prompt that does not match.
	Gate string `json:"gate,omitempty"`
	// ProbeLayer is the layer after which the key is read. It may come after the slot's own.
	ProbeLayer int `json:"probe_layer"`
	// PromptEnd is the tokens that open a chat's reply.
	PromptEnd []int32 `json:"prompt_end,omitempty"`
}

// Prompt returns a row's tokens up to its last reply, or all of them if it has none.
func (s Steering) Prompt(tokens []int32) []int32 {
	for end := len(tokens); end >= len(s.PromptEnd); end-- {
		if slices.Equal(tokens[end-len(s.PromptEnd):end], s.PromptEnd) {
			return tokens[:end]
		}
	}
	return tokens
}

// steady leaves gates to the caller, since a layer's program can't see a later layer.
func (f *Forward) steady(s Store, x *Node) *Node {
	return Add(ZerosLike(SliceAxis(x, -1, AxisRange(0, 1))), f.along(s.Strength, x))
}

func (m Memory) checkSteering(c Config) error {
	if m.Kind != Steady && m.Steering == nil {
		return nil
	} else if m.Kind != Steady || m.Steering == nil || m.Slots() != 1 || m.Splice != BesideFFN {
		return errors.New("a direction is one steady slot beside the FFN, with its steering")
	}
	return bounds.Check("the layer of a direction's probe", m.Steering.ProbeLayer, 0, c.Layers-1)
}
