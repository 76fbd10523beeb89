package ops

import (
	"math"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"
)

// tiles are a routing's choices, sorted by expert.
type tiles struct {
	height  int
	count   *Node // an int32 scalar: how many tiles are in use
	experts *Node // int32 [tiles]
	// choices is the number, below N·K, of the choice in each row of each tile, and tokens is that of its token.
	// Both are int32 [tiles, height, 1]. Padding has numbers past the last, which differ within a tile.
	choices, tokens *Node
}

// tileHeight balances two costs. Each tile fetches its expert's matrix, and each expert pads half a tile.
func (r *Routing) tileHeight() int {
	const rowsPerFetch = 8 // Fetching a matrix takes about as long as multiplying so many rows by it.
	tokens := r.choices.Shape().Dim(0)
	perExpert := float64(tokens*r.usual) / float64(r.experts)
	if perExpert <= 1 {
		return 1
	}
	height := 1 << int(math.Round(math.Log2(2*rowsPerFetch*perExpert)/2))
	return min(height, tokens)
}

func (r *Routing) tiled() *tiles {
	if r.tiles != nil {
		return r.tiles
	}
	g, height := r.choices.Graph(), r.tileHeight()
	tokens, each := r.choices.Shape().Dim(0), r.choices.Shape().Dim(1)
	if tokens == 1 && r.used == nil { // Each choice is a tile already.
		choices := Iota(g, shapes.Make(dtypes.Int32, each, 1, 1), 0)
		return &tiles{1, Const(g, int32(each)), Reshape(r.choices, -1), choices, ZerosLike(choices)}
	}
	room := min(tokens*each, tokens*each/height+r.experts)
	used := OnesLike(r.choices)
	if r.used != nil {
		used = ConvertDType(r.used, dtypes.Int32)
	}
	takes := r.Scatter(InsertAxes(used, -1)) // [N, experts]
	tileCounts := DivScalar(AddScalar(ReduceAndKeep(takes, ReduceSum, 0), height-1), height)
	ends := CumSum(tileCounts, 1) // [1, experts]

	// A choice's row comes after the tiles of earlier experts, and after the earlier tokens that its expert takes.
	rowOf := Add(MulScalar(Sub(ends, tileCounts), height), Sub(CumSum(takes, 0), takes))
	rows := Reshape(Mul(r.Gather(rowOf), InsertAxes(used, -1)), -1, 1)
	numbers := Mul(OnePlus(Iota(g, shapes.Make(dtypes.Int32, tokens*each), 0)), Reshape(used, -1))
	table := ScatterSum(Zeros(g, shapes.Make(dtypes.Int32, room*height)), rows, numbers, false, false)
	choices := AddScalar(Reshape(table, room, height, 1), -1)
	padding, spare := LessThan(choices, ZerosLike(choices)), IotaLike(choices, 1)

	passed := GreaterOrEqual(Iota(g, shapes.Make(dtypes.Int32, room, r.experts), 0), ends)
	r.tiles = &tiles{
		height:  height,
		count:   ReduceAllMax(ends),
		experts: ReduceSum(ConvertDType(passed, dtypes.Int32), 1),
		choices: Where(padding, AddScalar(spare, tokens*each), choices),
		tokens:  Where(padding, AddScalar(spare, tokens), DivScalar(choices, each)),
	}
	return r.tiles
}

// loop visits each tile that is in use. It gathers rows of x from some places, and adds what a function makes of them
// to some places in a result of a shape. Both lists of places are the tiles' choices or their tokens.
func (t *tiles) loop(x, from, to *Node, shape []int, apply func(tile, rows *Node) *Node) *Node {
	g := x.Graph()
	from = MinScalar(from, x.Shape().Dim(0)-1)
	start, zeros := Const(g, int32(0)), Zeros(g, shapes.Make(x.DType(), shape[0]+t.height, shape[1]))
	parameters := func(g *Graph) (tile, y *Node) {
		return Parameter(g, "tile", start.Shape()), Parameter(g, "y", zeros.Shape())
	}
	more := NewClosure(g, func(g *Graph) []*Node {
		tile, _ := parameters(g)
		return []*Node{LessThan(tile, t.count)}
	})
	next := NewClosure(g, func(g *Graph) []*Node {
		tile, y := parameters(g)
		rows := x
		if x.Shape().Dim(0) > 1 || t.height > 1 {
			rows = Gather(x, Pick(from, tile))
		}
		return []*Node{OnePlus(tile), ScatterSum(y, Pick(to, tile), apply(tile, rows), false, true)}
	})
	return Slice(While(more, next, start, zeros)[1], AxisRange(0, shape[0]))
}
