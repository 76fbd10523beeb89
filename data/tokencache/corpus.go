// Package tokencache keeps a corpus's tokens in the cache folder, so that training on a text of any size takes the same
// memory, and a second run does not read the text again.
package tokencache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/cache"
	"github.com/yatbox/yatbox/internal/outfile"
)

// Options say how a text becomes tokens. With the zero value, a token is a character.
type Options struct {
	// Tokenizer, if set, is used as it is. Otherwise Vocabulary, if set, is the size of a BPE to learn.
	Tokenizer  data.Tokenizer
	Vocabulary int
	// Split, if set, takes the place of the one that [data.NewCorpus] would choose.
	Split data.Split
	// Name is that of [data.Source].
	Name string
}

// A Corpus has the tokens and the split that [data.NewCorpus] gives the same text, but keeps them on disk.
// The text is tokenized a megabyte at a time, so a token that runs on into white space, as Llama 3's can, may be cut.
type Corpus struct {
	manifest
	sample  *data.Corpus
	train   *tokenFile // nil if the sample is the whole corpus
	path    string     // of the manifest
	spool   *os.File   // holds a text that came through a pipe
	scratch []string   // folders and files to remove on closing
}

// A manifest describes the token files beside it. It is written last, so that it shows that they are complete.
type manifest struct {
	Train, HeldOut int
	TrainSHA256    string
}

// Open returns the corpus of a text, and sets the text's tally. Files whose paths, sizes and times are as they were
// are not read again. Close the result.
func Open(ctx context.Context, text *data.Text, o Options) (*Corpus, error) {
	c := &Corpus{}
	if err := c.open(ctx, text, o); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.sample.Source.Name = o.Name
	return c, nil
}

func (c *Corpus) open(ctx context.Context, text *data.Text, o Options) error {
	folder, err := c.folder()
	if err != nil {
		return err
	}
	s, err := c.surveyed(ctx, text, folder)
	if err != nil {
		return err
	}
	s.Source.Split = cmp.Or(o.Split, s.Source.Split)
	if s.Source.Split != data.Spread {
		return c.holdWhole(ctx, s, o)
	}
	tokenizer := o.Tokenizer
	if tokenizer == nil {
		tokenizer, err = s.tokenizer(ctx, o.Vocabulary, folder)
		if err != nil {
			return err
		}
	}
	// The name does not say where the tokenizer came from, so a resumed run, which brings its own, finds the tokens.
	spelt, err := tokenizers.Marshal(tokenizer)
	if err != nil {
		return err
	}
	c.path = filepath.Join(folder, cache.Name("tokens", s.Source, string(spelt)))
	if c.load(s.Source, tokenizer) == nil {
		return nil
	}
	return c.create(ctx, s, tokenizer)
}

// folder returns the cache's folder for tokens, or a temporary one if that can't be written.
func (c *Corpus) folder() (string, error) {
	entry := cache.Path("corpora")
	if entry != "" && os.MkdirAll(filepath.Dir(entry), 0o777) == nil && outfile.Check(entry, true) == nil {
		return filepath.Dir(entry), nil
	}
	folder, err := os.MkdirTemp("", "yatbox")
	c.scratch = append(c.scratch, folder)
	return folder, err
}

// holdWhole is for the split [data.Tail], which only short texts and the corpora of version 1 files have.
func (c *Corpus) holdWhole(ctx context.Context, s survey, o Options) error {
	text, err := s.whole(ctx)
	switch {
	case err != nil:
	case o.Tokenizer != nil:
		c.sample, err = data.NewCorpus(text, o.Tokenizer)
	case o.Vocabulary != 0:
		c.sample, err = data.LearnCorpus(ctx, text, o.Vocabulary)
	default:
		c.sample, err = data.NewCorpus(text, data.CharsOf(text))
	}
	if err == nil {
		c.sample, err = c.sample.WithSplit(s.Source.Split)
	}
	if err != nil {
		return err
	}
	c.manifest = manifest{Train: len(c.sample.Train), HeldOut: len(c.sample.Validation)}
	c.TrainSHA256 = c.sample.Fingerprint()
	return nil
}

// create tokenizes the text. Runs that start together take turns, and all but the first find the work done.
func (c *Corpus) create(ctx context.Context, s survey, tokenizer data.Tokenizer) error {
	lock := flock.New(c.path + ".lock")
	defer lock.Close()
	_, _ = lock.TryLockContext(ctx, 100*time.Millisecond) // It fails if ctx ends, or on a file system with no locks.
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.load(s.Source, tokenizer) == nil {
		return nil
	}
	if err := write(ctx, c.path, s, tokenizer); err != nil {
		return err
	}
	return c.load(s.Source, tokenizer)
}

func (c *Corpus) load(source data.Source, tokenizer data.Tokenizer) (err error) {
	if err := cache.ReadJSON(c.path, &c.manifest); err != nil {
		return err
	}
	c.sample = &data.Corpus{Tokenizer: tokenizer, Source: source}
	c.sample.Validation, err = sampleOf(c.path+heldOutEnding, c.HeldOut, tokenizer)
	if err == nil {
		c.sample.Train, err = sampleOf(c.path+trainEnding, c.Train, tokenizer)
	}
	if err == nil {
		c.train, err = openTokens(c.path+trainEnding, tokenizer)
	}
	return err
}

// Sample returns the corpus with at most [SampleTokens] of each part, taken at even intervals.
func (c *Corpus) Sample() *data.Corpus { return c.sample }

// Tokens counts all the tokens.
func (c *Corpus) Tokens() int { return c.Train + c.HeldOut }

// TrainingTokens counts the tokens that are not held out.
func (c *Corpus) TrainingTokens() int { return c.Train }

// Fingerprint is a SHA-256 of the training tokens.
func (c *Corpus) Fingerprint() string { return c.TrainSHA256 }

// Draw is [data.Corpus.Batch].
func (c *Corpus) Draw(seed uint64, step, rows, length int) (batch [][]int32, err error) {
	if c.train == nil {
		return c.sample.Draw(seed, step, rows, length)
	}
	for _, start := range data.WindowStarts(c.Train, seed, step, rows, length) {
		window, err := c.train.read(start, length+1)
		if err != nil {
			_ = os.Remove(c.path) // If it stays, the next run fails here too.
			return nil, fmt.Errorf("reading the corpus's tokens: %w, so the next run will make them again", err)
		}
		batch = append(batch, window)
	}
	return batch, nil
}

// Close releases the corpus's file. The cache keeps it.
func (c *Corpus) Close() (err error) {
	if c.train != nil {
		err = c.train.Close()
	}
	if c.spool != nil {
		err = errors.Join(err, c.spool.Close())
	}
	for _, path := range c.scratch {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}
