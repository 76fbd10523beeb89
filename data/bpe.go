package data

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// EndOfText is GPT-2's only special token, which also starts a text.
const EndOfText = "<|endoftext|>"

// BPE is a byte-level byte-pair encoding, which gives the ids that Hugging Face's
// tokenizers library gives. [LoadTokenizer] reads one and [LearnBPE] learns one.
type BPE struct {
	spec    bpeSpec
	special Special
	tokens  []string // by id; the vocabulary's are spelt in byte-level characters, and added ones are plain

	// The steps of Encode, in their order.
	rawAdded        addedTokens
	normalize       func(string) string
	normalizedAdded addedTokens
	splitters       []splitter
	merges          *mergeTable
}

func newBPE(spec bpeSpec, special Special) (*BPE, error) {
	b := &BPE{spec: spec, special: special}
	err := spec.checkSupported()
	if err != nil {
		return nil, err
	}
	if b.normalize, err = spec.Normalizer.compile(); err != nil {
		return nil, err
	}
	if b.splitters, err = spec.PreTokenizer.compile(); err != nil {
		return nil, err
	}
	if b.tokens, err = spec.tokens(); err != nil {
		return nil, err
	}
	if b.merges, err = newMergeTable(spec.Model); err != nil {
		return nil, err
	}
	for _, token := range spec.AddedTokens {
		if token.Normalized {
			token.Content = b.normalize(token.Content)
			b.normalizedAdded.add(token)
		} else {
			b.rawAdded.add(token)
		}
	}
	for _, id := range slices.Concat(special.Start, special.End) {
		if id < 0 || int(id) >= b.Size() {
			return nil, fmt.Errorf("the start or end token %d is outside 0 to %d", id, b.Size()-1)
		}
	}
	return b, nil
}

// Size is the number of tokens, added ones included.
func (b *BPE) Size() int { return len(b.tokens) }

// Special returns the model's start and end tokens.
func (b *BPE) Special() Special {
	return Special{slices.Clone(b.special.Start), slices.Clone(b.special.End)}
}

// Encode returns the ids of text. An added token in it, such as [EndOfText], becomes
// that one token. As in Hugging Face's library, a byte that the vocabulary lacks is
// dropped unless there is an unknown token; SmolLM2 lacks a few control characters.
func (b *BPE) Encode(text string) ([]int32, error) {
	if !utf8.ValidString(text) {
		return nil, errNotUTF8
	}
	merger := merger{mergeTable: b.merges, ids: make([]int32, 0, len(text)/4)}
	encode := merger.addWord
	for _, split := range slices.Backward(b.splitters) {
		next := encode
		encode = func(text string) { split(text, next) }
	}
	b.rawAdded.split(text, merger.addToken, func(text string) {
		b.normalizedAdded.split(b.normalize(text), merger.addToken, encode)
	})
	return merger.ids, nil
}

// Decode joins the tokens' bytes. A token may hold part of a character, so the
// text of a single token need not be valid UTF-8.
func (b *BPE) Decode(ids ...int32) string {
	var text []byte
	for _, id := range ids {
		switch {
		case id < 0 || int(id) >= len(b.tokens):
			text = append(text, unusedToken(id)...)
		case int(id) >= len(b.spec.Model.Vocab):
			text = append(text, b.tokens[id]...)
		default:
			text = appendUnspelt(text, b.tokens[id])
		}
	}
	return string(text)
}

// A vocabulary spells each byte as a printable character. speltByte is -1 for other characters.
var byteSpelling, speltByte = func() (spelling [256]rune, inverse [512]int16) {
	for r := range inverse {
		inverse[r] = -1
	}
	spare := rune(256)
	for b := range rune(256) {
		spelling[b] = b
		if b <= ' ' || 0x7f <= b && b <= 0xa0 || b == 0xad {
			spelling[b] = spare
			spare++
		}
		inverse[spelling[b]] = int16(b)
	}
	return spelling, inverse
}()

func spell(text string) string {
	var spelt strings.Builder
	for i := range len(text) {
		spelt.WriteRune(byteSpelling[text[i]])
	}
	return spelt.String()
}

// appendUnspelt appends the bytes that token spells, or the token itself if it is
// not in byte-level characters, as special tokens need not be.
func appendUnspelt(text []byte, token string) []byte {
	start := len(text)
	for _, r := range token {
		if int(r) >= len(speltByte) || speltByte[r] < 0 {
			return append(text[:start], token...)
		}
		text = append(text, byte(speltByte[r]))
	}
	return text
}
