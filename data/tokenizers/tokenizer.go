// Package tokenizers loads, learns and saves tokenizers, which give the ids that Hugging Face's library gives.
package tokenizers

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/yatbox/yatbox/data/chat"
)

// A Tokenizer maps text to token ids and back. It is safe for concurrent use.
type Tokenizer interface {
	// Encode returns the ids of text, with no start token.
	Encode(text string) ([]int32, error)
	// Decode joins the tokens' text. An id past Size, which a model with a padded
	// vocabulary can predict, reads as "<|unused 50300|>".
	Decode(ids ...int32) string
	// Size is the number of distinct tokens.
	Size() int
	// Special returns the tokens that start and end a text.
	Special() Special
}

// Special holds a model's own start and end tokens. Either may be empty.
type Special struct {
	Start []int32 `json:"start,omitempty"` // all of these come before a text
	End   []int32 `json:"end,omitempty"`   // any of these ends one
}

// addEnds adds the end tokens that are not there yet.
func (s *Special) addEnds(ids ...int32) {
	for _, id := range ids {
		if !slices.Contains(s.End, id) {
			s.End = append(s.End, id)
		}
	}
}

// Limit returns the tokenizer for a model that has embeddings for only so many tokens. Any later ones are then no
// part of its Size, and a text that has one is an error.
func Limit(t Tokenizer, rows int) Tokenizer {
	bpe, ok := t.(*BPE)
	if !ok || rows <= 0 || rows >= t.Size() {
		return t
	}
	limited := *bpe
	limited.limit = rows
	return &limited
}

// ForTraining returns a published tokenizer without its start and end tokens or its chat template. A model that is
// trained on plain text never sees those, and so must not be given them.
func ForTraining(t Tokenizer) Tokenizer {
	bpe, ok := t.(*BPE)
	if !ok {
		return t
	}
	bare := *bpe
	bare.special = Special{}
	bare.chat = nil
	return &bare
}

func unusedToken(id int32) string { return fmt.Sprintf("<|unused %d|>", id) }

// IsCharacterLevel tells whether every token is one character, rather than a word or a part of one.
func IsCharacterLevel(tokenizer Tokenizer) bool {
	_, ok := tokenizer.(*Chars)
	return ok
}

// Continuation returns the ids of text that follows other text, such as an answer or one token.
// They lack the space that some tokenizers, such as Llama 2's, put before a text.
func Continuation(tokenizer Tokenizer, text string) ([]int32, error) {
	if bpe, ok := tokenizer.(*BPE); ok {
		return bpe.encode(text, false)
	}
	return tokenizer.Encode(text)
}

// Lookup returns the tokens of text, each with its own text. A character that a
// character-level tokenizer lacks is no error here: its id is -1.
func Lookup(tokenizer Tokenizer, text string) (ids []int32, pieces []string, err error) {
	if chars, ok := tokenizer.(*Chars); ok && utf8.ValidString(text) {
		ids, pieces = chars.lookup(text)
		return ids, pieces, nil
	}
	ids, err = tokenizer.Encode(text)
	if err != nil {
		return nil, nil, err
	}
	pieces = make([]string, len(ids))
	for i, id := range ids {
		pieces[i] = tokenizer.Decode(id)
	}
	return ids, pieces, nil
}

// storedTokenizer is the tokenizer entry of a model file's header; see docs/formats.md.
type storedTokenizer struct {
	Characters string   `json:"characters,omitempty"`
	BPE        *bpeSpec `json:"bpe,omitempty"`
	Special
	Limit int            `json:"limit,omitempty"`
	Chat  *chat.Template `json:"chat,omitempty"`

	// Version 1 knew only GPT-2's pipeline, and stored its tables.
	Tokens []string `json:"tokens,omitempty"`
	Merges []merge  `json:"merges,omitempty"`
}

// Marshal returns all that [Unmarshal] needs to rebuild a tokenizer of this package.
func Marshal(tokenizer Tokenizer) (json.RawMessage, error) {
	switch t := tokenizer.(type) {
	case *Chars:
		return json.Marshal(storedTokenizer{Characters: t.Alphabet()})
	case *BPE:
		return json.Marshal(storedTokenizer{BPE: &t.spec, Special: t.special, Limit: t.limit, Chat: t.chat})
	}
	return nil, fmt.Errorf("a tokenizer of type %T can't be saved; use one from package tokenizers", tokenizer)
}

// Unmarshal reads the tokenizer entry of a model file of any version.
func Unmarshal(raw json.RawMessage) (Tokenizer, error) {
	tokenizer, err := unmarshalTokenizer(raw)
	if err != nil {
		return nil, fmt.Errorf("the tokenizer is damaged: %w", err)
	}
	return tokenizer, nil
}

func unmarshalTokenizer(raw json.RawMessage) (Tokenizer, error) {
	var s storedTokenizer
	if err := json.Unmarshal(raw, &s); err != nil {
		return nil, err
	}
	if s.Tokens != nil {
		spec := gpt2Spec(s.Tokens, s.Merges)
		id, ok := spec.Model.Vocab[EndOfText]
		if !ok {
			return nil, fmt.Errorf("the vocabulary lacks the token %q", EndOfText)
		}
		spec.AddedTokens = []addedToken{{ID: id, Content: EndOfText, Special: true}}
		s.BPE = &spec
		s.Special = Special{Start: []int32{id}, End: []int32{id}}
	}
	if s.BPE != nil {
		bpe, err := newBPE(*s.BPE, s.Special)
		if err != nil {
			return nil, err
		}
		bpe.chat = s.Chat
		return Limit(bpe, s.Limit), nil
	}
	if s.Characters == "" {
		return nil, errors.New("it has neither characters nor tokens")
	}
	return NewChars(s.Characters)
}
