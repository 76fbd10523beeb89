package yat

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/yatbox/yatbox/internal/memory"
)

// Fingerprint tells the model from any that could give other results. It covers the weights, the
// config, the tokenizer and the start token. It is for caches and comparisons, and may change with a release.
func (m *Model) Fingerprint() string {
	parameters := m.Parameters()
	sums := make([]uint64, len(parameters))
	var hashing sync.WaitGroup
	for i, parameter := range parameters {
		hashing.Go(func() { sums[i] = parameter.Tensor.Fingerprint() })
	}
	settings, _ := json.Marshal([]any{m.config, m.start, m.memories(), m.tokenizerDigest()}) // None of them can fail.
	hashing.Wait()
	return fmt.Sprintf("%x", sha256.Sum256(append(settings, memory.Recast[byte](sums)...)))
}

func (m *Model) memories() (all [][]Memory) {
	for _, block := range m.weights.Blocks {
		all = append(all, block.Memories)
	}
	return all
}

// weightsDigest is what a patch stores of its base's weights, so it must never change.
func (m *Model) weightsDigest() string {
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
