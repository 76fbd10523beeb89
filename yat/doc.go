// Package yat defines a transformer whose feed-forward networks (FFNs) are
// key-value memories, and runs it through GoMLX.
//
// A [Model] is an immutable value with its weights in host memory: an edit
// returns a new model that shares what did not change. A [Runtime] owns the
// backend and the compiled programs, and there is a default one. To use the Yat
// layer in a GoMLX model of your own, see [FFN] and [Kernel].
//
// Comments give shapes with these axes:
//
//	B  rows of a batch
//	T  positions in a row
//	D  the width of the residual stream
//	H  attention heads, each of width D/H
//	U  slots of a memory
//	V  tokens in the vocabulary
//
// Layers, slots and positions count from 0.
package yat
