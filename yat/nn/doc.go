// Package nn is the maths of a transformer: its weights, its sites, and the one
// forward pass that every architecture, analysis and training run shares. It
// does no I/O and runs nothing. Start with [Wire], in block.go, and then forward.go.
//
// Comments give shapes with these axes:
//
//	B  rows of a batch
//	T  positions that are computed
//	S  positions that they can attend to
//	D  the width of the residual stream
//	H  attention heads
//	G  heads of keys and values, each shared by H/G heads
//	E  the width of a head
//	U  slots of a memory
//	V  tokens in the vocabulary
//
// Layers, heads, slots and positions count from 0. Functions that build a graph
// panic on shapes that don't fit, as GoMLX's do.
package nn
