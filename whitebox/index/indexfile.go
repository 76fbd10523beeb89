package index

import (
	"compress/gzip"
	"encoding/gob"
	"errors"
	"fmt"
	"io"

	"github.com/yatbox/yatbox/yat"
)

// An indexHeader says what a saved index is good for. The file is a cache, so one
// of another version is refused and not converted.
type indexHeader struct {
	Version int
	Model   string
}

func headerFor(model *yat.Model) indexHeader {
	return indexHeader{2, model.Fingerprint()}
}

// Save writes the index as it stands, for [Load].
func (x *Index) Save(w io.Writer) error {
	packed, err := gzip.NewWriterLevel(w, gzip.BestSpeed)
	if err != nil {
		return err
	}
	encoder := gob.NewEncoder(packed)
	if err := encoder.Encode(headerFor(x.model)); err != nil {
		return err
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	return errors.Join(encoder.Encode(x.state), packed.Close())
}

// Load reads an index that was saved for the same model.
func Load(r io.Reader, model *yat.Model) (*Index, error) {
	damaged := func(err error) error { return fmt.Errorf("the saved index is damaged (%w); build it again", err) }
	packed, err := gzip.NewReader(r)
	if err != nil {
		return nil, damaged(err)
	}
	decoder, x := gob.NewDecoder(packed), &Index{model: model}
	var header indexHeader
	if err := decoder.Decode(&header); err != nil {
		return nil, damaged(err)
	}
	if header != headerFor(model) {
		return nil, errors.New("the saved index is of another model or version; build it again")
	}
	if err := decoder.Decode(&x.state); err != nil {
		return nil, damaged(err)
	}
	if _, err := io.Copy(io.Discard, packed); err != nil { // The checksum comes last.
		return nil, damaged(err)
	}
	return x, nil
}
