package cache

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/yatbox/yatbox/yat/nn"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAnyDamageToAnEntryHasItComputedAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "entry")
	want := []float32{1, 2, 3, 4}
	computed := 0
	get := func() []float32 {
		return must(Tensor(path, func() (*nn.Tensor, error) {
			computed++
			return nn.NewTensor(slices.Clone(want), 2, 2), nil
		})).Values()
	}
	get()
	if got := get(); computed != 1 || !slices.Equal(got, want) {
		t.Fatalf("an intact entry was computed %d times, and gives %v", computed, got)
	}
	whole := must(os.ReadFile(path))
	for at := range whole {
		flipped := slices.Clone(whole)
		flipped[at] ^= 1
		zeroed := append(slices.Clone(whole[:at]), make([]byte, len(whole)-at)...)
		for _, damaged := range [][]byte{flipped, zeroed, whole[:at]} {
			must(0, os.WriteFile(path, damaged, 0o600))
			if Load(path) != nil && !bytes.Equal(damaged, whole) {
				t.Fatalf("an entry that is damaged at byte %d is used", at)
			}
		}
	}
	if got := get(); computed != 2 || !slices.Equal(got, want) || Load(path) == nil {
		t.Errorf("a damaged entry gives %v, and is not mended", got)
	}
}

func TestALogKeepsTheRecordsBeforeTheFirstDamage(t *testing.T) {
	const records, size = 5, 7
	path := filepath.Join(t.TempDir(), "log")
	open := func() (*Log, int) {
		log, count, err := OpenLog(path, size)
		must(0, err)
		t.Cleanup(func() { log.Close() })
		return log, count
	}
	content := []byte("Every record has seven bytes in it.")
	log, _ := open()
	for i := range records {
		must(0, log.Put(i, content[i*size:][:size]))
	}
	rng := rand.New(rand.NewPCG(0, 0))
	for range 100 {
		from := rng.IntN(len(content))
		got := make([]byte, rng.IntN(len(content)-from+1))
		must(log.ReadAt(got, int64(from)))
		if !bytes.HasPrefix(content[from:], got) {
			t.Fatalf("from byte %d it reads %q", from, got)
		}
	}
	if _, count := open(); count != records {
		t.Errorf("%d records are intact, want %d", count, records)
	}
	whole := must(os.ReadFile(path))
	for at := range whole {
		flipped := slices.Clone(whole)
		flipped[at] ^= 1
		must(0, os.WriteFile(path, flipped, 0o600))
		if _, count := open(); count != at/(size+checksumSize) {
			t.Errorf("with byte %d damaged, %d records count as intact", at, count)
		}
	}
}
