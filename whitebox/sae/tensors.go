package sae

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"codeberg.org/sbinet/npyio/npy"
	"codeberg.org/sbinet/npyio/npz"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/stored"
	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// tensors are those of a file, by their names there.
type tensors map[string]*yat.Tensor

// readTensors reads an npz or a safetensors file. If mapped, the latter's matrices stay in the file and in their own
// type, since a set of dictionaries can be far larger than its model.
func readTensors(path string, mapped bool) (tensors, error) {
	all := tensors{}
	switch {
	case filepath.Ext(path) == ".npz":
		if err := all.readNPZ(path); err != nil {
			return nil, fmt.Errorf("%s can't be read as NumPy's arrays (%w); download it again", path, err)
		}
		return all, nil
	case mapped:
		return all, all.mapFile(path)
	}
	file, err := tensorfile.Read(path)
	if err != nil {
		return nil, err
	}
	for _, name := range file.Names() {
		array, _ := file.Array(name) // The file listed it.
		all[name] = nn.NewTensor(array.Values, array.Shape...)
	}
	return all, nil
}

func (all tensors) mapFile(path string) error {
	file, err := tensorfile.Map(path)
	if err != nil {
		return err
	}
	for _, name := range file.Names() {
		shape, shapeErr := file.Shape(name)
		part, err := file.Part(name)
		if err := cmp.Or(shapeErr, err); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		all[name] = nn.FromStored(&stored.Matrix{Parts: []stored.Part{part}, Width: vec.Size(shape[1:])}, shape...)
	}
	return nil
}

func (all tensors) readNPZ(path string) error {
	archive, err := npz.Open(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	for _, name := range archive.Keys() {
		entry, err := archive.Open(name)
		if err != nil {
			return err
		}
		tensor, err := readNPY(entry)
		if err := cmp.Or(err, entry.Close()); err != nil {
			return fmt.Errorf("%.40q: %w", name, err)
		}
		all[strings.TrimSuffix(name, ".npy")] = tensor
	}
	return nil
}

// readNPY has the library read only the header. It would read the numbers one by one, and take missing ones for zeros.
func readNPY(from io.Reader) (_ *yat.Tensor, err error) {
	defer func() {
		if recover() != nil { // The library panics on some damaged headers.
			err = errors.New("its header is damaged")
		}
	}()
	reader, err := npy.NewReader(from)
	if err != nil {
		return nil, err
	}
	header := reader.Header.Descr
	if strings.Trim(header.Type, "'") != "<f4" || len(header.Shape) == 0 || len(header.Shape) > 2 {
		return nil, errors.New("it is not a vector or a matrix of float32")
	}
	for _, size := range header.Shape {
		if err := bounds.Check("its length", size, 1, nn.MaxSlots); err != nil {
			return nil, err
		}
	}
	if err := memory.Check("it", 4*vec.Size(header.Shape)); err != nil {
		return nil, err
	}
	values := memory.Make[float32](vec.Size(header.Shape))
	if _, err := io.ReadFull(from, memory.Recast[byte](values)); err != nil {
		return nil, err
	}
	if _, err := io.Copy(io.Discard, from); err != nil { // The archive's checksum is checked at the entry's end.
		return nil, err
	}
	if header.Fortran && len(header.Shape) == 2 {
		slices.Reverse(header.Shape)
		return nn.NewTensor(values, header.Shape...).Transposed(), nil
	}
	return nn.NewTensor(values, header.Shape...), nil
}

// turned returns the transpose of a matrix. One that is mapped stays in its file.
func turned(t *yat.Tensor) *yat.Tensor {
	if t.Widened() {
		return t.Transposed()
	}
	matrix := *t.Stored()
	matrix.Transposed = true
	return nn.FromStored(&matrix, t.Shape()[1], t.Shape()[0])
}
