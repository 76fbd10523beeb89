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
)

// A TokenWriter streams a safetensors file of two tensors with a row for each token: float32
// "activations" and int32 "tokens". Its memory does not grow with their number.
type TokenWriter struct {
	file     *os.File
	values   *bufio.Writer
	tokens   *os.File // They wait here, since each tensor must lie in one piece.
	rowShape []int
	metadata map[string]string
	lists    map[string][]int32
	room     int // for the header, which is written last
	rows     int64
	bytes    int64 // of the activations
}

// NewTokenWriter starts such a file in an empty one, with any lists as further tensors.
// Call Close when done, and Finish before that to complete it.
func NewTokenWriter(
	file *os.File, rowShape []int, metadata map[string]string, lists map[string][]int32,
) (*TokenWriter, error) {
	w := &TokenWriter{file: file, rowShape: rowShape, metadata: metadata, lists: lists}
	w.values = bufio.NewWriterSize(file, 1<<20)
	longest, err := w.header(math.MaxInt/8, math.MaxInt64/2)
	if err != nil {
		return nil, err
	}

	w.room = roomFor(longest)
	if _, err := file.Seek(int64(w.room), io.SeekStart); err != nil {
		return nil, err
	}
	w.tokens, err = os.CreateTemp("", "yatbox")
	return w, err
}

func (w *TokenWriter) header(rows int, bytes int64) ([]byte, error) {
	header := map[string]any{
		"__metadata__": w.metadata,
		"activations":  entry{"F32", append([]int{rows}, w.rowShape...), [2]int64{0, bytes}},
	}
	end := bytes
	list := func(name string, length int) {
		start := end
		end += 4 * int64(length)
		header[name] = entry{"I32", []int{length}, [2]int64{start, end}}
	}
	for _, name := range slices.Sorted(maps.Keys(w.lists)) {
		list(name, len(w.lists[name]))
	}
	list("tokens", rows)
	return json.Marshal(header)
}

// Add appends tokens and their rows.
func (w *TokenWriter) Add(tokens []int32, rows []float32) error {
	w.rows += int64(len(tokens))
	w.bytes += 4 * int64(len(rows))
	if _, err := w.values.Write(memory.Recast[byte](rows)); err != nil {
		return err
	}
	_, err := w.tokens.Write(memory.Recast[byte](tokens))
	return err
}

// Finish writes the tokens and the header, and returns the size of the file.
func (w *TokenWriter) Finish() (size int64, err error) {
	header, err := w.header(int(w.rows), w.bytes)
	if err != nil {
		return 0, err
	}
	for _, name := range slices.Sorted(maps.Keys(w.lists)) {
		written, _ := w.values.Write(memory.Recast[byte](w.lists[name])) // Flush reports an error.
		size += int64(written)
	}
	if _, err := io.Copy(w.values, io.NewSectionReader(w.tokens, 0, 4*w.rows)); err != nil {
		return 0, err
	}
	if err := w.values.Flush(); err != nil {
		return 0, err
	}
	_, err = w.file.WriteAt(framed(header, w.room), 0)
	return size + int64(w.room) + w.bytes + 4*w.rows, err
}

// Close removes the writer's scratch file.
func (w *TokenWriter) Close() error { return errors.Join(w.tokens.Close(), os.Remove(w.tokens.Name())) }
