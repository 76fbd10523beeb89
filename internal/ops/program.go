package ops

import (
	"iter"

	"github.com/gomlx/gomlx/core/graph"
)

// A Program is a comparable description of a computation. It is both the key of the compiled program and all that
// its builder can see, so the two can't disagree.
type Program interface {
	Build(in *Inputs) []*graph.Node
}

// Inputs hands out a program's inputs in order.
type Inputs []Operand

// Operands takes the next inputs, any of which may be a stored matrix.
func (in *Inputs) Operands(count int) []Operand {
	taken := (*in)[:count:count]
	*in = (*in)[count:]
	return taken
}

// Operand takes the next input, which may be a stored matrix.
func (in *Inputs) Operand() Operand { return in.Operands(1)[0] }

// Next takes the next input as a node.
func (in *Inputs) Next() *graph.Node { return in.Operand().Node() }

// Nodes takes the next inputs as nodes.
func (in *Inputs) Nodes(count int) []*graph.Node {
	nodes := make([]*graph.Node, count)
	for i := range nodes {
		nodes[i] = in.Next()
	}
	return nodes
}

// InputsOf returns plain nodes as a program's inputs.
func InputsOf(nodes ...*graph.Node) *Inputs {
	in := make(Inputs, len(nodes))
	for i, node := range nodes {
		in[i] = Plain(node)
	}
	return &in
}

// A List is a sequence that == can compare, as it can't a slice. A [Program] holds its sequences as lists.
// The zero value is empty.
type List[T comparable] struct {
	link any // a listLink[T], held in an interface because == follows those
}

type listLink[T comparable] struct {
	first T
	rest  List[T]
}

// ListOf returns the list of some items.
func ListOf[T comparable](items ...T) (list List[T]) {
	for i := len(items) - 1; i >= 0; i-- {
		list = List[T]{listLink[T]{items[i], list}}
	}
	return list
}

// All yields the items in order.
func (l List[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for rest := l; rest.link != nil; {
			link := rest.link.(listLink[T])
			if !yield(link.first) {
				return
			}
			rest = link.rest
		}
	}
}

// Has reports whether an item is in the list.
func (l List[T]) Has(wanted T) bool {
	for item := range l.All() {
		if item == wanted {
			return true
		}
	}
	return false
}
