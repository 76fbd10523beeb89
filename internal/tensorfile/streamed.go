package tensorfile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"

	"github.com/yatbox/yatbox/internal/stored"
	"github.com/yatbox/yatbox/internal/vec"
)

// A Streamed is a tensor of floats that writes its own bytes when its turn comes.
type Streamed struct {
	Name  string
	Type  stored.Type
	Shape []int
	Write func(io.Writer) error
}

// Size is the number of its bytes.
func (s Streamed) Size() int64 { return int64(s.Type.Size(vec.Size(s.Shape))) }

// roomFor is the number of bytes that a header takes, with its length before it and the padding after it.
func roomFor(header []byte) int {
	const alignment = 64
	return (8+len(header))/alignment*alignment + alignment
}

// framed returns the start of a file: the header's length, the header, and spaces to fill the room.
func framed(header []byte, room int) []byte {
	length := binary.LittleEndian.AppendUint64(nil, uint64(room-8))
	return slices.Concat(length, header, bytes.Repeat([]byte(" "), room-8-len(header)))
}

// Stream writes a safetensors file without holding any of its tensors.
func Stream(to io.Writer, tensors []Streamed, metadata map[string]string) error {
	tensors = slices.Clone(tensors)
	// With the widest types first, every tensor is aligned.
	slices.SortStableFunc(tensors, func(a, b Streamed) int { return b.Type.Size(1) - a.Type.Size(1) })
	entries := map[string]any{"__metadata__": metadata}
	var start int64
	for _, t := range tensors {
		entries[t.Name] = entry{t.Type.String(), t.Shape, [2]int64{start, start + t.Size()}}
		start += t.Size()
	}
	header, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(to, 1<<20)
	_, _ = buffered.Write(framed(header, roomFor(header))) // Flush reports an error.
	for _, t := range tensors {
		if err := t.Write(buffered); err != nil {
			return err
		}
	}
	return buffered.Flush()
}
