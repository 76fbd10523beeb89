package device_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes/bfloat16"
	"github.com/gomlx/compute/dtypes/float16"
	"github.com/gomlx/gomlx/core/autodiff"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/stored"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/backend"
)

var q8 = stored.InBlocks(compute.GGMLQ8_0)

// randomPart returns rows of a type, and the numbers that they stand for.
func randomPart(rng *rand.Rand, kind stored.Type, rows, width int) (stored.Part, []float32) {
	values, bytes := vec.Normal(rng, rows*width, 1), []byte(nil)
	for i, v := range values {
		switch kind {
		case stored.F32:
			bytes = append(bytes, memory.Recast[byte](values[i:i+1])...)
		case stored.BF16:
			half := bfloat16.FromFloat32(v)
			values[i], bytes = half.Float32(), append(bytes, byte(half), byte(half>>8))
		case stored.F16:
			half := float16.FromFloat32(v)
			values[i], bytes = half.Float32(), append(bytes, byte(half), byte(half>>8))
		case q8:
			if scale := float16.FromFloat32(1.0 / 16); i%32 == 0 {
				bytes = append(bytes, byte(scale), byte(scale>>8))
			}
			values[i], bytes = float32(int8(16*v))/16, append(bytes, byte(int8(16*v)))
		}
	}
	return stored.Part{Type: kind, Rows: rows, Bytes: bytes}, values
}

// worstError is the largest error of got as rows times the matrix's rows, relative to a typical result.
func worstError(got, x, matrix []float32, width int) (worst float64) {
	outputs := len(matrix) / width
	for i := range got {
		row := x[i/outputs*width:][:width]
		worst = max(worst, math.Abs(float64(got[i])-vec.Dot(row, matrix[i%outputs*width:][:width]))/vec.Norm(row))
	}
	return worst
}

func TestAStoredMatrixMultipliesAsItsNumbersDo(t *testing.T) {
	const width, outputs = 320, 448
	rng, d := rand.New(rand.NewPCG(1, 2)), Must(device.Open("", backend.Options{}))
	defer d.Finalize()
	for _, kind := range []stored.Type{stored.F32, stored.BF16, stored.F16, q8} {
		upper, values := randomPart(rng, kind, 256, width)
		lower, more := randomPart(rng, kind, outputs-256, width)
		m := &stored.Matrix{Parts: []stored.Part{upper, lower}, Width: width, Transposed: true}
		values = append(values, more...)
		forms := map[string]device.Array{"held": d.Hold(m, nil), "rough": d.Hold(m, nil).With(device.Rough)}
		if d.Packs() {
			forms["packed"] = d.Pack(m, false).With(device.Fine)
		}
		for form, w := range forms {
			for _, rows := range []int{1, 5, 130} {
				tolerance := 5e-6
				size := map[int]float64{1: 1e6, 5: 1e-6, 130: 1}[rows] // The first two are out of float16's range.
				if form == "packed" {
					tolerance = 2e-5
				}
				if (form == "rough" && kind == stored.BF16) ||
					(form == "packed" && kind != stored.F32 && !d.Halves.Native) {
					tolerance = 0.01
				}
				if form == "packed" && kind == q8 {
					tolerance, size = 0.04, 1
				}
				name, x := fmt.Sprint(kind, " ", form, " ", rows), vec.Normal(rng, rows*width, size)
				product := Must(d.RunKeyed("product", func(in *ops.Inputs) []*graph.Node {
					return []*graph.Node{in.Operand().Affine(in.Next(), nil)}
				}, w, device.Upload(d, x, rows, width)))
				Near(t, name, worstError(Must(product[0].Floats()), x, values, width), 0, tolerance)
				if form == "packed" {
					continue
				}
				seed := vec.Normal(rng, rows*outputs, 1)
				gradient := Must(d.RunKeyed("gradient", func(in *ops.Inputs) []*graph.Node {
					w, x := in.Operand(), in.Next()
					return autodiff.Gradient(graph.ReduceAllSum(graph.Mul(w.Affine(x, nil), in.Next())), x)
				}, w, device.Upload(d, x, rows, width), device.Upload(d, seed, rows, outputs)))
				gradientError := worstError(Must(gradient[0].Floats()), seed, m.Widened(), outputs)
				Near(t, name+", gradient", gradientError, 0, tolerance)
			}
			device.Release(w)
		}
	}
}

func TestPackedMatricesOfOneShapeStayApart(t *testing.T) {
	const width = 256
	rng, d := rand.New(rand.NewPCG(3, 4)), Must(device.Open(backend.Go, backend.Options{}))
	defer d.Finalize()
	x := vec.Normal(rng, width, 1)
	inputs, matrices := []device.Array{device.Upload(d, x, 1, width)}, [][]float32(nil)
	for range 3 {
		part, values := randomPart(rng, stored.BF16, 512, width)
		inputs = append(inputs, d.Pack(&stored.Matrix{Parts: []stored.Part{part}, Width: width}, true))
		matrices = append(matrices, values)
	}
	products := Must(d.RunKeyed("all", func(in *ops.Inputs) (products []*graph.Node) {
		x := in.Next()
		for _, w := range in.Operands(len(matrices)) {
			products = append(products, w.Dots(x))
		}
		return products
	}, inputs...))
	for i, product := range products {
		Near(t, fmt.Sprint("matrix ", i), worstError(Must(product.Floats()), x, matrices[i], width), 0, 5e-6)
	}
}
