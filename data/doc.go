// Package data turns text into tokens: it reads files and records, fetches tinyshakespeare,
// loads and learns tokenizers, writes chats in their templates, splits a corpus and draws seeded batches from it.
package data
