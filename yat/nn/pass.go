package nn

import "slices"

// A Pass is the simplest [Experiment]: rows to run, and sites to record at every position.
type Pass struct {
	Rows   []Row
	Record []Site
	// From is the layer to start at. After layer 0, each row needs its Input.
	From int
	// LastOnly records only the last position of each row, and saves the work that this does not need.
	LastOnly bool
	// Recurring is as in an [Experiment].
	Recurring bool
}

// Experiment returns the pass with a readout of a quantity for each recorded site.
func (p Pass) Experiment(of Quantity) Experiment {
	e := Experiment{Rows: p.Rows, From: p.From, Recurring: p.Recurring}
	var at []Span
	if p.LastOnly {
		at = LastOf(p.Rows)
	}
	for _, site := range p.Record {
		e.Readouts = append(e.Readouts, Readout{Site: site, Of: of, At: at})
	}
	return e
}

// Recording cuts the results of the pass's readouts into rows.
func (p Pass) Recording(results []*Tensor) Recording {
	lengths := slices.Repeat([]int{1}, len(p.Rows))
	for i := 0; !p.LastOnly && i < len(lengths); i++ {
		lengths[i] = p.Rows[i].Running()
	}
	recording := Recording{}
	for i, site := range p.Record {
		recording[site] = results[i].Split(lengths)
		for row := 0; site.Kind == Pattern && row < len(p.Rows); row++ {
			recording[site][row] = Patterns(recording[site][row:row+1], results[i].shape[1], len(p.Rows[row].Tokens))
		}
	}
	return recording
}

// Patterns returns some patterns of so many heads as one tensor [N, H, length] on the host. It pads or cuts each
// head's attention to that length.
func Patterns(parts []*Tensor, heads, length int) *Tensor {
	var values []float32
	for _, part := range parts {
		for head := range slices.Chunk(part.Values(), part.rowSize()/heads) {
			kept := min(len(head), length)
			values = append(values, head[:kept]...)
			values = append(values, make([]float32, length-kept)...)
		}
	}
	return NewTensor(values, len(values)/heads/length, heads, length)
}

// A Recording holds, for each site, a matrix [T, width] for each row of a pass. A [Pattern] is [T, H, T].
// A site is recorded after its edits, and stays on the device until it is read.
type Recording map[Site][]*Tensor

// Last returns a site's vector at the last position of each row, [B, width].
func (r Recording) Last(site Site) *Tensor {
	vectors := make([]*Tensor, len(r[site]))
	for i, row := range r[site] {
		vectors[i] = row.Slice(row.Rows()-1, row.Rows())
		if site.Kind == Pattern {
			vectors[i] = Matrix(vectors[i].Values())
		}
	}
	return Stacked(vectors...)
}

// Past returns the past of a row's first tokens, from a recording of the [Weights.PastSites].
func (r Recording) Past(row, length int) *Past {
	past := &Past{Length: length, State: map[Site]*Tensor{}}
	for site, rows := range r {
		past.State[site] = rows[row]
	}
	return past
}

// A Place is a position in a row of a pass.
type Place struct{ Row, Position int }

// A Backward asks for the gradient, at the sites that its pass records, of a metric that is written in Go.
// A metric that is a [Reduction] runs on the device, and is faster; see [Readout].
type Backward struct {
	Pass
	// Places are where the metric reads the logits.
	Places []Place
	// Metric takes the logits at the places, [N, V], and returns its gradient with respect to them.
	// It may write that over them.
	Metric func(logits *Tensor) *Tensor
	// At, if set, is a site that the metric reads in place of the logits.
	At Site
	// Relevance is as in an [Experiment].
	Relevance bool
}

// Derivatives are recorded sites, and a metric's gradient at each, in the same shapes.
type Derivatives struct{ Values, Gradients Recording }
