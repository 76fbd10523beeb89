package circuit

import (
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A table has a vector for each position of a frame, at each of some sites.
type table map[yat.Site]*yat.Tensor

// row returns a site's vector at a position, which starts as zeros.
func (t table) row(f frame, site yat.Site, position, width int) []float32 {
	if t[site] == nil {
		t[site] = yat.Filled(0, f.length, width)
	}
	return t[site].Row(position)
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

// add counts in the recorded rows, which are of the suite's prompts.
func (m taskMeans) add(rows []yat.Row, recording yat.Recording, sites []yat.Site) {
	for _, site := range sites {
		for i, row := range rows {
			for position := max(row.First(), m.start); position < len(row.Tokens); position++ {
				at, vector := m.of(len(row.Tokens), position), recording[site][i].Row(position-row.First())
				vec.AddScaled(m.row(m.frame, site, at, len(vector)), 1/m.counts[at], vector)
			}
		}
	}
}

// at returns a site's mean at a position of a prompt of the given length.
func (m taskMeans) at(site yat.Site, length, position int) []float32 {
	return m.table[site].Row(m.of(length, position))
}
