package cache

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"os"

	"github.com/cespare/xxhash/v2"
)

// blockSize is how many bytes of a large entry share a checksum.
const blockSize = 4096

// A BlockWriter writes an entry that is too large to check as a whole at each use.
type BlockWriter struct {
	file     *os.File
	buffered *bufio.Writer
	block    []byte // not yet written
}

// CreateBlocks starts an entry at path. Whoever has an earlier one open can go on reading that.
func CreateBlocks(path string) (*BlockWriter, error) {
	_ = os.Remove(path) // If one stays, the next call says so.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	return &BlockWriter{file: file, buffered: bufio.NewWriterSize(file, 1<<20)}, nil
}

func (w *BlockWriter) Write(content []byte) (written int, err error) {
	for written < len(content) && err == nil {
		length := min(blockSize-len(w.block), len(content)-written)
		w.block = append(w.block, content[written:][:length]...)
		written += length
		if len(w.block) == blockSize {
			err = w.writeBlock()
		}
	}
	return written, err
}

func (w *BlockWriter) writeBlock() error {
	w.block = binary.LittleEndian.AppendUint64(w.block, xxhash.Sum64(w.block))
	_, err := w.buffered.Write(w.block)
	w.block = w.block[:0]
	return err
}

// Close fills the last block with zeros, and writes it.
func (w *BlockWriter) Close() error {
	_, err := w.Write(make([]byte, blockSize-len(w.block)))
	return errors.Join(err, w.buffered.Flush(), w.file.Close())
}

// Blocks reads what a [BlockWriter] wrote. It checks just the blocks that it reads.
type Blocks struct{ *os.File }

// ReadAt fills a slice, or fails.
func (b Blocks) ReadAt(into []byte, offset int64) (read int, err error) {
	const storedSize = blockSize + checksumSize
	first, skipped := offset/blockSize, int(offset%blockSize)
	stored := make([]byte, (skipped+len(into)+blockSize-1)/blockSize*storedSize)
	if _, err := b.File.ReadAt(stored, first*storedSize); errors.Is(err, io.EOF) {
		return 0, errDamaged
	} else if err != nil {
		return 0, err
	}
	for ; read < len(into); stored = stored[storedSize:] {
		if xxhash.Sum64(stored[:blockSize]) != binary.LittleEndian.Uint64(stored[blockSize:]) {
			return read, errDamaged
		}
		read += copy(into[read:], stored[skipped:blockSize])
		skipped = 0
	}
	return read, nil
}
