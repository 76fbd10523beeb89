package tensorfile

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"math"
	"os"
	"slices"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/vec"
)

// A TokenWriter streams a safetensors file whose tensors have a row for each token: the float32 "activations", and
// some of int32. Its memory does not grow with the number of tokens.
type TokenWriter struct {
	file     *os.File
	values   *bufio.Writer
	rowShape []int
	columns  []Column
	waiting  []*os.File // Each column waits in one of these, since a tensor must lie in one piece.
	metadata map[string]string
	lists    map[string][]int32
	room     int // for the header, which is written last
	rows     int
}

// A Column is a tensor of int32 with a row for each token.
type Column struct {
	Name     string
	RowShape []int
}

// NewTokenWriter starts such a file in an empty one, with any lists as further tensors.
// Call Close when done, and Finish before that to complete it.
func NewTokenWriter(
	file *os.File, rowShape []int, columns []Column, metadata map[string]string, lists map[string][]int32,
) (*TokenWriter, error) {
	w := &TokenWriter{file: file, rowShape: rowShape, columns: columns, metadata: metadata, lists: lists}
	w.values = bufio.NewWriterSize(file, 1<<20)
	longest, _, err := w.header(math.MaxInt / 16 / vec.Size(rowShape))
	if err != nil {
		return nil, err
	}

	w.room = roomFor(longest)
	if _, err := file.Seek(int64(w.room), io.SeekStart); err != nil {
		return nil, err
	}
	for range columns {
		waiting, err := os.CreateTemp("", "yatbox")
		if err != nil {
			return nil, errors.Join(err, w.Close())
		}
		w.waiting = append(w.waiting, waiting)
	}
	return w, nil
}

// header describes the file with so many rows, and returns the size of its tensors too.
func (w *TokenWriter) header(rows int) (encoded []byte, size int64, err error) {
	header := map[string]any{"__metadata__": w.metadata}
	add := func(name, kind string, length int, rowShape []int) {
		start := size
		size += 4 * int64(length) * int64(vec.Size(rowShape))
		header[name] = entry{kind, append([]int{length}, rowShape...), [2]int64{start, size}}
	}
	add("activations", "F32", rows, w.rowShape)
	for _, name := range slices.Sorted(maps.Keys(w.lists)) {
		add(name, "I32", len(w.lists[name]), nil)
	}
	for _, column := range w.columns {
		add(column.Name, "I32", rows, column.RowShape)
	}
	encoded, err = json.Marshal(header)
	return encoded, size, err
}

// Add appends rows of activations, and as many to each column.
func (w *TokenWriter) Add(activations []float32, columns ...[]int32) error {
	w.rows += len(activations) / vec.Size(w.rowShape)
	_, err := w.values.Write(memory.Recast[byte](activations))
	for i := 0; i < len(w.waiting) && err == nil; i++ {
		_, err = w.waiting[i].Write(memory.Recast[byte](columns[i]))
	}
	return err
}

// Finish writes the lists, the columns and the header, and returns the size of the file.
func (w *TokenWriter) Finish() (int64, error) {
	header, size, err := w.header(w.rows)
	if err != nil {
		return 0, err
	}
	for _, name := range slices.Sorted(maps.Keys(w.lists)) {
		_, _ = w.values.Write(memory.Recast[byte](w.lists[name])) // Flush reports an error.
	}
	for _, waiting := range w.waiting {
		if _, err := io.Copy(w.values, io.NewSectionReader(waiting, 0, math.MaxInt64)); err != nil {
			return 0, err
		}
	}
	if err := w.values.Flush(); err != nil {
		return 0, err
	}
	_, err = w.file.WriteAt(framed(header, w.room), 0)
	return int64(w.room) + size, err
}

// Close removes the writer's scratch files.
func (w *TokenWriter) Close() (err error) {
	for _, waiting := range w.waiting {
		err = errors.Join(err, waiting.Close(), os.Remove(waiting.Name()))
	}
	return err
}
