package nn

// A Place is a position in a row of a pass.
type Place struct{ Row, Position int }

// A Backward asks for the gradient of a metric at the sites that its pass records.
type Backward struct {
	Pass
	// Places are where the metric reads the logits.
	Places []Place
	// Metric takes the logits at the places, [N, V], and returns its gradient with respect to them.
	// It may write that over them.
	Metric func(logits *Tensor) *Tensor
	// At, if set, is a site that the metric reads in place of the logits.
	At Site
	// Relevance takes the gradient through a copy of the model that is linear at this
	// input: norms' divisors, attention's pattern and each slot's gate are frozen.
	Relevance bool
}

// Derivatives are recorded sites, and a metric's gradient at each, in the same shapes.
type Derivatives struct{ Values, Gradients Recording }
