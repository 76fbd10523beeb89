package yat

import (
	"encoding/json"
	"maps"
)

// An Attachment is something that is saved with a model and that the forward
// pass does not use, such as a novelty calibration or an optimizer's state.
type Attachment struct {
	JSON    json.RawMessage    `json:"json"`
	Tensors map[string]*Tensor `json:"-"`
	// UntilEdit drops the attachment when the model's own weights change.
	UntilEdit bool `json:"until_edit,omitempty"`
}

// Attachment returns the named attachment, which must not be modified.
func (m *Model) Attachment(name string) (Attachment, bool) {
	attachment, ok := m.attachments[name]
	return attachment, ok
}

// WithAttachment returns the model with the named attachment set, or removed if it is nil.
func (m *Model) WithAttachment(name string, attachment *Attachment) *Model {
	edited := *m
	edited.attachments = map[string]Attachment{}
	maps.Copy(edited.attachments, m.attachments)
	if attachment == nil {
		delete(edited.attachments, name)
	} else {
		edited.attachments[name] = *attachment
	}
	return &edited
}
