package cache

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/cespare/xxhash/v2"

	"github.com/yatbox/yatbox/internal/outfile"
)

// Everything in the cache is stored as its content followed by a checksum of this many bytes.
const checksumSize = 8

var errDamaged = errors.New("the cache entry is damaged")

// Write replaces the entry at path, in one step, with what fill writes.
func Write(path string, fill func(io.Writer) error) error {
	if path == "" {
		return errors.New("there is no cache folder")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return outfile.WriteWith(path, func(file *os.File) error { return writeChecked(file, fill) })
}

// Read calls use with the content of the entry at path. If the entry is missing or damaged, it returns an error and
// use is not called.
func Read(path string, use func(content *io.SectionReader) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	size := info.Size() - checksumSize
	if !intact(file, 0, size) {
		return errDamaged
	}
	return use(io.NewSectionReader(file, 0, size))
}

// writeChecked writes what fill does, and then its checksum.
func writeChecked(to io.Writer, fill func(io.Writer) error) error {
	digest := xxhash.New()
	buffered := bufio.NewWriter(io.MultiWriter(to, digest))
	if err := fill(buffered); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	return binary.Write(to, binary.LittleEndian, digest.Sum64())
}

// intact reports whether size bytes at an offset are followed by their checksum.
func intact(file io.ReaderAt, offset, size int64) bool {
	var stored [checksumSize]byte
	if _, err := file.ReadAt(stored[:], offset+size); err != nil {
		return false
	}
	digest := xxhash.New()
	_, err := io.Copy(digest, io.NewSectionReader(file, offset, size))
	return err == nil && digest.Sum64() == binary.LittleEndian.Uint64(stored[:])
}

// A Log is an entry that grows by records of one size. Each record has its own checksum, so a run that was killed
// can keep those that it finished.
type Log struct {
	file       *os.File
	recordSize int64
}

// OpenLog opens the log at path, or starts one. It also returns how many of the first records are intact.
func OpenLog(path string, recordSize int) (log *Log, records int, err error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, 0, err
	}
	log = &Log{file, int64(recordSize)}
	for intact(file, log.offsetOf(int64(records)), log.recordSize) {
		records++
	}
	return log, records, nil
}

func (l *Log) offsetOf(record int64) int64 { return record * (l.recordSize + checksumSize) }

// Put writes the numbered record.
func (l *Log) Put(number int, record []byte) error {
	return writeChecked(io.NewOffsetWriter(l.file, l.offsetOf(int64(number))), func(w io.Writer) error {
		_, err := w.Write(record)
		return err
	})
}

// ReadAt reads the records as one run of bytes, without their checksums.
func (l *Log) ReadAt(into []byte, offset int64) (read int, err error) {
	for read < len(into) {
		at := offset + int64(read)
		within := at % l.recordSize
		length := min(len(into)-read, int(l.recordSize-within))
		n, err := l.file.ReadAt(into[read:read+length], l.offsetOf(at/l.recordSize)+within)
		read += n
		if err != nil {
			return read, err
		}
	}
	return read, nil
}

// Close releases the file.
func (l *Log) Close() error { return l.file.Close() }
