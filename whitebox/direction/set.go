package direction

import (
	"context"
	"fmt"

	"github.com/yatbox/yatbox/internal/hf"
	"github.com/yatbox/yatbox/yat"
)

// A Set is directions that steer together, at one strength. A control vector of llama.cpp's is a set, with a
// direction for each of its layers. Those are named NAME@LAYER, and NAME stands for them all.
type Set []*Direction

// Steer is [Direction.Steer] for each direction of the set.
func (s Set) Steer(ctx context.Context, model *yat.Model, strength float64) (_ *yat.Model, err error) {
	for _, d := range s {
		model, err = d.Steer(ctx, model, strength)
		if err != nil {
			return nil, err
		}
	}
	return model, nil
}

// SetIn returns the model's direction of a name, or all the layers of its control vector of that name.
func SetIn(model *yat.Model, name string) (set Set, err error) {
	d, err := In(model, name)
	if err == nil {
		return Set{d}, nil
	}
	for _, d := range All(model) {
		if d.Name == layerName(name, d.Layer) {
			set = append(set, d)
		}
	}
	if set == nil {
		return nil, err
	}
	return set, nil
}

func layerName(name string, layer int) string { return fmt.Sprint(name, "@", layer) }

// Open reads a direction's patch, as [Load] does, or a control vector in GGUF. Either applies to any model of the
// right shape, though it may mean nothing there. So if the patch was made for another model, the note names both.
func Open(path string, model *yat.Model) (set Set, note string, err error) {
	if hf.IsGGUF(path) {
		set, err = loadControlVector(path, model)
		return set, "", err
	}
	patch, err := yat.LoadPatch(path)
	if err != nil {
		return nil, "", err
	}
	d, err := directionOf(patch, path, model)
	if err != nil {
		return nil, "", err
	}
	if other, differs := patch.OtherModel(model); differs {
		note = fmt.Sprintf("%s was made for %s, and this model is %s; "+
			"unless one is an edit or a fine-tune of the other, find the direction again", path, other, model.Label())
	}
	return Set{d}, note, nil
}
