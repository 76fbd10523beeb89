package circuit

import (
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A table has a vector for each position of a frame, at each of some sites.
type table map[yat.Site]*yat.Tensor

// add adds a matrix to each site's.
func (t table) add(sites []yat.Site, matrices []*yat.Tensor) {
	for i, site := range sites {
		if t[site] == nil {
			t[site] = yat.Filled(0, matrices[i].Shape()...)
		}
		vec.AddScaled(t[site].Values(), 1, matrices[i].Values())
	}
}

// sums returns the reduction that adds up some rows' vectors by their positions in the frame, each with the weight of
// its position. It also returns the places, which are the text that runs.
func (f frame) sums(rows []yat.Row, weight func(position int) float64) (*nn.Reduction, []yat.Span) {
	spans := nn.AllOf(rows, f.start)
	var positions []int
	var weights []float64
	for _, span := range spans {
		for position := span.From; position < span.To; position++ {
			inFrame := f.of(span.To, position)
			positions = append(positions, inFrame)
			weights = append(weights, weight(inFrame))
		}
	}
	return nn.Sums(positions, weights, f.length), spans
}

// taskMeans averages sites over a suite's clean and corrupt prompts, position by position.
type taskMeans struct {
	frame
	table
	counts []float64 // of the prompts that reach each position
}

func (s *suite) newMeans() taskMeans {
	m := taskMeans{s.frame(), table{}, make([]float64, s.frame().length)}
	for _, e := range s.examples {
		for position := m.start; position < len(e.clean); position++ {
			m.counts[m.of(len(e.clean), position)] += 2
		}
	}
	return m
}

// readouts gives, for each site, the share that some of the suite's rows have in its means.
func (m taskMeans) readouts(rows []yat.Row, sites []yat.Site) (readouts []yat.Readout) {
	sums, at := m.sums(rows, func(position int) float64 { return 1 / m.counts[position] })
	for _, site := range sites {
		readouts = append(readouts, yat.Readout{Site: site, At: at, Reduce: sums})
	}
	return readouts
}

// at returns a site's mean at a position of a prompt of the given length.
func (m taskMeans) at(site yat.Site, length, position int) []float32 {
	return m.table[site].Row(m.of(length, position))
}
