package tokencache_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokencache"
	"github.com/yatbox/yatbox/data/tokenizers"
	. "github.com/yatbox/yatbox/internal/testenv"
)

// prose is random words, some with accents that stand apart from their letters.
func prose(seed uint64, bytes int) string {
	words := append(strings.Fields(data.Soliloquy), "cafe\u0301", "東京", "\n", "\n\n ", "   ", "it's", "1234")
	rng := rand.New(rand.NewPCG(seed, 0))
	var text strings.Builder
	for text.Len() < bytes {
		text.WriteString(words[rng.IntN(len(words))] + " ")
	}
	return text.String()
}

func open(t *testing.T, o tokencache.Options, path string) *tokencache.Corpus {
	t.Helper()
	text := Must(data.OpenText(data.TextOptions{}, path))
	defer text.Close()
	corpus := Must(tokencache.Open(t.Context(), text, o))
	t.Cleanup(func() { _ = corpus.Close() })
	return corpus
}

func ownCache(t *testing.T) (tokens func() []string) {
	folder := t.TempDir()
	t.Setenv("YATBOX_CACHE", folder)
	return func() []string { return Must(filepath.Glob(filepath.Join(folder, "corpora", "*.train"))) }
}

func same(t *testing.T, what string, got *tokencache.Corpus, want *data.Corpus) {
	t.Helper()
	sample := got.Sample()
	switch {
	case sample.Source != want.Source || got.Tokens() != len(want.Train)+len(want.Validation):
		t.Errorf("%s: %d tokens of %+v", what, got.Tokens(), sample.Source)
	case got.Fingerprint() != want.Fingerprint() || !slices.Equal(sample.Validation, want.Validation):
		t.Errorf("%s: the tokens differ", what)
	case !reflect.DeepEqual(Must(got.Draw(1, 7, 300, 100)), want.Batch(1, 7, 300, 100)):
		t.Errorf("%s: the batch differs", what)
	}
}

func TestACorpusOnDiskIsTheOneInMemory(t *testing.T) {
	ownCache(t)
	for seed, size := range []int{2000, 50_000, 3_500_000} {
		text := prose(uint64(seed), size)
		path := File(t, "text.txt", text)
		published := TinyOf("llama").Tokenizer()
		chars := Must(data.NewCorpus(text, data.CharsOf(text)))
		wanted := map[tokencache.Options]*data.Corpus{
			{}:                     chars,
			{Split: data.Tail}:     Must(chars.WithSplit(data.Tail)),
			{Vocabulary: 300}:      Must(data.LearnCorpus(t.Context(), text, 300)),
			{Tokenizer: published}: Must(data.NewCorpus(text, published)),
		}
		for o, want := range wanted {
			for _, run := range []string{"first", "second"} {
				what := fmt.Sprintf("%s run on %d bytes, %d tokens", run, size, want.Tokenizer.Size())
				same(t, what, open(t, o, path), want)
			}
		}
		piped := Must(data.OpenText(data.TextOptions{Stdin: strings.NewReader(text)}, "-"))
		corpus := Must(tokencache.Open(t.Context(), piped, tokencache.Options{}))
		same(t, "piped", corpus, chars)
		Must(0, corpus.Close())
	}
}

func TestTheSampleOfALongCorpusComesFromAllOfIt(t *testing.T) {
	ownCache(t)
	text := strings.Repeat("aaaaaaa\n", 1_000_000) + strings.Repeat("bbbbbbb\n", 1_000_000)
	sample := open(t, tokencache.Options{}, File(t, "text.txt", text)).Sample()
	for _, part := range [][]int32{sample.Train, sample.Validation} {
		spelt := sample.Tokenizer.Decode(part...)
		Near(t, "the length", float64(len(part)), tokencache.SampleTokens, 0)
		first, second := strings.Count(spelt, "a"), strings.Count(spelt, "b")
		Near(t, "the first half over the second", float64(first)/float64(second), 1, 0.05)
	}
}

