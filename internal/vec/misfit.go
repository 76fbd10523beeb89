package vec

// A Misfit compares vectors with their reconstructions, one at a time.
type Misfit struct {
	Count          int
	mean           []float64
	spread, errors float64 // sums of squares
}

// Add counts one pair.
func (m *Misfit) Add(x, rebuilt []float32) {
	if m.Count++; m.mean == nil {
		m.mean = make([]float64, len(x))
	}
	for d := range x { // Welford's update, which a large mean does not spoil.
		value, miss := float64(x[d]), float64(x[d]-rebuilt[d])
		gap := value - m.mean[d]
		m.mean[d] += gap / float64(m.Count)
		m.spread += gap * (value - m.mean[d])
		m.errors += miss * miss
	}
}

// Unexplained is the squared error over the variance about the mean, or 1 if there is none.
func (m *Misfit) Unexplained() float64 {
	if m.spread == 0 {
		return 1
	}
	return m.errors / m.spread
}
