package tokencache

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/internal/cache"
	"github.com/yatbox/yatbox/internal/progress"
)

// A survey is what must be known of a whole text before any of it can be split or tokenized.
type survey struct {
	Source            data.Source
	Bytes, Characters int
	Alphabet          string
	Tally             records.Tally

	text io.ReadSeeker
}

// surveyed returns the survey of a text, from the cache if its files are unchanged.
func (c *Corpus) surveyed(ctx context.Context, text *data.Text, folder string) (s survey, err error) {
	identity, lasting := text.Identity()
	path := filepath.Join(folder, cache.Name("survey", identity))
	s.text = text
	if lasting && cache.ReadJSON(path, &s) == nil {
		text.Tally = s.Tally
		return s, nil
	}
	if !lasting {
		s.text, err = c.spooled(text, folder)
	}
	if err == nil {
		err = s.take(ctx)
	}
	s.Tally = text.Tally
	if err == nil && lasting {
		_ = cache.WriteJSON(path, s) // Without it, the next run only reads the text again.
	}
	return s, err
}

// spooled copies a text that can be read only once to a file, which lasts as long as the corpus.
func (c *Corpus) spooled(text io.Reader, folder string) (*os.File, error) {
	file, err := os.CreateTemp(folder, "piped")
	if err != nil {
		return nil, err
	}
	c.spool = file
	if os.Remove(file.Name()) != nil { // Where an open file can go, not even a kill leaves it behind.
		c.scratch = append(c.scratch, file.Name())
	}
	_, err = io.Copy(file, text)
	return file, err
}

func (s *survey) take(ctx context.Context) error {
	report := progress.Of(ctx, "reading megabytes")
	digest, err := s.read(ctx, func(chunk string) error {
		s.Bytes += len(chunk)
		s.Characters += data.CountCharacters(chunk)
		s.Alphabet = data.CharsOf(chunk).With(s.Alphabet).Alphabet()
		if s.Bytes > quiet {
			report(s.Bytes>>20, 0)
		}
		return nil
	})
	s.Source = data.SourceOf(digest, s.Characters)
	return err
}

// quiet is how many bytes are read too quickly to need a report.
const quiet = 32 << 20

// read visits the text in chunks, and returns its SHA-256.
func (s *survey) read(ctx context.Context, visit func(chunk string) error) (string, error) {
	if _, err := s.text.Seek(0, io.SeekStart); err != nil {
		return "", err
	}
	digest := sha256.New()
	chunks := &chunker{visit: func(chunk string) error { return errors.Join(ctx.Err(), visit(chunk)) }}
	if _, err := io.Copy(io.MultiWriter(digest, chunks), s.text); err != nil {
		return "", err
	}
	return fmt.Sprintf("%x", digest.Sum(nil)), chunks.flush()
}

// reread is [survey.read] for a text that must be the one that was surveyed.
func (s *survey) reread(ctx context.Context, visit func(chunk string) error) error {
	digest, err := s.read(ctx, visit)
	if err == nil && digest != s.Source.SHA256 {
		return errors.New("the corpus has changed since it was first read; " +
			"wait until it is written, and touch its files")
	}
	return err
}

func (s *survey) whole(ctx context.Context) (string, error) {
	if s.Bytes > textfile.MaxBytes {
		return "", textfile.ErrTooLarge
	}
	var text strings.Builder
	err := s.reread(ctx, func(chunk string) error {
		text.WriteString(chunk)
		return nil
	})
	return text.String(), err
}

// A chunker is written to in any pieces, and visits the text in those of [textfile.SplitPiece].
type chunker struct {
	visit func(chunk string) error
	held  []byte
}

func (c *chunker) Write(text []byte) (int, error) {
	c.held = append(c.held, text...)
	return len(text), c.cut(false)
}

func (c *chunker) flush() error { return c.cut(true) }

func (c *chunker) cut(atEnd bool) error {
	length, chunk, _ := textfile.SplitPiece(c.held, atEnd)
	if length == 0 {
		return nil
	}
	err := c.visit(string(chunk))
	c.held = c.held[:copy(c.held, c.held[length:])]
	return err
}