func TestOnlyAChangedFileIsReadAgain(t *testing.T) {
	ownCache(t)
	line := `{"text": "` + strings.Repeat("to be ", 2000) + "\"}\n"
	path := File(t, "text.jsonl", line+"{}\n")
	first := open(t, tokencache.Options{}, path).Fingerprint()

	saved := Must(os.Stat(path)).ModTime()
	Must(0, os.WriteFile(path, []byte(strings.ReplaceAll(line, "to be", "be to")+"{}\n"), 0o600))
	Must(0, os.Chtimes(path, saved, saved))
	text := Must(data.OpenText(data.TextOptions{}, path))
	corpus := Must(tokencache.Open(t.Context(), text, tokencache.Options{}))
	defer corpus.Close()
	if corpus.Fingerprint() != first || !strings.Contains(text.Summary(0), "line 2") {
		t.Errorf("the file was read again, or its tally was lost: %s", text.Summary(0))
	}

	Must(0, os.Chtimes(path, saved, saved.Add(time.Second)))
	if open(t, tokencache.Options{}, path).Fingerprint() == first {
		t.Error("the change was missed")
	}
}

func TestAResumedRunFindsTheTokensOfTheFirst(t *testing.T) {
	tokens := ownCache(t)
	path := File(t, "text.txt", prose(1, 50_000))
	for i, o := range []tokencache.Options{{}, {Vocabulary: 300}, {Tokenizer: TinyOf("llama").Tokenizer()}} {
		saved := Must(tokenizers.Marshal(open(t, o, path).Sample().Tokenizer))
		open(t, tokencache.Options{Tokenizer: Must(tokenizers.Unmarshal(saved)), Split: data.Spread}, path)
		if len(tokens()) != i+1 {
			t.Fatalf("with the vocabulary %d, the cache has %v", i, tokens())
		}
	}
}

func TestDamagedTokensAreNeverTrainedOn(t *testing.T) {
	tokens := ownCache(t)
	text := prose(1, 3_000_000)
	path, want := File(t, "text.txt", text), Must(data.NewCorpus(text, data.CharsOf(text)))
	flip := func(at int) {
		content := Must(os.ReadFile(tokens()[0]))
		content[at] ^= 1
		Must(0, os.WriteFile(tokens()[0], content, 0o600))
	}
	open(t, tokencache.Options{}, path)
	flip(0) // The sample has this token.
	same(t, "after damage at the start", open(t, tokencache.Options{}, path), want)

	flip(16_000) // It lies between two of the sample's runs.
	Fails(t, Err(open(t, tokencache.Options{}, path).Draw(0, 0, 3000, 1000)), "damaged", "next run")
	same(t, "after damage that a batch found", open(t, tokencache.Options{}, path), want)
}

func TestAStoppedRunLeavesNoTokens(t *testing.T) {
	tokens := ownCache(t)
	path := File(t, "text.txt", prose(1, 50_000))
	open(t, tokencache.Options{}, path)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	text := Must(data.OpenText(data.TextOptions{}, path))
	Fails(t, Err(tokencache.Open(ctx, text, tokencache.Options{Vocabulary: 300})), "canceled")
	Fails(t, Err(tokencache.Open(t.Context(), text, tokencache.Options{Tokenizer: data.CharsOf("ab")})), "no character")
	if len(tokens()) != 1 {
		t.Errorf("the cache has %v", tokens())
	}
}

func TestConcurrentRunsShareOneCopy(t *testing.T) {
	tokens := ownCache(t)
	text := prose(1, 300_000)
	path, want := File(t, "text.txt", text), Must(data.NewCorpus(text, data.CharsOf(text)))
	var runs sync.WaitGroup
	for range 4 {
		runs.Go(func() { same(t, "one of four", open(t, tokencache.Options{}, path), want) })
	}
	runs.Wait()
	if len(tokens()) != 1 {
		t.Errorf("the cache has %v", tokens())
	}
}

func TestACacheThatCannotBeWrittenOnlyCostsTime(t *testing.T) {
	t.Setenv("YATBOX_CACHE", File(t, "not a folder", "x"))
	text := prose(1, 50_000)
	want := Must(data.NewCorpus(text, data.CharsOf(text)))
	same(t, "with no cache", open(t, tokencache.Options{}, File(t, "text.txt", text)), want)
}
