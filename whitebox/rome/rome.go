// Package rome changes the facts that a model holds, with ROME and MEMIT (Meng et al., 2022 and 2023) or with
// a slot for each subject, and scores the edits. It is that part of package [teach], which documents it in full.
package rome

import "github.com/yatbox/yatbox/whitebox/teach"

type (
	// A Fact is a statement to change, with prompts that test the change.
	Fact = teach.Fact
	// A Method is a way of writing facts into a model.
	Method = teach.Method
	// Options choose the method and the layers.
	Options = teach.Options
	// Edited is an edited model, and its patch.
	Edited = teach.Edited
	// Scores say how well a model holds some facts.
	Scores = teach.Scores
)

// The methods.
const (
	ROME  = teach.ROME
	MEMIT = teach.MEMIT
	Slots = teach.Slots
)

// The verbs.
var (
	LoadFacts   = teach.LoadFacts
	Edit        = teach.Edit
	Evaluate    = teach.Evaluate
	SweepLayers = teach.SweepLayers
	Ordinary    = teach.Ordinary
)
