package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
)

// scratch returns a file that lasts as long as the session.
func (s *session) scratch() (*os.File, error) {
	file, err := os.CreateTemp("", "yatbox")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // Where an open file can be removed, not even a kill leaves it behind.
	s.releases = append(s.releases, func() { file.Close(); os.Remove(file.Name()) })
	return file, nil
}

func replay(to io.Writer, file *os.File) error {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	_, err := io.Copy(to, file)
	return err
}

// A jsonList writes the items of a list that is too long to hold, and leaves it open.
type jsonList[T any] struct {
	to      io.Writer
	opening string // what comes before the next items
}

func (l *jsonList[T]) add(items []T) error {
	encoded, err := marshal(items)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(l.to, "%s%s", l.opening, encoded[1:len(encoded)-1])
	l.opening = ","
	return err
}

// endObject closes an open list, and ends its object with the fields of rest.
func (s *session) endObject(rest any) error {
	encoded, err := marshal(rest)
	if err != nil {
		return err
	}
	s.clearProgress()
	_, err = fmt.Fprintf(s.stdout, "],%s\n", encoded[1:])
	return err
}

// marshal also escapes DEL, the C1 controls and direction overrides, which JSON leaves as they are.
func marshal(value any) ([]byte, error) {
	encoded, err := json.Marshal(value)
	if bytes.IndexByte(encoded, 0x7f) < 0 && bytes.IndexByte(encoded, 0xc2) < 0 && bytes.IndexByte(encoded, 0xe2) < 0 {
		return encoded, err // None of them can be there, and the search is slow.
	}
	return obeyed.ReplaceAllFunc(encoded, func(char []byte) []byte { return fmt.Appendf(nil, `\u%04x`, bytes.Runes(char)[0]) }), err
}
