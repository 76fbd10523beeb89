// Package data turns text into tokens: it reads files, fetches tinyshakespeare,
// builds vocabularies, splits a corpus and draws seeded batches from it.
package data

// A Tokenizer maps text to token ids and back. It is safe for concurrent use.
type Tokenizer interface {
	// Encode returns the ids of text, with no start token.
	Encode(text string) ([]int32, error)
	// Decode joins the tokens' text. Every id must be below Size.
	Decode(ids ...int32) string
	// Size is the number of distinct tokens.
	Size() int
}
