package explorer

import (
	"bufio"
	"crypto/sha256"
	"encoding/gob"
	"fmt"
	"os"
	"path/filepath"

	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/index"
	"github.com/yatbox/yatbox/whitebox/lens"
)

// A cache is the file that holds an indexer's work for one model and corpus: what the
// slots write, and then the index. One that can't be read is made again.
type cache struct {
	*indexer
	path  string // empty if nothing is kept
	saved [3]int
}

func (x *indexer) openCache() *cache {
	c := &cache{indexer: x}
	if x.options.CacheDir != "" {
		digest := sha256.New()
		fmt.Fprint(digest, x.model.Fingerprint(), lens.Default(x.model), x.options.Corpus)
		c.path = filepath.Join(x.options.CacheDir, fmt.Sprintf("%.16x.index", digest.Sum(nil)))
		c.load()
	}
	return c
}

func (c *cache) load() {
	file, err := os.Open(c.path)
	if err != nil {
		return
	}
	defer file.Close()
	buffered := bufio.NewReader(file) // which keeps the decoder from reading past its part
	var layers [][]whitebox.Slot
	if gob.NewDecoder(buffered).Decode(&layers) != nil || len(layers) != len(c.writes.layers) {
		return
	}
	index, err := index.Load(buffered, c.model)
	if err != nil {
		return
	}
	c.index.Store(index)
	c.writes.mu.Lock()
	c.writes.layers = layers
	c.writes.mu.Unlock()
	c.saved = c.extent()
}

// extent changes whenever there is something new to save.
func (c *cache) extent() [3]int {
	read, _ := c.writes.progress()
	return [3]int{read, c.index.Load().Tokens(), int(c.measurements.Load())}
}

func (c *cache) save() {
	if c == nil || c.path == "" || c.extent() == c.saved {
		return
	}
	c.saved = c.extent()
	err := os.MkdirAll(c.options.CacheDir, 0o777)
	if err == nil {
		err = outfile.WriteWith(c.path, func(file *os.File) error {
			if err := gob.NewEncoder(file).Encode(c.writes.layers); err != nil {
				return err
			}
			return c.index.Load().Save(file)
		})
	}
	if err != nil {
		fmt.Fprintln(c.options.Log, "the index is not cached:", err)
	}
}
