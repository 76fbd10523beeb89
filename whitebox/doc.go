// Package whitebox reads, attributes, edits and probes any FFN as a key-value
// memory. Each verb is a function of a [yat.Model], and works alike on Yat,
// ReLU, GELU and SwiGLU slots, a pretrained model's neurons, remembered slots and the latents
// of a sparse autoencoder.
//
// No verb changes its model. Results are plain structs that print for people
// and marshal to JSON. Layers, slots and positions count from 0.
//
// The packages below it go further: teach writes memories and facts, circuit traces
// answers, index makes cards, sae trains autoencoders, and plot draws results.
package whitebox
