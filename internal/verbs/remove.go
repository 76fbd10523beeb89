package verbs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/whitebox/direction"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

// A Removal is a direction to project out of the stream. Just one of its three forms is given.
type Removal struct {
	Name      string               `json:"name,omitempty" doc:"A direction that the model has."`
	Direction *direction.Direction `json:"direction,omitempty" doc:"Or one that the verb direction returned."`
	Vector    []float32            `json:"vector,omitempty" doc:"Or a number for each dimension of the stream."`
	// File lets the name be that of a file or a list in JSON, which no request over HTTP may do.
	File bool `json:"-"`
}

// ParseRemoval reads the flag D.
func ParseRemoval(text string) (Removal, error) {
	if text == "" {
		return Removal{}, errors.New("give a direction's file, or a JSON list of numbers")
	}
	return Removal{Name: text, File: true}, nil
}

// in finds the removal's vector in the request, in the model or in a file.
func (r Removal) in(ctx context.Context, model *yat.Model) (vector []float32, err error) {
	switch named := r.Name != "" || r.Direction != nil; {
	case named == (r.Vector != nil) || r.Name != "" && r.Direction != nil:
		return nil, errors.New("a removal needs just one of a direction, its name and a vector")
	case !named:
		return r.Vector, nil
	case r.File && strings.HasPrefix(strings.TrimSpace(r.Name), "["):
		err = json.Unmarshal([]byte(r.Name), &vector)
	case r.File && filepath.Ext(r.Name) == ".json":
		err = textfile.ReadJSON(r.Name, &vector)
	default:
		return r.steeringVector(ctx, model)
	}
	if err != nil {
		return nil, fmt.Errorf("the direction to remove must be a JSON list of numbers: %w", err)
	}
	return vector, nil
}

func (r Removal) steeringVector(ctx context.Context, model *yat.Model) ([]float32, error) {
	set, err := Steering{Name: r.Name, Direction: r.Direction, File: r.File}.in(ctx, model)
	if err != nil {
		return nil, err
	}
	if len(set) > 1 {
		return nil, fmt.Errorf("%s has a direction for each of %d layers; "+
			"give the one to remove as a JSON list of numbers", r.Name, len(set))
	}
	return set[0].Value, nil
}

// Remove returns the model with some directions projected out of all that writes to its stream.
func Remove(ctx context.Context, model *yat.Model, removals []Removal) (_ *yat.Model, err error) {
	if len(removals) == 0 {
		return model, nil
	}
	vectors := make([][]float32, len(removals))
	for i, r := range removals {
		if vectors[i], err = r.in(ctx, model); err != nil {
			return nil, err
		}
	}
	return teach.WithoutDirections(ctx, model, vectors...)
}
