// Package data reads what a model is trained, tested and taught on: corpora, facts and labelled examples.
//
// The packages below it each do one part of that job: [textfile] decodes files, [records] reads JSON and tables,
// [chat] writes conversations in a template, and [tokenizers] turns text into ids. The few names of theirs that most
// programs need are repeated here.
package data

import (
	"github.com/yatbox/yatbox/data/chat"
	"github.com/yatbox/yatbox/data/tokenizers"
)

type (
	// A Tokenizer maps text to token ids and back.
	Tokenizer = tokenizers.Tokenizer
	// Special holds a model's own start and end tokens.
	Special = tokenizers.Special
	// A Message is one turn of a chat.
	Message = chat.Message
)

// CharsOf returns the sorted vocabulary of the characters in text.
func CharsOf(text string) *tokenizers.Chars { return tokenizers.CharsOf(text) }

// LoadTokenizer reads the tokenizer in a folder that transformers saved; see [tokenizers.Load].
func LoadTokenizer(dir string) (Tokenizer, error) { return tokenizers.Load(dir) }
