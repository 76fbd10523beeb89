package yat

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/yatbox/yatbox/internal/cache"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/yat/nn"
)

// Fingerprint tells the model from any that could give other results. It covers the weights, the
// config, the tokenizer and the start token. It is for caches and comparisons, and may change with a release.
func (m *Model) Fingerprint() string {
	settings, _ := json.Marshal([]any{m.config, m.start, m.memories(), m.tokenizerDigest()}) // None of them can fail.
	return fmt.Sprintf("%x", sha256.Sum256(append(settings, m.weightsFingerprint()...)))
}

func (m *Model) weightsFingerprint() string {
	parameters := m.Parameters()
	lines := make([]string, len(parameters))
	var hashing sync.WaitGroup
	for i, p := range parameters {
		hashing.Go(func() { lines[i] = fmt.Sprintln(p.Name, p.Shape(), p.Fingerprint()) })
	}
	hashing.Wait()
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(lines, ""))))
}

func (m *Model) memories() (all [][]Memory) {
	for _, block := range m.weights.Blocks {
		all = append(all, block.Memories)
	}
	return all
}

// weightsDigest is what a patch stores of its base's weights, so it must never change. It is of every weight in
// float32, which for a large model takes seconds, so the cache folder has it under the weights' fingerprint.
func (m *Model) weightsDigest() string {
	const large = 32 << 20
	if m.Size() < large {
		return m.digestWeights()
	}
	path := cache.Path("digests", m.weightsFingerprint())
	var digest string
	err := cache.Read(path, func(content *io.SectionReader) error {
		_, err := fmt.Fscan(content, &digest)
		return err
	})
	if err == nil {
		return digest
	}
	digest = m.digestWeights()
	if nn.Intact(ownTensors(m.weights)...) == nil {
		_ = cache.Write(path, func(w io.Writer) error { // Failing costs only time.
			_, err := io.WriteString(w, digest)
			return err
		})
	}
	return digest
}

func (m *Model) digestWeights() string {
	digest := sha256.New()
	for _, parameter := range m.Parameters() {
		fmt.Fprint(digest, parameter.Name, parameter.Shape())
		for piece := range parameter.Pieces() {
			digest.Write(memory.Recast[byte](piece))
		}
	}
	return hex.EncodeToString(digest.Sum(nil))
}

// tokenizerDigest is the same of its tokenizer: every token, and how it cuts an awkward text.
func (m *Model) tokenizerDigest() string {
	const awkward = "The  1234 caf\u00e9s, cafe\u0301s; they'll\n\tSTOP \uff21\u6771\u4eac."
	digest := sha256.New()
	for id := range int32(m.tokenizer.Size()) {
		digest.Write(append([]byte(m.tokenizer.Decode(id)), 0))
	}
	ids, _ := m.tokenizer.Encode(awkward) // A model of characters may have none.
	fmt.Fprint(digest, ids, m.tokenizer.Special().Start)
	return hex.EncodeToString(digest.Sum(nil))
}
