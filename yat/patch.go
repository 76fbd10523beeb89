package yat

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"

	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/internal/vec"
)

// A Patch is an edit kept as low-rank updates, so that it saves in kilobytes.
type Patch struct {
	// Base is the [Model.Fingerprint] of the only model that the patch applies to.
	Base    string
	Updates []Update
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

// WithPatch returns the patched model, if m is the patch's base.
func (m *Model) WithPatch(patch Patch) (*Model, error) {
	if own := m.Fingerprint(); own != patch.Base {
		return nil, fmt.Errorf("the patch was made for another model (%.12q, and this one is %.12q); apply it to the model it was made from", patch.Base, own)
	}
	return m.WithUpdates(patch.Updates...)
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

const patchKey = "yatbox-patch"

type patchHeader struct {
	Version int      `json:"version"`
	Base    string   `json:"base"`
	Updates []string `json:"updates"`
}

// Save writes the patch as [Model.Save] writes a model.
func (p Patch) Save(path string) error {
	header := patchHeader{Version: 1, Base: p.Base}
	var tensors []Parameter
	for i, update := range p.Updates {
		header.Updates = append(header.Updates, update.Name)
		tensors = append(tensors, Parameter{Name: fmt.Sprint(i, ".left"), Tensor: update.Left}, Parameter{Name: fmt.Sprint(i, ".right"), Tensor: update.Right})
	}
	return writeFile(path, patchKey, header, tensors)
}

// LoadPatch reads a file written by [Patch.Save].
func LoadPatch(path string) (Patch, error) {
	file, err := tensorfile.Read(path)
	if err != nil {
		return Patch{}, err
	}
	var header patchHeader
	if err := readHeader(file, patchKey, "patch", &header); err != nil {
		return Patch{}, fmt.Errorf("%s: %w", path, err)
	}
	patch := Patch{Base: header.Base}
	for i, name := range header.Updates {
		left, leftErr := readFinite(file, fmt.Sprint(i, ".left"))
		right, rightErr := readFinite(file, fmt.Sprint(i, ".right"))
		if err := cmp.Or(leftErr, rightErr); err != nil {
			return Patch{}, fmt.Errorf("%s: %w", path, err)
		}
		patch.Updates = append(patch.Updates, Update{name, left, right})
	}
	return patch, nil
}
