// Package cache keeps the results of long work in the cache folder. Every entry has a checksum. An entry that is
// damaged, or that can't be read or written, costs only the time to compute it again.
package cache

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/yat/nn"
)

// format is a part of every entry's name, so that releases whose entries differ can share a cache folder.
const format = 2

// Name returns a file name for the result of some inputs, which are told apart by how they print.
func Name(inputs ...any) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%d %#v", format, inputs)))
}

// Path returns the place for the result of some inputs in a folder of the cache. It is empty if there is no cache.
func Path(folder string, inputs ...any) string {
	dir, err := data.CacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, folder, Name(inputs...))
}

// Tensor returns the tensor stored at a [Path], computing and storing it if need be.
func Tensor(path string, compute func() (*nn.Tensor, error)) (*nn.Tensor, error) {
	if stored := Load(path); stored != nil {
		return stored, nil
	}
	computed, err := compute()
	if err != nil {
		return nil, err
	}
	Store(path, computed)
	return computed, nil
}

// Load returns the tensor stored at a [Path], or nil.
func Load(path string) *nn.Tensor {
	file, err := ReadArrays(path)
	if err != nil {
		return nil
	}
	array, err := file.Array("values")
	if err != nil {
		return nil
	}
	return nn.NewTensor(array.Values, array.Shape...)
}

// Store keeps a tensor at a [Path], if it can.
func Store(path string, t *nn.Tensor) {
	_ = WriteArrays(path, map[string]tensorfile.Array{"values": {Shape: t.Shape(), Values: t.Values()}}, nil)
}

// WriteArrays is [Write] for named arrays and their metadata.
func WriteArrays(path string, arrays map[string]tensorfile.Array, metadata map[string]string) error {
	return Write(path, func(w io.Writer) error { return tensorfile.Encode(w, arrays, metadata) })
}

// ReadArrays returns what [WriteArrays] wrote.
func ReadArrays(path string) (file *tensorfile.File, err error) {
	err = Read(path, func(content *io.SectionReader) error {
		file, err = tensorfile.Decode(content, content.Size())
		return err
	})
	return file, err
}

// A Journal is a folder that keeps the finished parts of one computation, so that a run which was stopped or killed
// goes on from where it was. The zero value keeps nothing.
type Journal string

// OpenJournal returns the journal of the computation that its inputs identify.
func OpenJournal(inputs ...any) Journal { return Journal(Path("unfinished", inputs...)) }

// Part returns the numbered part, from an earlier run or else from compute.
func (j Journal) Part(number int, compute func() (*nn.Tensor, error)) (*nn.Tensor, error) {
	if j == "" {
		return compute()
	}
	return Tensor(filepath.Join(string(j), strconv.Itoa(number)), compute)
}

// Finish removes the journal.
func (j Journal) Finish() { _ = os.RemoveAll(string(j)) }

// WriteJSON is [Write] for a value.
func WriteJSON(path string, value any) error {
	return Write(path, func(w io.Writer) error { return json.NewEncoder(w).Encode(value) })
}

// ReadJSON reads what [WriteJSON] wrote.
func ReadJSON(path string, value any) error {
	return Read(path, func(content *io.SectionReader) error { return json.NewDecoder(content).Decode(value) })
}
