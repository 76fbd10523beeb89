// Package circuit asks why a model said what it did, and checks each answer by
// running the model.
//
// A [Task] is pairs of prompts that differ in the one thing that matters.
// [Intervene] and [Ablate] measure what heads, FFNs and slots do for it, and
// [Find] returns the few nodes that carry it. A node is a slot at a position.
// [Graph] explains one prompt, from its tokens through slots to the answer.
//
// docs/circuits.md has the method and its limits.
package circuit
