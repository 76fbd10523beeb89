package tokenizers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/yatbox/yatbox/data/chat"
	"github.com/yatbox/yatbox/data/textfile"
)

// EndOfText is GPT-2's only special token, which also starts a text.
const EndOfText = "<|endoftext|>"

// BPE is a byte-pair encoding, of bytes or of characters that fall back to bytes. It gives the ids
// that Hugging Face's tokenizers library gives. [Load] reads one and [LearnBPE] learns one.
type BPE struct {
	spec    bpeSpec
	special Special
	chat    *chat.Template // or nil
	tokens  []string       // by id, as the file spells them
	limit   int            // if not zero, how many of them the model has embeddings for

	// The steps of Encode, in their order.
	rawAdded        addedTokens
	normalize       normalizing
	normalizedAdded addedTokens
	words           wordSteps
	merges          *mergeTable
}

func newBPE(spec bpeSpec, special Special) (*BPE, error) {
	b := &BPE{spec: spec, special: special}
	if err := spec.checkSupported(); err != nil {
		return nil, err
	}
	var errs [4]error
	b.normalize, errs[0] = spec.Normalizer.compile()
	b.words, errs[1] = spec.PreTokenizer.compile(spec.Model.ByteFallback)
	b.tokens, errs[2] = spec.tokens()
	b.merges, errs[3] = newMergeTable(spec.Model)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	for _, token := range spec.AddedTokens {
		if token.Normalized {
			token.Content = b.normalize(token.Content, true)
			b.normalizedAdded.add(token)
			if spec.Model.ByteFallback { // The token includes the space that the normalizer puts before a text.
				b.tokens[token.ID] = token.Content
			}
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

// Size is the number of tokens, added ones included, up to any [Limit].
func (b *BPE) Size() int { return cmp.Or(b.limit, len(b.tokens)) }

// Special returns the model's start and end tokens.
func (b *BPE) Special() Special {
	return Special{slices.Clone(b.special.Start), slices.Clone(b.special.End)}
}

// Encode returns the ids of text. An added token in it, such as [EndOfText], becomes
// that one token. As in Hugging Face's library, a byte that the vocabulary lacks is
// dropped unless there is an unknown token; SmolLM2 lacks a few control characters.
func (b *BPE) Encode(text string) ([]int32, error) { return b.encode(text, true) }

// encode returns the ids of text. Some tokenizers put a space before a text, but only if it opens a document, and
// not if it continues one.
func (b *BPE) encode(text string, opens bool) ([]int32, error) {
	if !utf8.ValidString(text) {
		return nil, textfile.ErrNotUTF8
	}
	merger := merger{mergeTable: b.merges, ids: make([]int32, 0, len(text)/4)}
	addWord := merger.addWord
	if b.spec.Model.ByteFallback {
		addWord = merger.addWords
	}
	encode := func(text string) {
		first := len(merger.ids) == 0
		if first && opens && b.words.spaceFirst || !first && b.words.spaceLater {
			text = b.words.spaced(text)
		}
		b.words.last(text, addWord)
	}
	for _, split := range slices.Backward(b.words.splitters) { // Each splitter hands its pieces to the next.
		next := encode
		encode = func(text string) { split(text, next) }
	}
	b.rawAdded.split(text, merger.addToken, func(text string) {
		b.normalizedAdded.split(b.normalize(text, opens || len(merger.ids) > 0), merger.addToken, encode)
	})
	return merger.ids, b.checkLimit(merger.ids)
}

func (b *BPE) checkLimit(ids []int32) error {
	if b.limit == 0 || len(ids) == 0 {
		return nil
	}
	if last := slices.Max(ids); int(last) >= b.limit {
		return fmt.Errorf("the token %q has id %d, and the model has embeddings only up to %d; remove it from the text",
			b.Decode(last), last, b.limit-1)
	}
	return nil
}

// Decode joins the tokens' bytes. A token may hold part of a character, so the
// text of a single token need not be valid UTF-8. A token reads the same wherever it is, so
// the space that Llama 2's tokenizer puts before a text stays.
func (b *BPE) Decode(ids ...int32) string {
	var text []byte
	for _, id := range ids {
		switch {
		case id < 0 || int(id) >= len(b.tokens):
			text = append(text, unusedToken(id)...)
		case b.spec.Model.ByteFallback:
			text = appendPiece(text, b.tokens[id])
		case int(id) >= len(b.spec.Model.Vocab):
			text = append(text, b.tokens[id]...)
		default:
			text = appendUnspelt(text, b.tokens[id])
		}
	}
	return string(text)
}

// A byte-level vocabulary spells each byte as a printable character. byteSpelling gives that character, and
// speltByte is its inverse, with −1 for the characters that spell no byte.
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
