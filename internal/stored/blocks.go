package stored

import (
	"sync"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/gobackend"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/nn"
)

// Quantization describes a quantized type to GoMLX.
func (t Type) Quantization() *graph.Quantization {
	return &graph.Quantization{Scheme: compute.QuantGGML, GGMLType: t.Blocks}
}

// Decoded is [Type.Decode] in a graph, for a matrix of floats, or of bytes with whole blocks in each row.
func (t Type) Decoded(rows *graph.Node) *graph.Node {
	if !t.Quantized() {
		return graph.ConvertDType(rows, dtypes.Float32)
	}
	everyRow := graph.Iota(rows.Graph(), shapes.Make(dtypes.Int32, rows.Shape().Dim(0), 1), 0)
	return nn.QuantizedGather(rows, everyRow, t.Quantization())
}

// The host decodes blocks with the Go backend's own kernels, so the two can't disagree.
var (
	host = sync.OnceValue(func() compute.Backend {
		return must(gobackend.New("no_probe,ops_sequential,activation_arena=false,intra_call_parallelism=1"))
	})
	decoders sync.Map
)

func decodeBlocks(t Type, into []float32, from []byte) {
	shape := shapes.Make(dtypes.Uint8, 1, len(from))
	key := [2]any{t, len(from)}
	decoder, known := decoders.Load(key)
	if !known {
		g := graph.NewGraph(host(), "decode")
		decoder, _ = decoders.LoadOrStore(key, must(g, g.Compile(t.Decoded(graph.Parameter(g, "blocks", shape)))))
	}
	blocks := must(host().BufferFromFlatData(0, from, shape))
	decoded := decoder.(*graph.Graph).RunWithBuffers([]compute.Buffer{blocks}, []bool{true}, 0)[0]
	decoded.MustConstFlatData(func(flat any) { copy(into, flat.([]float32)) })
	decoded.MustFinalizeAll()
}

// must panics on an error. It is for calls that no user input can make fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
