package yat

import (
	"encoding/json"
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
	Written *storedWritten `json:"written,omitempty"`
	Names   []string       `json:"updates"`
	Rows    map[int][]int  `json:"rows,omitempty"` // by update
}

// storedWritten is [Written] as a header describes it.
type storedWritten struct {
	Memories []storedPlaced  `json:"memories"`
	Records  json.RawMessage `json:"records,omitempty"`
}

type storedPlaced struct {
	Layer int `json:"layer"`
	storedMemory
}

func storeWritten(w *Written) *storedWritten {
	if w == nil {
		return nil
	}
	stored := &storedWritten{Records: w.Records}
	for _, placed := range w.Memories {
		stored.Memories = append(stored.Memories, storedPlaced{placed.Layer, storeMemory(placed.Memory)})
	}
	return stored
}

func (s *storedWritten) load(version int) *Written {
	if s == nil {
		return nil
	}
	w := &Written{Records: s.Records}
	for _, placed := range s.Memories {
		w.Memories = append(w.Memories, Placed{placed.Layer, placed.load(version, false)})
	}
	return w
}

// fields names the tensors that the memories may have.
func (w *Written) fields() map[string]**Tensor {
	all := map[string]**Tensor{}
	if w == nil {
		return all
	}
	for i := range w.Memories {
		m := &w.Memories[i]
		fields := map[string]**Tensor{
			"keys": &m.Keys, "values": &m.Values, "key_bias": &m.KeyBias, "bias": &m.Bias, "gates": &m.Gates,
			"offset": &m.Offset, "epsilon": &m.Epsilon, "threshold": &m.Threshold, "centre": &m.Centre,
		}
		if m.Steering != nil {
			fields["keys"] = &m.Probe
			fields["threshold"] = &m.ProbeThreshold
			fields["strength"] = &m.Strength
		}
		for name, field := range fields {
			all[fmt.Sprintf("memories.%d.%s", i, name)] = field
		}
	}
	return all
}

// Save writes the patch as [Model.Save] writes a model.
func (p Patch) Save(path string) error {
	header := patchHeader{Version: FormatVersion, Patch: p, Written: storeWritten(p.Written), Rows: map[int][]int{}}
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
	patch := header.Patch
	patch.Written = header.Written.load(header.Version)
	wanted := map[string]**Tensor{}
	patch.Updates = make([]Update, len(header.Names))
	for i, name := range header.Names {
		rows, replacing := header.Rows[i]
		patch.Updates[i] = Update{Name: name, Rows: rows}
		wanted[fmt.Sprint(i, ".right")] = &patch.Updates[i].Right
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
	return patch, nil
}
