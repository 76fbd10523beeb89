package ops

import . "github.com/gomlx/gomlx/core/graph"

// A backward maps the gradient at an operation's output to those at its inputs.
type backward func(gradient *Node) []*Node

// withGradient applies an operation that brings its own gradient.
//
// GoMLX takes custom gradients for one input only. So the output's hook works
// out every input's gradient, and a hook on each input hands its own over.
// The automatic gradient in between is left unused, and is never compiled.
func withGradient(operation func(inputs []*Node) (*Node, backward), inputs ...*Node) *Node {
	var gradients []*Node
	hooked := make([]*Node, len(inputs))
	for i, input := range inputs {
		hooked[i] = IdentityWithCustomGradient(input, func(_, _ *Node) *Node { return gradients[i] })
	}
	output, back := operation(hooked)
	return IdentityWithCustomGradient(output, func(_, gradient *Node) *Node {
		gradients = back(gradient)
		return gradient
	})
}

// known returns a value that has been found for a linear function of x. It gives that value a gradient, which is all
// that it costs.
func known(x, value *Node, transposed func(gradient *Node) *Node) *Node {
	return withGradient(func(inputs []*Node) (*Node, backward) {
		link := Reshape(Slice(Reshape(inputs[0], -1), AxisElem(0)))
		return Add(value, Sub(link, link)), func(gradient *Node) []*Node { return []*Node{transposed(gradient)} }
	}, x)
}
