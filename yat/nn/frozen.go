package nn

import (
	"math"

	"github.com/yatbox/yatbox/internal/vec"
)

// This file has the host's side of [Forward].Frozen: the linear copy, one vector at a time.

// An Affine is the function x·Direction + Offset.
type Affine struct {
	Direction []float32
	Offset    float64
}

// At evaluates the function.
func (a Affine) At(x []float32) float64 { return vec.Dot(a.Direction, x) + a.Offset }

func (a Affine) times(factor float64) Affine {
	vec.Scale(a.Direction, factor)
	return Affine{a.Direction, a.Offset * factor}
}

// reaching scales a to have the given value at x.
func (a Affine) reaching(value float64, x []float32) Affine {
	if own := a.At(x); own != 0 {
		return a.times(value / own)
	}
	return a.times(0)
}

// Through turns a function of the norm's output into one of its input, with the divisor frozen at x.
func (n Norm) Through(a Affine, x []float32) Affine {
	direction := n.Transposed(a.Direction)
	vec.Scale(direction, 1/n.Divisor(x))
	return Affine{direction, a.Offset + n.Offset(a.Direction)}
}

// Gradient is that of norm(x)·direction at x. Unless it is frozen, the divisor moves too.
func (n Norm) Gradient(direction, x []float32, frozen bool) []float32 {
	gradient := n.Through(Affine{Direction: direction}, x).Direction
	if !frozen && n.Gain != nil {
		divisor := n.Divisor(x)
		vec.AddScaled(gradient, -vec.Dot(gradient, x)/(divisor*divisor*float64(len(x))), n.Visible(x))
	}
	return gradient
}

// Frozen returns a slot's activation as a function of what the memory reads, in the
// copy that is linear at x, where the slot fires as given.
func (m Memory) Frozen(slot int, x []float32, activation float64) Affine {
	if !m.Standardised {
		return m.frozen(slot, x, activation)
	}
	deviation, _ := m.Restoring(x)
	x = vec.Centred(x)
	vec.Scale(x, 1/(deviation+standardEpsilon))
	a := m.frozen(slot, x, activation)
	a.Direction = vec.Centred(a.Direction)
	vec.Scale(a.Direction, 1/(deviation+standardEpsilon))
	return a
}

// Restoring returns the scale and then the shift that the memory's output gets when it reads x.
func (m Memory) Restoring(x []float32) (scale, shift float64) {
	if !m.Standardised {
		return 1, 0
	}
	return vec.Norm(vec.Centred(x)) / math.Sqrt(float64(len(x)-1)), vec.Mean(x)
}

func (s Store) frozen(slot int, x []float32, activation float64) Affine {
	if s.Kind == Triggered {
		return Affine{make([]float32, len(x)), activation}
	}
	score := Affine{Direction: s.Keys.Column(slot)}
	switch {
	case s.KeyBias != nil:
		score.Offset = float64(s.KeyBias.Values()[slot])
	case s.Offset != nil:
		b := float64(s.Offset.Values()[0])
		score.Offset = max(b, 0) + math.Log1p(math.Exp(-math.Abs(b))) // The softplus.
	case s.Centre != nil:
		score.Offset = -vec.Dot(score.Direction, s.Centre.Values())
	}
	switch {
	case activation == 0:
		return score.times(0)
	case s.Kind == ReLU || s.Kind == Sparse || s.Kind == JumpReLU:
		return score
	case s.Gates != nil: // Each factor carries half.
		score = score.reaching(activation/2, x)
		gate := Affine{Direction: s.Gates.Column(slot)}.reaching(activation/2, x)
		vec.AddScaled(score.Direction, 1, gate.Direction)
		return score
	}
	return score.reaching(activation, x)
}

// Subset returns a new store with the given slots, in that order. In an FFN they fire as before.
func (s Store) Subset(slots []int) Store {
	s = s.withOwners()
	for _, field := range s.fields(s.Values.shape[1], s.Slots()) {
		whole := *field.Tensor
		var values []float32
		switch {
		case field.Role == ValueMatrix:
			for _, slot := range slots {
				values = append(values, whole.Row(slot)...)
			}
			*field.Tensor = NewTensor(values, len(slots), whole.shape[1])
		case field.Role == KeyMatrix || field.Role == GateMatrix:
			for _, slot := range slots {
				values = append(values, whole.Column(slot)...)
			}
			*field.Tensor = NewTensor(values, len(slots), whole.Rows()).Transposed()
		case field.Tensor == &s.KeyBias || field.Tensor == &s.Threshold || field.Tensor == &s.Owners:
			for _, slot := range slots {
				values = append(values, whole.Values()[slot])
			}
			*field.Tensor = NewTensor(values, len(slots))
		}
	}
	return s
}

// ValueColumns is the range of [Block].QKV's outputs that is attention's values.
func (c Config) ValueColumns() (from, to int) {
	from = (c.Heads + c.KVHeads()) * c.HeadWidth()
	return from, from + c.KVHeads()*c.HeadWidth()
}

// Group is the head of keys and values that a head uses.
func (c Config) Group(head int) int { return head / (c.Heads / c.KVHeads()) }
