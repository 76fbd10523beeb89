package yat

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/yatbox/yatbox/internal/tensorfile"
)

const (
	patchKey     = "yatbox-patch"
	patchVersion = 2
)

// patchHeader is everything in a patch file but its tensors; see docs/formats.md.
type patchHeader struct {
	Version  int      `json:"version"`
	Base     string   `json:"base"`
	Untaught string   `json:"untaught,omitempty"`
	Updates  []string `json:"updates"`
	Written  *Written `json:"written,omitempty"`
}

// fields names the tensors that the memories may have.
func (w *Written) fields() map[string]**Tensor {
	all := map[string]**Tensor{}
	if w == nil {
		return all
	}
	for i := range w.Memories {
		m := &w.Memories[i]
		for name, field := range map[string]**Tensor{
			"keys": &m.Keys, "values": &m.Values, "key_bias": &m.KeyBias, "bias": &m.Bias, "gates": &m.Gates,
			"offset": &m.Offset, "epsilon": &m.Epsilon, "threshold": &m.Threshold, "centre": &m.Centre,
		} {
			all[fmt.Sprintf("memories.%d.%s", i, name)] = field
		}
	}
	return all
}

// Save writes the patch as [Model.Save] writes a model.
func (p Patch) Save(path string) error {
	header := patchHeader{Version: patchVersion, Base: p.Base, Untaught: p.Untaught, Written: p.Written}
	var tensors []Parameter
	for i, update := range p.Updates {
		header.Updates = append(header.Updates, update.Name)
		tensors = append(tensors, Parameter{Name: fmt.Sprint(i, ".left"), Tensor: update.Left}, Parameter{Name: fmt.Sprint(i, ".right"), Tensor: update.Right})
	}
	for name, field := range p.Written.fields() {
		if *field != nil {
			tensors = append(tensors, Parameter{Name: name, Tensor: *field})
		}
	}
	return writeFile(path, patchKey, header, tensors)
}

// Bytes returns the content of the file that [Patch.Save] writes.
func (p Patch) Bytes() ([]byte, error) {
	dir, err := os.MkdirTemp("", "yatbox")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "patch")
	if err := p.Save(path); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// LoadPatch reads a file written by [Patch.Save].
func LoadPatch(path string) (Patch, error) {
	file, err := tensorfile.Read(path)
	if err != nil {
		return Patch{}, err
	}
	patch, err := patchIn(file)
	if err != nil {
		return Patch{}, fmt.Errorf("%s: %w", path, err)
	}
	return patch, nil
}

func patchIn(file *tensorfile.File) (Patch, error) {
	encoded, ok := file.Metadata[patchKey]
	if !ok {
		return Patch{}, errors.New("not a yatbox patch file")
	}
	var header patchHeader
	err := json.Unmarshal([]byte(encoded), &header) // A later format may not fit, so its version is reported first.
	if header.Version > patchVersion {
		return Patch{}, fmt.Errorf("the patch has format version %d, and this yatbox reads up to version %d; upgrade yatbox", header.Version, patchVersion)
	} else if err != nil {
		return Patch{}, fmt.Errorf("the header is damaged: %w", err)
	}
	patch := Patch{Base: header.Base, Untaught: header.Untaught, Written: header.Written}
	for i, name := range header.Updates {
		left, leftErr := readFinite(file, fmt.Sprint(i, ".left"))
		right, rightErr := readFinite(file, fmt.Sprint(i, ".right"))
		if err := cmp.Or(leftErr, rightErr); err != nil {
			return Patch{}, err
		}
		patch.Updates = append(patch.Updates, Update{name, left, right})
	}
	stored := file.Names()
	for name, field := range patch.Written.fields() {
		if _, found := slices.BinarySearch(stored, name); found {
			if *field, err = readFinite(file, name); err != nil {
				return Patch{}, err
			}
		}
	}
	return patch, nil
}
