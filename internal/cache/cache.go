// Package cache keeps the results of long work in the cache folder. One that can't be read or written costs only time.
package cache

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// Path returns the place, in a folder of the cache, of the result of some inputs as they print.
// It is empty if there is no cache.
func Path(folder string, inputs ...any) string {
	dir, err := data.CacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, folder, fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%#v", inputs))))
}

// Tensor returns the tensor stored at a [Path], computing and storing it if need be.
func Tensor(path string, compute func() (*yat.Tensor, error)) (t *yat.Tensor, err error) {
	if t = Load(path); t == nil {
		if t, err = compute(); err == nil {
			Store(path, t)
		}
	}
	return t, err
}

// Load returns the tensor stored at a [Path], or nil.
func Load(path string) *yat.Tensor {
	if file, err := tensorfile.Read(path); err == nil {
		if array, err := file.Array("values"); err == nil {
			return nn.NewTensor(array.Values, array.Shape...)
		}
	}
	return nil
}

// Store keeps a tensor at a [Path].
func Store(path string, t *yat.Tensor) {
	if path != "" && os.MkdirAll(filepath.Dir(path), 0o755) == nil {
		_ = tensorfile.Write(path, map[string]tensorfile.Array{"values": {Shape: t.Shape(), Values: t.Values()}}, nil)
	}
}

// A Journal keeps the finished parts of one computation, so that a run which was stopped or
// killed goes on from where it was. The zero value keeps nothing.
type Journal string

// OpenJournal returns the journal of the computation that its inputs identify.
func OpenJournal(inputs ...any) Journal { return Journal(Path("unfinished", inputs...)) }

// Part returns the numbered part, from an earlier run or else from compute.
func (j Journal) Part(number int, compute func() (*yat.Tensor, error)) (*yat.Tensor, error) {
	if j == "" {
		return compute()
	}
	return Tensor(filepath.Join(string(j), strconv.Itoa(number)+".safetensors"), compute)
}

// Finish removes the journal.
func (j Journal) Finish() { _ = os.RemoveAll(string(j)) }
