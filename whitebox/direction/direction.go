// Package direction finds what sets two kinds of text apart in a model's residual stream. A probe reads that
// difference, and a steering vector writes it. With the probe as a key and the vector as a value, they form a slot.
package direction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Probe scores the stream x after a layer, at a text's last token, as x·Key − Threshold.
// The score is near 1 for a positive text, and near −1 for a negative one.
type Probe struct {
	Layer     int       `json:"layer"`
	Key       []float32 `json:"key"`
	Threshold float32   `json:"threshold"`
	// PromptEnd is the tokens that open a reply, if the examples were chats that end there.
	PromptEnd []int32 `json:"prompt_end,omitempty"`
}

func (p Probe) check(model *yat.Model) error {
	if width := model.Config().Width; len(p.Key) != width {
		return fmt.Errorf("the direction has width %d, and the model %d; find it again on this model",
			len(p.Key), width)
	}
	return model.CheckLayer(p.Layer)
}

// A Direction is a steering vector, with a probe.
type Direction struct {
	Name string `json:"name"`
	// Value is added to the stream after Layer, at every position.
	// It is the mean stream of the positive examples there, less that of the negative ones.
	Layer int       `json:"layer"`
	Value []float32 `json:"value"`
	Probe Probe     `json:"probe"`
	// Gate, if set, names the direction that Probe is from. Only prompts that Probe scores over 0 are then steered.
	Gate string `json:"gate,omitempty"`
}

// GatedBy returns the direction, gated by the probe of another direction or by its own. The probe is read once,
// at the end of the prompt and with no steering, and its decision holds for the whole text.
func (d Direction) GatedBy(gate *Direction) *Direction {
	d.Probe = gate.Probe
	d.Gate = cmp.Or(gate.Gate, gate.Name)
	return &d
}

// Steer returns the model with the direction added as a slot that fires at the given strength.
// It replaces any direction of the same name.
func (d *Direction) Steer(ctx context.Context, model *yat.Model, strength float64) (*yat.Model, error) {
	value := Probe{Layer: d.Layer, Key: d.Value} // The value's layer and width are checked like a probe's.
	if err := cmp.Or(checkStrength(strength), d.Probe.check(model), value.check(model)); err != nil {
		return nil, err
	}
	if d.Name == "" {
		return nil, errors.New("the direction has no name; give it one")
	}
	one := func(x float32) *yat.Tensor { return yat.Filled(x, 1) }
	return teach.WithDirection(ctx, model, yat.Placed{Layer: d.Layer, Memory: yat.Memory{
		Kind:           nn.Triggered,
		Splice:         nn.BesideFFN,
		Values:         yat.Matrix(d.Value),
		Probe:          yat.Matrix(d.Probe.Key).Transposed(),
		ProbeThreshold: one(d.Probe.Threshold),
		Strength:       one(float32(strength)),
		Steering: &nn.Steering{
			Name:       d.Name,
			Gate:       d.Gate,
			ProbeLayer: d.Probe.Layer,
			PromptEnd:  d.Probe.PromptEnd,
		},
	}})
}

func checkStrength(strength float64) error {
	const most = 1e6
	if !(math.Abs(strength) <= most) {
		return fmt.Errorf("the strength is %g; it must be a number from %g to %g", strength, -most, most)
	}
	return nil
}

// Save writes the patch that steers a model at strength 1.
func (d *Direction) Save(ctx context.Context, model *yat.Model, path string) error {
	steered, err := d.Steer(ctx, model, 1)
	if err != nil {
		return err
	}
	return yat.NewPatch(model, nil, steered.Written()).Save(path)
}

// Load reads a patch's only direction, or else the one that the file is named after.
// Unlike the whole patch, the direction applies to any model of the same shape, such as an edited one.
func Load(path string, model *yat.Model) (*Direction, error) {
	patch, err := yat.LoadPatch(path)
	if err != nil {
		return nil, err
	}
	return directionOf(patch, path, model)
}

func directionOf(patch yat.Patch, path string, model *yat.Model) (_ *Direction, err error) {
	shape := func(c yat.Config) [4]int { return [4]int{c.Layers, c.Width, c.Heads, c.Slots} }
	if patch.Settings != nil && shape(patch.Settings.Config) != shape(model.Config()) {
		return nil, fmt.Errorf("%s was made for a model of another shape; "+
			"name that one with --model, or find the direction again", path)
	}
	model, err = model.WithWritten(*cmp.Or(patch.Written, &yat.Written{}))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	name := NameOf(path)
	if all := All(model); len(all) == 1 {
		name = all[0].Name
	} else if len(all) == 0 {
		return nil, fmt.Errorf("%s holds no direction; apply it with --patch, or make one with yatbox direction", path)
	}
	d, err := In(model, name)
	if err != nil {
		return nil, fmt.Errorf("%s has several directions; "+
			"apply it with --patch, and give one of them by its name", path)
	}
	return d, nil
}

// NameOf is a file's name, without its folder and its ending.
func NameOf(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }

// All lists a model's directions.
func All(model *yat.Model) (all []*Direction) {
	for _, m := range model.Written().Memories {
		if s := m.Steering; s != nil {
			probe := Probe{s.ProbeLayer, m.Probe.Column(0), m.ProbeThreshold.Values()[0], s.PromptEnd}
			all = append(all, &Direction{s.Name, m.Layer, slices.Clone(m.Values.Row(0)), probe, s.Gate})
		}
	}
	return all
}

// In returns one of a model's directions.
func In(model *yat.Model, name string) (*Direction, error) {
	var names []string
	for _, d := range All(model) {
		names = append(names, d.Name)
		if d.Name == name {
			return d, nil
		}
	}
	known := cmp.Or(strings.Join(names, ", "), "none")
	return nil, fmt.Errorf("the model has no direction named %q; it has %s", name, known)
}
