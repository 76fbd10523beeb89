package tokencache

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/cache"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/progress"
)

// The endings of the token files' names.
const trainEnding, heldOutEnding = ".train", ".held-out"

// write makes a corpus's token files, and then the manifest at path. If it fails, it leaves none.
func write(ctx context.Context, path string, s survey, tokenizer data.Tokenizer) error {
	_ = os.Remove(path) // There is one only if its files are damaged.
	train, trainErr := createTokens(path+trainEnding, tokenizer)
	heldOut, heldOutErr := createTokens(path+heldOutEnding, tokenizer)
	digest := sha256.New()
	err := errors.Join(trainErr, heldOutErr)
	if err == nil {
		err = s.encode(ctx, tokenizer, func(ids []int32, isHeldOut bool) error {
			if isHeldOut {
				return heldOut.add(ids)
			}
			digest.Write(memory.Recast[byte](ids))
			return train.add(ids)
		})
	}
	if err := cmp.Or(err, train.close(), heldOut.close()); err != nil {
		_ = os.Remove(path + trainEnding)
		_ = os.Remove(path + heldOutEnding)
		return err
	}
	return cache.WriteJSON(path, manifest{train.count, heldOut.count, fmt.Sprintf("%x", digest.Sum(nil))})
}

// tokenizer returns the text's characters, or a BPE of some size, which is kept in a folder once it is learned.
func (s *survey) tokenizer(ctx context.Context, size int, folder string) (data.Tokenizer, error) {
	if size == 0 {
		return tokenizers.NewChars(s.Alphabet)
	}
	path := filepath.Join(folder, cache.Name("vocabulary", s.Source, size))
	var spelt json.RawMessage
	if cache.ReadJSON(path, &spelt) != nil {
		learned, err := s.learn(ctx, size)
		if err == nil {
			spelt, err = tokenizers.Marshal(learned)
		}
		if err != nil {
			return nil, err
		}
		_ = cache.WriteJSON(path, spelt) // Without it, the next run only learns again.
	}
	return tokenizers.Unmarshal(spelt)
}

// learn returns a BPE of the training text, or of evenly spaced chunks of a long one.
func (s *survey) learn(ctx context.Context, size int) (*tokenizers.BPE, error) {
	const mostBytes = 16 << 20
	var sample strings.Builder
	seen := 0
	err := s.split(ctx, "sampling megabytes", func(chunk string, heldOut bool) error {
		if !heldOut && float64(sample.Len()) <= float64(seen)*mostBytes/float64(s.Bytes) {
			sample.WriteString(chunk)
		}
		seen += len(chunk)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return tokenizers.LearnBPE(ctx, sample.String(), size)
}

// split visits chunks of the training text and of the held-out text, each in its order.
func (s *survey) split(ctx context.Context, stage string, visit func(chunk string, heldOut bool) error) error {
	parts := map[bool]*chunker{}
	for _, heldOut := range []bool{false, true} {
		parts[heldOut] = &chunker{visit: func(chunk string) error { return visit(chunk, heldOut) }}
	}
	spreader, report, done := data.NewSpreader(s.Characters), progress.Of(ctx, stage), 0
	err := s.reread(ctx, func(chunk string) error {
		for part, heldOut := range spreader.Cut(chunk) {
			if _, err := parts[heldOut].Write([]byte(part)); err != nil {
				return err
			}
		}
		done += len(chunk)
		if s.Bytes > quiet {
			report(done>>20, s.Bytes>>20)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return errors.Join(parts[false].flush(), parts[true].flush())
}

// An encoding is a chunk on its way through the tokenizer.
type encoding struct {
	heldOut bool
	done    chan struct{}
	ids     []int32
	err     error
}

// encode tokenizes the chunks of [survey.split] on every core, and visits them in their order.
func (s *survey) encode(ctx context.Context, t data.Tokenizer, visit func(ids []int32, heldOut bool) error) error {
	group, ctx := errgroup.WithContext(ctx)
	queue := make(chan *encoding, runtime.GOMAXPROCS(0))
	group.Go(func() error {
		defer close(queue)
		begun := map[bool]bool{}
		return s.split(ctx, "tokenizing megabytes", func(chunk string, heldOut bool) error {
			e := &encoding{heldOut: heldOut, done: make(chan struct{})}
			go e.run(t, chunk, begun[heldOut])
			begun[heldOut] = true
			select {
			case queue <- e:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	group.Go(func() error {
		for e := range queue {
			<-e.done
			if e.err != nil {
				return e.err
			}
			if err := visit(e.ids, e.heldOut); err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

func (e *encoding) run(t data.Tokenizer, chunk string, continues bool) {
	defer close(e.done)
	if continues {
		e.ids, e.err = tokenizers.Continuation(t, chunk)
	} else {
		e.ids, e.err = t.Encode(chunk)
	}
}
