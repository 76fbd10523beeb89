package yat

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// A Patch is an edit kept apart from its model, so that it saves in kilobytes. [NewPatch] and [Diff] make one.
type Patch struct {
	// Base is a digest of the weights that the patch was made from. Autoencoders spliced
	// into a model don't keep a patch from applying.
	Base string `json:"base"`
	// Model is what that model is called, for messages; see [Model.Label]. Older patches lack it.
	Model string `json:"model,omitempty"`
	// Settings are the rest of that model. Patches before version 3 have none.
	Settings *Settings `json:"settings,omitempty"`
	Updates  []Update  `json:"-"`
	// Written, if set, replaces the base's memories. As it then holds them all, the
	// patch also applies to the base without its memories, whose digest is Untaught.
	Written  *Written `json:"written,omitempty"`
	Untaught string   `json:"untaught,omitempty"`
}

// Settings are all but the weights that a model's results depend on.
type Settings struct {
	Config    Config `json:"config"`
	Tokenizer string `json:"tokenizer"` // a digest
	// NoStartToken is not checked, but passed on to the patched model.
	NoStartToken bool `json:"no_start_token,omitzero"`
}

// An Update adds Leftᵀ·Right to the named matrix. With no Left, Right takes the place
// of the given Rows or, with none, of the whole tensor.
type Update struct {
	Name        string
	Left, Right *Tensor // [rank, rows] and [rank, columns]
	Rows        []int
}

// NewPatch returns the patch that adds updates to base and gives it the written memories.
func NewPatch(base *Model, updates []Update, written Written) Patch {
	patch := Patch{
		Base: base.Unspliced().weightsDigest(), Model: base.Label(), Updates: updates, Written: &written,
		Settings: &Settings{base.config, base.tokenizerDigest(), base.lacksStart()},
	}
	if len(base.Written().Memories) > 0 {
		patch.Untaught = Bare(base).weightsDigest()
	}
	return patch
}

// OtherModel reports whether the patch was made from an unrelated model, for all that can be known, and names that.
// A model is related if it has the same name on the Hub, as its edits do, or else the same weights.
func (p Patch) OtherModel(m *Model) (name string, differs bool) {
	if m.name != "" && m.name == p.Model {
		return "", false
	}
	if own := Bare(m).weightsDigest(); own == p.Base || own == p.Untaught {
		return "", false
	}
	if p.Model == m.Label() {
		return p.Model + " with other weights", true
	}
	return cmp.Or(p.Model, "a model that the file does not name"), true
}

// ErrOtherModel says that a patch was not made from the model that it is applied to.
var ErrOtherModel = errors.New("the patch was made for another model")

// WithPatch returns the patched model, if m is the patch's base. To apply patches that
// were made apart from one base, see teach.Stack.
func (m *Model) WithPatch(patch Patch) (*Model, error) {
	differs := func(what string) error {
		return fmt.Errorf("%w, with %s; apply it to the model it was made from", ErrOtherModel, what)
	}
	own := m.Unspliced().weightsDigest()
	if own != patch.Base && own != patch.Untaught && m.weightsDigest() != patch.Base {
		return nil, differs("other weights")
	}
	if s := patch.Settings; s != nil {
		if s.Config != m.config {
			return nil, differs("another " + differingKey(s.Config, m.config) + " in its config")
		} else if s.Tokenizer != m.tokenizerDigest() {
			return nil, differs("another tokenizer")
		}
		m = m.WithStartToken(!s.NoStartToken)
	}
	patched, err := m.WithUpdates(patch.Updates...)
	if err != nil || patch.Written == nil {
		return patched, err
	}
	return patched.WithWritten(*patch.Written)
}

// differingKey names the first setting in which two configs differ.
func differingKey(a, b Config) string {
	for field, value := range reflect.ValueOf(a).Fields() {
		if !value.Equal(reflect.ValueOf(b).FieldByIndex(field.Index)) {
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			return key
		}
	}
	return ""
}

// WithUpdates returns the model with the updates made in order.
func (m *Model) WithUpdates(updates ...Update) (*Model, error) {
	parameters := m.Parameters()
	for _, u := range updates {
		i := slices.IndexFunc(parameters, func(p Parameter) bool { return p.Name == u.Name })
		if i < 0 || !u.fits(parameters[i].Shape()) {
			return nil, fmt.Errorf("the update of %q fits no matrix of the model", u.Name)
		}
		parameters[i].Tensor = u.of(parameters[i].Tensor)
		if !parameters[i].Finite() {
			return nil, fmt.Errorf("the update of %q is not finite", u.Name)
		}
	}
	return m.WithParameters(parameters...)
}

func (u Update) fits(shape []int) bool {
	switch {
	case u.Left == nil && len(u.Rows) == 0:
		return slices.Equal(u.Right.Shape(), shape)
	case len(shape) != 2:
		return false
	case u.Left == nil:
		return slices.Equal(u.Right.Shape(), []int{len(u.Rows), shape[1]}) &&
			slices.Min(u.Rows) >= 0 && slices.Max(u.Rows) < shape[0]
	}
	return len(u.Left.Shape()) == 2 && u.Left.Shape()[1] == shape[0] &&
		slices.Equal(u.Right.Shape(), []int{u.Left.Rows(), shape[1]})
}

func (u Update) of(t *Tensor) *Tensor {
	switch {
	case u.Left != nil:
		return t.Plus(u.Left, u.Right)
	case len(u.Rows) == 0:
		return u.Right
	}
	return t.Edited(func(values []float32) {
		for i, row := range u.Rows {
			copy(values[row*t.Shape()[1]:], u.Right.Row(i))
		}
	})
}
