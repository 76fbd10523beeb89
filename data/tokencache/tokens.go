package tokencache

import (
	"math/bits"
	"os"
	"slices"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/cache"
)

// widthFor is how many bytes a token takes in a file, the lowest first.
func widthFor(t data.Tokenizer) int { return max((bits.Len(uint(t.Size()-1))+7)/8, 1) }

// A tokenWriter writes a file of tokens.
type tokenWriter struct {
	blocks       *cache.BlockWriter
	width, count int
}

func createTokens(path string, t data.Tokenizer) (*tokenWriter, error) {
	blocks, err := cache.CreateBlocks(path)
	return &tokenWriter{blocks: blocks, width: widthFor(t)}, err
}

func (w *tokenWriter) add(ids []int32) error {
	bytes := make([]byte, len(ids)*w.width)
	for place := range w.width {
		for i, id := range ids {
			bytes[i*w.width+place] = byte(id >> (8 * place))
		}
	}
	w.count += len(ids)
	_, err := w.blocks.Write(bytes)
	return err
}

func (w *tokenWriter) close() error {
	if w.blocks == nil {
		return nil
	}
	return w.blocks.Close()
}

// A tokenFile reads such a file. It is not mapped, as every page that a run had touched would count as its memory.
type tokenFile struct {
	cache.Blocks
	width int
}

func openTokens(path string, t data.Tokenizer) (*tokenFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &tokenFile{cache.Blocks{File: file}, widthFor(t)}, nil
}

func (f *tokenFile) read(start, count int) ([]int32, error) {
	bytes, ids := make([]byte, count*f.width), make([]int32, count)
	if _, err := f.ReadAt(bytes, int64(start)*int64(f.width)); err != nil {
		return nil, err
	}
	for place := range f.width {
		for i := range ids {
			ids[i] |= int32(bytes[i*f.width+place]) << (8 * place)
		}
	}
	return ids, nil
}

// SampleTokens bounds the held-out tokens that a model is validated on, and the training tokens in memory.
const SampleTokens = 1 << 20

// sampleOf returns all of a file of so many tokens, or else runs of them from evenly spaced places.
func sampleOf(path string, count int, t data.Tokenizer) ([]int32, error) {
	const runs = 128
	file, err := openTokens(path, t)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if count <= SampleTokens {
		return file.read(0, count)
	}
	sample := make([][]int32, runs)
	for i := range sample {
		sample[i], err = file.read(count/runs*i, SampleTokens/runs)
		if err != nil {
			return nil, err
		}
	}
	return slices.Concat(sample...), nil
}
