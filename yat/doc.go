// Package yat opens, runs and saves transformers whose feed-forward networks (FFNs)
// are key-value memories: its own, with the Yat kernel, and pretrained ones.
//
// A [Model] is an immutable value with its weights in host memory: an edit
// returns a new model that shares what did not change. A [Runtime] owns the
// backend and the compiled programs, and there is a default one. To use the Yat
// layer in a GoMLX model of your own, see [FFN] and [Kernel].
//
// [Open] takes a file, a folder or a Hugging Face name. A [Text] is a prompt, a chat
// or token ids, which [Model.Tokenize] reads, and [Model.Run] records and edits any site.
//
// The maths is in package [nn], which also lists the axes of shapes such as [B, T, D].
// Layers, slots and positions count from 0.
package yat
