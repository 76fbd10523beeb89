package tensorfile

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"
	"strings"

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

// Stream writes a safetensors file without holding any of its tensors.
func Stream(to io.Writer, tensors []Streamed, metadata map[string]string) error {
	tensors = slices.Clone(tensors)
	slices.SortStableFunc(tensors, func(a, b Streamed) int { return b.Type.Size(1) - a.Type.Size(1) }) // So that each is aligned.
	entries, end := map[string]any{"__metadata__": metadata}, int64(0)
	for _, t := range tensors {
		entries[t.Name], end = entry{t.Type.String(), t.Shape, [2]int64{end, end + t.Size()}}, end+t.Size()
	}
	header, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	const alignment = 64
	header = append(header, strings.Repeat(" ", alignment-(8+len(header))%alignment)...)
	buffered := bufio.NewWriterSize(to, 1<<20)
	_, _ = buffered.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)) // Flush reports an error.
	for _, t := range tensors {
		if err := t.Write(buffered); err != nil {
			return err
		}
	}
	return buffered.Flush()
}
