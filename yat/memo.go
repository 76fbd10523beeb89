package yat

import (
	"slices"
	"sync"
)

// A Memo keeps what other packages have measured of a model, such as its lens, for as long as the model is in use.
// As in a context, each package has a key of a type of its own.
type Memo struct{ sync.Map }

// memos are a model's own memo, and that of the model without its added memories.
type memos struct{ whole, bare *Memo }

func newMemos() memos { return memos{&Memo{}, &Memo{}} }

// memosFor returns the memos of the model that has other weights.
func (m *Model) memosFor(weights *Weights) memos {
	fresh := newMemos()
	if m.weights != nil && slices.Equal(ownTensors(m.weights), ownTensors(weights)) {
		fresh.bare = m.memos.bare
	}
	return fresh
}

// Memo is for what depends on all that the model computes. Any edit starts a new one.
func (m *Model) Memo() *Memo { return m.memos.whole }

// BareMemo is for what depends only on the [Bare] model. Adding or removing a memory keeps it.
func (m *Model) BareMemo() *Memo { return m.memos.bare }

// WithBareMemo returns the model with a [Model.BareMemo] of its own, which has just one entry.
func (m *Model) WithBareMemo(key, value any) *Model {
	edited := *m
	edited.memos.bare = &Memo{}
	edited.memos.bare.Store(key, value)
	return &edited
}
