package yat

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/yatbox/yatbox/internal/tensorfile"
)

const patchKey = "yatbox-patch"

// patchHeader is everything in a patch file but its tensors; see docs/formats.md.
type patchHeader struct {
	Version int `json:"version"`
	Patch
	Names []string      `json:"updates"`
	Rows  map[int][]int `json:"rows,omitempty"` // by update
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
			"offset": &m.Offset, "epsilon": &m.Epsilon, "threshold": &m.Threshold, "centre": &m.Centre, "strength": &m.Strength,
		} {
			all[fmt.Sprintf("memories.%d.%s", i, name)] = field
		}
	}
	return all
}

// Save writes the patch as [Model.Save] writes a model.
func (p Patch) Save(path string) error {
	header := patchHeader{Version: FormatVersion, Patch: p, Rows: map[int][]int{}}
	var tensors []Parameter
	for i, update := range p.Updates {
		header.Names = append(header.Names, update.Name)
		tensors = append(tensors, Parameter{Name: fmt.Sprint(i, ".right"), Tensor: update.Right})
		if update.Left != nil {
			tensors = append(tensors, Parameter{Name: fmt.Sprint(i, ".left"), Tensor: update.Left})
		} else {
			header.Rows[i] = update.Rows
		}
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
func LoadPatch(path string) (Patch, error) { return readFile(path, patchIn) }

func patchIn(file *tensorfile.File) (_ Patch, err error) {
	var header patchHeader
	if err := readHeader(file, patchKey, "patch", &header); err != nil {
		return Patch{}, err
	}
	patch, wanted := header.Patch, map[string]**Tensor{}
	patch.Updates = make([]Update, len(header.Names))
	for i, name := range header.Names {
		rows, replacing := header.Rows[i]
		patch.Updates[i], wanted[fmt.Sprint(i, ".right")] = Update{Name: name, Rows: rows}, &patch.Updates[i].Right
		if !replacing {
			wanted[fmt.Sprint(i, ".left")] = &patch.Updates[i].Left
		}
	}
	for name, field := range patch.Written.fields() {
		if file.Has(name) {
			wanted[name] = field
		}
	}
	for name, field := range wanted {
		if *field, err = readFinite(file, name); err != nil {
			return Patch{}, err
		}
	}
	for i := 0; header.Version < 3 && patch.Written != nil && i < len(patch.Written.Memories); i++ {
		patch.Written.Memories[i].Upgrade(false)
	}
	return patch, nil
}
