package teach

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Method is a way of writing facts into a model.
type Method string

const (
	// ROME makes one rank-one change to one layer for each fact, one fact after another.
	ROME Method = "rome"
	// MEMIT writes all the facts at once, spread over several layers.
	MEMIT Method = "memit"
	// Slots changes no weight. It gives each subject a slot, and makes each fact a
	// memory that can be listed and forgotten; see [Teach].
	Slots Method = "slots"
)

// Options adjust an edit. The zero value is ROME, with settings that suit GPT-2 small.
type Options struct {
	Method Method `json:"method,omitempty" default:"rome" doc:"slots adds a slot for each subject and changes no weight; rome edits one subject after another; memit edits all at once."`
	// Layers are edited in rising order; only MEMIT takes several. Of 12, the defaults are 2 for ROME,
	// 1 to 3 for MEMIT and 4 for slots, or 5 in a chat model, in proportion for other depths. [SweepLayers] finds better ones.
	Layers    []int `json:"layers,omitempty" placeholder:"L" doc:"The layers to edit, or to try."`
	Attention bool  `json:"attention,omitempty" doc:"Edit attention's output matrix and not the FFN's values, as a control."`
	// Text is where the keys' covariance is measured. Empty means text that the model samples itself.
	Text string `json:"covariance,omitempty" kong:"-"`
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
	middle := model.Config().Layers / 6
	defaults := map[Method][]int{
		ROME: {middle}, MEMIT: {max(middle-1, 0), middle, min(middle+1, model.LastLayer())}, Slots: {FactLayer(model)},
	}
	if len(o.Layers) == 0 {
		o.Layers = defaults[o.Method]
	}
	o.Layers = slices.Compact(slices.Sorted(slices.Values(o.Layers)))
	switch {
	case defaults[o.Method] == nil:
		return o, fmt.Errorf("unknown method %q; use slots, rome or memit", o.Method)
	case o.Method != MEMIT && len(o.Layers) > 1:
		return o, fmt.Errorf("the method %s edits one layer, not %v; give one, or use memit", o.Method, o.Layers)
	case o.Method == Slots && (o.Attention || o.Text != ""):
		return o, errors.New("slots edit no matrix and need no covariance; leave those options out, or use rome or memit")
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
		return matrix{fmt.Sprintf("layers.%d.mix.weight", layer), yat.Heads.At(layer), nn.RawAttention.At(layer), model.Config().Heads * model.Config().HeadWidth()}
	}
	return matrix{fmt.Sprintf("layers.%d.memories.0.values", layer), yat.Slots.At(layer), nn.RawFFN.At(layer), model.Config().Slots}
}
