// Package data turns text into tokens: it reads files and records, fetches tinyshakespeare,
// loads and learns tokenizers, splits a corpus and draws seeded batches from it.
package data
