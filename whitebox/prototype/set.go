package prototype

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/yat"
)

// A Prototype is the real input nearest to a slot's key.
type Prototype struct {
	Layer int `json:"layer"`
	Slot  int `json:"slot"`
	// Distance is ‖x − w‖² / ‖x‖²: 0 for an input on the key, and 1 for a key of no length.
	Distance float64 `json:"distance"`
	// Text is nil if even the nearest input is too far to stand for the key.
	Text *Excerpt `json:"text"`
}

// An Excerpt is a token in its text.
type Excerpt struct {
	Before  string `json:"before"`
	Token   string `json:"token"`
	TokenID int32  `json:"token_id"`
	After   string `json:"after"`
	// File and Line locate the token, for a refit's passage. They are empty for text that the model sampled itself.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

func (e *Excerpt) String() string {
	text := fmt.Sprintf("%q", e.Before+"⟦"+e.Token+"⟧"+e.After)
	if e.File == "" {
		return text
	}
	return fmt.Sprintf("%s at %s:%d", text, e.File, e.Line)
}

func (p Prototype) String() string {
	if p.Text == nil {
		return fmt.Sprintf("no prototype: the key is far from every input (%.2f at the nearest)", p.Distance)
	}
	return fmt.Sprintf("stands for %s (distance %.2f)", p.Text, p.Distance)
}

// A Layer is how near one layer's keys lie to real inputs.
type Layer struct {
	Layer int `json:"layer"`
	// Nearest is the median slot's distance from its nearest input.
	Nearest float64 `json:"nearest"`
	// Typical is the mean distance of any input from any key. It is the control: were
	// it small too, the inputs would merely be all alike.
	Typical float64 `json:"typical"`
	// Correlation is between the kernel's weights and those it would give with ‖x‖² for ‖x − w‖².
	Correlation float64     `json:"correlation"`
	Slots       []Prototype `json:"slots,omitempty"`
}

// NearShare is the share of the slots that have a prototype.
func (l Layer) NearShare() float64 {
	near := 0
	for _, slot := range l.Slots {
		if slot.Text != nil {
			near++
		}
	}
	return float64(near) / float64(len(l.Slots))
}

func (l Layer) String() string {
	return fmt.Sprintf("layer %d: %.0f%% of keys have a prototype; median nearest input %.2f, typical input %.2f; "+
		"correlation with distance-blind weights %.2f",
		l.Layer, 100*l.NearShare(), l.Nearest, l.Typical, l.Correlation)
}

// A Set is the prototypes of all of a model's own slots.
type Set struct {
	Tokens int     `json:"tokens"` // how many were searched
	Layers []Layer `json:"layers"`
}

// At returns a slot's prototype. It is nil for a nil set, and for a slot that was added to the model.
func (s *Set) At(layer, slot int) *Prototype {
	if s == nil || layer < 0 || layer >= len(s.Layers) || slot < 0 || slot >= len(s.Layers[layer].Slots) {
		return nil
	}
	return &s.Layers[layer].Slots[slot]
}

func (s *Set) String() string {
	return fmt.Sprintf("distances are ‖x − w‖² / ‖x‖² over %d tokens; a prototype lies within %g\n%s",
		s.Tokens, Near, show.Lines(s.Layers))
}

// Attachment names the prototypes in a model file.
const Attachment = "prototypes"

type stored struct {
	// Keys is a checksum. Prototypes outlast edits of values and added slots, but not a change of keys.
	Keys uint32 `json:"keys"`
	Set
}

func checksum(model *yat.Model) (sum uint32) {
	for _, block := range model.Weights().Blocks {
		sum = crc32.Update(sum, crc32.IEEETable, memory.Recast[byte](block.Memories[0].Keys.Values()))
	}
	return sum
}

// With returns the model with its prototypes, which are then saved with it.
func With(model *yat.Model, set *Set) (*yat.Model, error) {
	encoded, err := json.Marshal(stored{checksum(model), *set})
	if err != nil {
		return nil, err
	}
	return model.WithAttachment(Attachment, &yat.Attachment{JSON: encoded}), nil
}

// ErrNone says that a model holds no prototypes for its present keys.
var ErrNone = errors.New("the model holds no prototypes; " +
	"give a corpus to find them in, or store them with `yatbox prototypes --corpus F --out M2`")

// Of returns the prototypes stored with a model, or [ErrNone].
func Of(model *yat.Model) (*Set, error) {
	attachment, ok := model.Attachment(Attachment)
	var kept stored
	if !ok || json.Unmarshal(attachment.JSON, &kept) != nil || kept.Keys != checksum(model) {
		return nil, ErrNone
	}
	return &kept.Set, nil
}
