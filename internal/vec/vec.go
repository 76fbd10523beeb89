// Package vec is the little arithmetic on float32 vectors that is done on the
// host. Sums are taken in float64.
package vec

import (
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	"gonum.org/v1/gonum/blas/blas32"
	"gonum.org/v1/gonum/floats"
)

// Sum adds up x.
func Sum(x []float32) float64 {
	var total float64
	for _, v := range x {
		total += float64(v)
	}
	return total
}

// Mean is the mean of x.
func Mean(x []float32) float64 { return Sum(x) / float64(len(x)) }

// Dot is the inner product.
func Dot(a, b []float32) float64 { return blas32.DDot(vector(a), vector(b)) }

// Norm is the Euclidean length.
func Norm(x []float32) float64 { return math.Sqrt(Dot(x, x)) }

// Length is [Norm] to divide by: it is never quite 0.
func Length(x []float32) float64 { return max(Norm(x), 1e-30) }

// Cosine is that of the angle between two vectors, or 0 if one is 0.
func Cosine(a, b []float32) float64 { return Dot(a, b) / Length(a) / Length(b) }

// AddScaled adds scale·x to into.
func AddScaled(into []float32, scale float64, x []float32) {
	blas32.Axpy(float32(scale), vector(x), vector(into))
}

// ProjectOut removes from x its part along each of some orthonormal vectors.
func ProjectOut(x []float32, basis [][]float32) {
	for _, unit := range basis {
		AddScaled(x, -Dot(x, unit), unit)
	}
}

// Scale multiplies x in place.
func Scale(x []float32, scale float64) { blas32.Scal(float32(scale), vector(x)) }

// Scaled returns scale·x.
func Scaled(x []float32, scale float64) []float32 {
	scaled := slices.Clone(x)
	Scale(scaled, scale)
	return scaled
}

// Centre subtracts its mean from x.
func Centre(x []float32) {
	mean := float32(Mean(x))
	for i := range x {
		x[i] -= mean
	}
}

// Centred returns x less its mean.
func Centred(x []float32) []float32 {
	centred := slices.Clone(x)
	Centre(centred)
	return centred
}

func vector(x []float32) blas32.Vector { return blas32.Vector{N: len(x), Inc: 1, Data: x} }

// ArgMax is the index of the first largest entry.
func ArgMax(x []float32) int {
	best := 0
	for i, v := range x {
		if v > x[best] {
			best = i
		}
	}
	return best
}

// Top returns the indices of the n largest entries, largest first. Ties keep their order.
func Top[T float32 | float64](x []T, n int) []int {
	n = min(n, len(x))
	top := make([]int, 0, n+1)
	for i, v := range x {
		if len(top) == n && (n == 0 || v <= x[top[n-1]]) {
			continue
		}
		at := sort.Search(len(top), func(j int) bool { return x[top[j]] < v })
		top = slices.Insert(top, at, i)
		top = top[:min(len(top), n)]
	}
	return top
}

// Softmax returns the probabilities of logits at a positive temperature.
func Softmax(logits []float32, temperature float64) []float64 {
	highest := logits[ArgMax(logits)]
	p := make([]float64, len(logits))
	for i, logit := range logits {
		p[i] = math.Exp(float64(logit-highest) / temperature)
	}
	floats.Scale(1/floats.Sum(p), p)
	return p
}

// Convert changes the precision of x.
func Convert[To, From float32 | float64](x []From) []To {
	converted := make([]To, len(x))
	for i, v := range x {
		converted[i] = To(v)
	}
	return converted
}

// Times returns the product of a and b, entry by entry.
func Times(a, b []float32) []float32 {
	product := make([]float32, len(a))
	for i := range a {
		product[i] = a[i] * b[i]
	}
	return product
}

// Plus returns a + b.
func Plus(a, b []float32) []float32 {
	sum := slices.Clone(a)
	AddScaled(sum, 1, b)
	return sum
}

// Minus returns a − b.
func Minus(a, b []float32) []float32 {
	difference := slices.Clone(a)
	AddScaled(difference, -1, b)
	return difference
}

// Matrix views row-major values as a matrix for BLAS.
func Matrix(values []float32, rows int) blas32.General {
	columns := len(values) / rows
	return blas32.General{Rows: rows, Cols: columns, Stride: columns, Data: values}
}

// Size is the number of entries in an array of the given shape.
func Size(shape []int) int {
	size := 1
	for _, n := range shape {
		size *= n
	}
	return size
}

// Range returns 0 to n−1.
func Range(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

// Normal draws n values from a normal law about 0.
func Normal(rng *rand.Rand, n int, spread float64) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(spread * rng.NormFloat64())
	}
	return values
}

// Share is the share of some items that equal one.
func Share[T comparable](wanted T, items []T) float64 {
	count := 0
	for _, item := range items {
		if item == wanted {
			count++
		}
	}
	return float64(count) / float64(len(items))
}

// Abs is the size of x, without a branch.
func Abs(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ (1 << 31)) }

// RoundUp returns the first of some rising sizes that is n or more, or n if there is none.
func RoundUp(n int, sizes []int) int {
	if at, _ := slices.BinarySearch(sizes, n); at < len(sizes) {
		return sizes[at]
	}
	return n
}
