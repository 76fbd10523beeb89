package rome

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/yat"
)

// A Method is a way of writing facts into weights.
type Method string

const (
	// ROME makes one rank-one change to one layer for each fact, one fact after another.
	ROME Method = "rome"
	// MEMIT writes all the facts at once, spread over several layers.
	MEMIT Method = "memit"
)

// Options adjust an edit. The zero value is ROME, with settings that suit GPT-2 small.
type Options struct {
	Method Method
	// Layers are edited in rising order; ROME takes one. The defaults are layer 2
	// of 12 for ROME and 1 to 3 for MEMIT, in proportion for other depths.
	// [SweepLayers] finds better ones.
	Layers []int
	// Attention edits attention's output matrix and not the FFN's values, as a control.
	Attention bool
	// Text is where the keys' covariance is measured. Empty means text that the
	// model samples itself.
	Text string
	// Progress, if set, is told how many of the facts have been worked on.
	Progress func(done, total int)
}

// The settings of the search for a value, and of the update.
const (
	searchSteps      = 20
	searchRate       = 0.5
	searchDecay      = 0.5
	essenceWeight    = 0.0625 // keeps what the model says after "{} is a"
	enoughLoss       = 0.05
	romeClamp        = 3    // times the norm of the FFN's output
	memitClamp       = 0.75 // times the norm of the stream
	covarianceWeight = 500
)

// prefixes come before each prompt in turn, so that an edit holds in other contexts.
var prefixes = []string{"", "The following is well known. ", "I read this yesterday. "}

func (o Options) resolved(model *yat.Model) (Options, error) {
	o.Method = cmp.Or(o.Method, ROME)
	if o.Method != ROME && o.Method != MEMIT {
		return o, fmt.Errorf("unknown method %q; use rome or memit", o.Method)
	}
	if len(o.Layers) == 0 {
		middle := model.Config().Layers / 6
		o.Layers = []int{middle}
		if o.Method == MEMIT {
			o.Layers = []int{max(middle-1, 0), middle, min(middle+1, model.LastLayer())}
		}
	}
	o.Layers = slices.Compact(slices.Sorted(slices.Values(o.Layers)))
	if o.Method == ROME && len(o.Layers) > 1 {
		return o, fmt.Errorf("ROME edits one layer, not %v; give one, or use memit", o.Layers)
	}
	return o, cmp.Or(model.CheckLayer(o.Layers[0]), model.CheckLayer(o.Layers[len(o.Layers)-1]))
}

// A matrix is the one that an edit changes in a layer: it maps keys to outputs.
type matrix struct {
	name         string
	keys, output yat.Site
	keyWidth     int // a layer's own slots come first among its keys
}

func (o Options) matrixIn(model *yat.Model, layer int) matrix {
	if o.Attention {
		return matrix{fmt.Sprintf("layers.%d.mix.weight", layer), yat.Heads.At(layer), yat.AttentionOutput.At(layer), model.Config().Width}
	}
	return matrix{fmt.Sprintf("layers.%d.memories.0.values", layer), yat.Slots.At(layer), yat.FFNOutput.At(layer), model.Config().Slots}
}
