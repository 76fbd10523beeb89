package yat

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"

	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/internal/vec"
)

// A Patch is an edit kept apart from its model, so that it saves in kilobytes.
type Patch struct {
	// Base is the [Model.Fingerprint] of the model that the patch was made from.
	// Autoencoders spliced into a model don't keep a patch from applying.
	Base    string
	Updates []Update
	// Written, if set, replaces the base's memories. As it then holds them all, the
	// patch also applies to the base without its memories, whose fingerprint is Untaught.
	Written  *Written
	Untaught string
}

// An Update adds Leftᵀ·Right to the named matrix.
type Update struct {
	Name        string
	Left, Right *Tensor // [rank, rows] and [rank, columns]
}

// Fingerprint is a SHA-256 of the model's weights.
func (m *Model) Fingerprint() string {
	digest := sha256.New()
	for _, parameter := range m.Parameters() {
		fmt.Fprint(digest, parameter.Name, parameter.Shape())
		digest.Write(tensorfile.Recast[byte](parameter.Values()))
	}
	return hex.EncodeToString(digest.Sum(nil))
}

// NewPatch returns the patch that adds updates to base and gives it the written memories.
func NewPatch(base *Model, updates []Update, written Written) (Patch, error) {
	unspliced, err := base.without(Memory.Autoencoder)
	if err != nil {
		return Patch{}, err
	}
	patch := Patch{Base: unspliced.Fingerprint(), Updates: updates, Written: &written}
	if len(base.Written().Memories) > 0 {
		untaught, err := base.without(added)
		if err != nil {
			return Patch{}, err
		}
		patch.Untaught = untaught.Fingerprint()
	}
	return patch, nil
}

func added(memory Memory) bool { return memory.Written || memory.Autoencoder() }

func (m *Model) without(unwanted func(Memory) bool) (*Model, error) {
	return m.WithWeights(m.weightsWithout(unwanted))
}

// WithPatch returns the patched model, if m is the patch's base.
func (m *Model) WithPatch(patch Patch) (*Model, error) {
	unspliced, err := m.without(Memory.Autoencoder)
	if err != nil {
		return nil, err
	}
	if own := unspliced.Fingerprint(); own != patch.Base && own != patch.Untaught && m.Fingerprint() != patch.Base {
		return nil, fmt.Errorf("the patch was made for another model (%.12q, and this one is %.12q); apply it to the model it was made from", patch.Base, own)
	}
	patched := m
	if len(patch.Updates) > 0 {
		if patched, err = m.WithUpdates(patch.Updates...); err != nil {
			return nil, err
		}
	}
	if patch.Written == nil {
		return patched, nil
	}
	return patched.WithWritten(*patch.Written)
}

// WithUpdates returns the model with the updates added in order.
func (m *Model) WithUpdates(updates ...Update) (*Model, error) {
	parameters := m.Parameters()
	for _, u := range updates {
		i := slices.IndexFunc(parameters, func(p Parameter) bool { return p.Name == u.Name })
		if i < 0 || len(u.Left.Shape()) != 2 || len(u.Right.Shape()) != 2 || u.Left.Rows() != u.Right.Rows() ||
			!slices.Equal(parameters[i].Shape(), []int{u.Left.Shape()[1], u.Right.Shape()[1]}) {
			return nil, fmt.Errorf("the update of %q fits no matrix of the model", u.Name)
		}
		updated := parameters[i].Edited(func(values []float32) {
			blas32.Gemm(blas.Trans, blas.NoTrans, 1, general(u.Left), general(u.Right), 1, vec.Matrix(values, parameters[i].Rows()))
		})
		if !updated.Finite() {
			return nil, fmt.Errorf("the update of %q is not finite", u.Name)
		}
		parameters[i].Tensor = updated
	}
	return m.WithParameters(parameters...)
}

func general(t *Tensor) blas32.General {
	return vec.Matrix(t.Values(), t.Rows())
}
