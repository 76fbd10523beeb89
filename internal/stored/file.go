package stored

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/yatbox/yatbox/internal/fault"
	"github.com/yatbox/yatbox/internal/memory"
)

// A File is the bytes of a file of weights. It is mapped where that is safe, and otherwise read.
// It is released when neither it nor any [Part] of it is reachable.
type File struct {
	Bytes  []byte
	mapped *os.File // nil if it was read
	opened os.FileInfo
}

// Open maps or reads the file at path.
func Open(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File{}
	f.opened, err = file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	if f.mapIn(file) {
		f.mapped = file
		return f, nil
	}
	defer file.Close()
	if err := memory.Check(path, int(f.opened.Size())); err != nil {
		return nil, err
	}
	f.Bytes = memory.Make[byte](int(f.opened.Size()))
	_, err = io.ReadFull(file, f.Bytes)
	return f, err
}

// Part returns rows of a width that start at an offset, if the file holds them.
func (f *File) Part(t Type, offset int64, rows, width int) (Part, error) {
	numbers, _ := t.Block()
	room := int64(len(f.Bytes)) - offset
	malformed := offset < 0 || rows < 1 || width < 1 || width%numbers != 0
	if malformed || int64(width/numbers) > room || int64(rows) > room/int64(t.Size(width)) {
		return Part{}, fmt.Errorf("%s does not hold %d rows of %d numbers in %s at byte %d; it is cut short or damaged",
			f.opened.Name(), rows, width, t, offset)
	}
	return Part{t, rows, f.Bytes[offset:][:rows*t.Size(width)], f}, nil
}

// Err returns an error if the file has been written to or cut short since it was opened, so that
// whatever has been read from it may be wrong. Replacing or removing it does no harm. A nil File is sound.
func (f *File) Err() error {
	if f == nil || f.mapped == nil {
		return nil
	}
	now, err := f.mapped.Stat()
	if err == nil && (now.Size() != f.opened.Size() || !now.ModTime().Equal(f.opened.ModTime()) || f.faulted()) {
		return fault.Internal(fmt.Errorf(
			"%s was changed or cut short while it was in use; restore it, and open the model again", f.mapped.Name()))
	}
	return err
}
