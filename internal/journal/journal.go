// Package journal keeps the finished parts of a long computation in the cache
// folder, so that a run which was stopped or killed goes on from where it was.
package journal

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/yat"
)

// A Journal belongs to one computation. The zero value keeps nothing, and one
// that can't be read or written costs only time.
type Journal struct{ dir string }

// Open returns the journal of the computation that its inputs, as printed, identify.
func Open(inputs ...any) Journal {
	dir, err := data.CacheDir()
	if err != nil {
		return Journal{}
	}
	return Journal{filepath.Join(dir, "unfinished", fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%#v", inputs))))}
}

// Part returns the numbered part, from an earlier run or else from compute.
func (j Journal) Part(number int, compute func() (*yat.Tensor, error)) (*yat.Tensor, error) {
	if j.dir == "" {
		return compute()
	}
	return Cached(filepath.Join(j.dir, strconv.Itoa(number)+".safetensors"), compute)
}

// Finish removes the journal.
func (j Journal) Finish() { _ = os.RemoveAll(j.dir) }

// Cached returns the tensor stored at path, computing and storing it if need be.
func Cached(path string, compute func() (*yat.Tensor, error)) (*yat.Tensor, error) {
	if file, err := tensorfile.Read(path); err == nil {
		if array, err := file.Array("values"); err == nil {
			return yat.NewTensor(array.Values, array.Shape...), nil
		}
	}
	made, err := compute()
	if err == nil && os.MkdirAll(filepath.Dir(path), 0o755) == nil {
		_ = tensorfile.Write(path, map[string]tensorfile.Array{"values": {Shape: made.Shape(), Values: made.Values()}}, nil)
	}
	return made, err
}
