package explorer

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/yatbox/yatbox/internal/cache"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/index"
	"github.com/yatbox/yatbox/whitebox/lens"
)

// A savedIndex is the cache entry that holds an indexer's work for one model and corpus: what the slots write, and
// then the index. An entry that can't be read is made again.
type savedIndex struct {
	*indexer
	path  string // empty if nothing is kept
	saved extent
}

// An extent changes whenever there is something new to save.
type extent struct{ slotsRead, tokens, measurements int }

func (x *indexer) openCache() *savedIndex {
	c := &savedIndex{indexer: x}
	if x.options.CacheDir != "" {
		const version = 2 // of how slots are read in words
		name := cache.Name(version, x.model.Fingerprint(), lens.Default(x.model), x.options.Corpus)
		c.path = filepath.Join(x.options.CacheDir, name+".index")
		_ = cache.Read(c.path, c.load)
	}
	return c
}

func (c *savedIndex) load(content *io.SectionReader) error {
	buffered := bufio.NewReader(content) // It keeps the decoder from reading past its part.
	var layers [][]whitebox.Slot
	if err := gob.NewDecoder(buffered).Decode(&layers); err != nil {
		return err
	}
	if len(layers) != len(c.writes.layers) {
		return errors.New("the entry is of another model")
	}
	index, err := index.Load(buffered, c.model)
	if err != nil {
		return err
	}
	c.index.Store(index)
	c.writes.mu.Lock()
	c.writes.layers = layers
	c.writes.mu.Unlock()
	c.saved = c.extent()
	return nil
}

func (c *savedIndex) extent() extent {
	read, _ := c.writes.progress()
	return extent{read, c.index.Load().Tokens(), int(c.measurements.Load())}
}

func (c *savedIndex) save() {
	if c == nil || c.path == "" || c.extent() == c.saved {
		return
	}
	c.saved = c.extent()
	err := cache.Write(c.path, func(w io.Writer) error {
		if err := gob.NewEncoder(w).Encode(c.writes.layers); err != nil {
			return err
		}
		return c.index.Load().Save(w)
	})
	if err != nil {
		fmt.Fprintln(c.options.Log, "the index is not cached:", err)
	}
}
