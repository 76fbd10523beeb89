package whitebox

import (
	"context"
	"errors"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/internal/linear"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A KeyMap is a layer's keys and some of its inputs, on the plane in which the inputs vary most.
type KeyMap struct {
	Layer  int          `json:"layer"`
	Inputs [][2]float64 `json:"inputs"`
	Keys   [][2]float64 `json:"keys"`
	// Variance is the share of the inputs' variance that the plane holds.
	Variance float64 `json:"variance"`
}

// MapKeys projects the keys of a layer's own FFN, and its inputs on a short text, on the
// inputs' first two principal components. The keys have no say in the plane.
func MapKeys(ctx context.Context, model *yat.Model, layer int, text string) (*KeyMap, error) {
	var inputs []float32
	err := eachVector(ctx, model, yat.FFNInput.At(layer), text, func(x []float32) { inputs = append(inputs, x...) })
	if err != nil {
		return nil, err
	}
	width := model.Config().Width
	x := mat.NewDense(len(inputs)/width, width, vec.Convert[float64](inputs))
	var components stat.PC
	if len(inputs) < 3*width || !components.PrincipalComponents(x, nil) {
		return nil, errors.New("the text is too short to span a plane; give a few hundred tokens")
	}
	var axes mat.Dense
	components.VectorsTo(&axes)
	project := func(points mat.Matrix) (onPlane [][2]float64) {
		var projected mat.Dense
		projected.Mul(points, axes.Slice(0, width, 0, 2))
		for i := range projected.RawMatrix().Rows {
			onPlane = append(onPlane, [2]float64(projected.RawRowView(i)))
		}
		return onPlane
	}
	keys, variances := model.Weights().Blocks[layer].Memories[0].Keys, components.VarsTo(nil)
	return &KeyMap{
		Layer: layer, Inputs: project(x), Keys: project(linear.Dense(keys).T()),
		Variance: (variances[0] + variances[1]) / vec.Sum(vec.Convert[float32](variances)),
	}, nil
}
