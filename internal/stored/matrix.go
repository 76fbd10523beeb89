package stored

import (
	"fmt"
	"iter"
	"runtime"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/vec"
)

// A Part is rows of one type, end to end.
type Part struct {
	Type  Type
	Rows  int
	Bytes []byte
	File  *File // keeps the bytes mapped; nil if they are on the heap
}

// Row returns the bytes of a row.
func (p Part) Row(i int) []byte { return p.Slice(i, i+1).Bytes }

// Slice returns the rows from one index up to, not including, another.
func (p Part) Slice(from, to int) Part {
	size := len(p.Bytes) / p.Rows
	return Part{p.Type, to - from, p.Bytes[from*size : to*size], p.File}
}

// Reordered returns a copy with each row moved to its place.
func (p Part) Reordered(place func(row int) int) Part {
	moved := Part{Type: p.Type, Rows: p.Rows, Bytes: memory.Make[byte](len(p.Bytes))}
	for row := range p.Rows {
		copy(moved.Row(place(row)), p.Row(row))
	}
	p.Rest()
	return moved
}

// A Matrix is parts one under another. Its methods speak of the stored rows, whether or not it is Transposed.
type Matrix struct {
	Parts []Part
	Width int
	// Transposed says that the stored rows are the columns of the matrix that this stands for.
	Transposed bool
	// Experts, if set, says that the rows are so many equal blocks of one type, which are multiplied apart.
	// Such a matrix is always Transposed.
	Experts int
	// Stacked says that the experts' blocks, each transposed, lie one under another and not side by side.
	Stacked bool
}

// Rows counts the rows of all the parts.
func (m *Matrix) Rows() (rows int) {
	for _, p := range m.Parts {
		rows += p.Rows
	}
	return rows
}

// Shape is that of the matrix that m stands for.
func (m *Matrix) Shape() []int {
	switch {
	case m.Stacked:
		return []int{m.Experts * m.Width, m.Rows() / m.Experts}
	case m.Transposed:
		return []int{m.Width, m.Rows()}
	}
	return []int{m.Rows(), m.Width}
}

// Size is the number of bytes.
func (m *Matrix) Size() (bytes int) {
	for _, p := range m.Parts {
		bytes += len(p.Bytes)
	}
	return bytes
}

// Slice returns the rows from one index up to, not including, another. They are a matrix with no experts.
func (m *Matrix) Slice(from, to int) *Matrix {
	some := &Matrix{Width: m.Width, Transposed: m.Transposed}
	for _, p := range m.Parts {
		first, end := max(from, 0), min(to, p.Rows)
		if first < end {
			some.Parts = append(some.Parts, p.Slice(first, end))
		}
		from -= p.Rows
		to -= p.Rows
	}
	return some
}

// Row decodes a row.
func (m *Matrix) Row(into []float32, i int) {
	defer runtime.KeepAlive(m)
	part := 0
	for ; i >= m.Parts[part].Rows; part++ {
		i -= m.Parts[part].Rows
	}
	m.Parts[part].Type.Decode(into[:m.Width], m.Parts[part].Row(i))
}

// Column decodes one entry of each row.
func (m *Matrix) Column(into []float32, j int) {
	defer runtime.KeepAlive(m)
	for _, p := range m.Parts {
		numbers, size := p.Type.Block()
		rowSize := len(p.Bytes) / p.Rows
		blocks, decoded := make([]byte, 0, p.Rows*size), make([]float32, p.Rows*numbers)
		for row := range p.Rows {
			blocks = append(blocks, p.Bytes[row*rowSize+j/numbers*size:][:size]...)
		}
		p.Type.Decode(decoded, blocks)
		for row := range p.Rows {
			into[row] = decoded[row*numbers+j%numbers]
		}
		into = into[p.Rows:]
	}
}

// band is how many rows are decoded at once: a cache line of their columns.
const band = 16

// shares is how many runs of bands are worked on side by side. It is fixed, so that sums don't depend on the machine.
const shares = 8

// eachBand decodes every row, and visits them a band at a time, on all cores.
func (m *Matrix) eachBand(visit func(share, first int, rows []float32)) {
	rows, bands := m.Rows(), (m.Rows()+band-1)/band
	var working sync.WaitGroup
	for share := range shares {
		working.Go(func() {
			decoded := make([]float32, band*m.Width)
			for first := share * bands / shares * band; first < (share+1)*bands/shares*band; first += band {
				count := min(band, rows-first)
				rest := decoded
				for _, p := range m.Slice(first, first+count).Parts {
					p.Type.Decode(rest[:p.Rows*m.Width], p.Bytes)
					rest = rest[p.Rows*m.Width:]
				}
				visit(share, first, decoded[:count*m.Width])
			}
		})
	}
	working.Wait()
	runtime.KeepAlive(m)
}

// Widened decodes the matrix that m stands for, in row-major order.
func (m *Matrix) Widened() []float32 {
	values := memory.Make[float32](m.Rows() * m.Width)
	if !m.Stacked {
		m.widen(values)
		return values
	}
	for expert := range m.Experts {
		m.Expert(expert).widen(values[expert*len(values)/m.Experts:])
	}
	return values
}

func (m *Matrix) widen(values []float32) {
	height := m.Rows()
	m.eachBand(func(_, first int, rows []float32) {
		if !m.Transposed {
			copy(values[first*m.Width:], rows)
			return
		}
		count := len(rows) / m.Width
		for j := range m.Width {
			column := values[j*height+first:][:count]
			for i := range column {
				column[i] = rows[i*m.Width+j]
			}
		}
	})
}

// Dots returns the inner product of each row with x.
func (m *Matrix) Dots(x []float32) []float64 {
	products := make([]float64, m.Rows())
	m.eachBand(func(_, i int, rows []float32) {
		for row := range slices.Chunk(rows, m.Width) {
			products[i] = vec.Dot(row, x)
			i++
		}
	})
	return products
}

// Mixture returns the sum of the rows, each times its weight.
func (m *Matrix) Mixture(weights []float32) []float64 {
	sums, bands := make([]float64, shares*m.Width), make([]float32, shares*m.Width)
	m.eachBand(func(share, i int, rows []float32) {
		sum := bands[share*m.Width:][:m.Width] // One running float32 sum of every row would lose digits.
		for row := range slices.Chunk(rows, m.Width) {
			vec.AddScaled(sum, float64(weights[i]), row)
			i++
		}
		for j, term := range sum {
			sums[share*m.Width+j] += float64(term)
		}
		clear(sum)
	})
	for i, sum := range sums[m.Width:] {
		sums[i%m.Width] += sum
	}
	return sums[:m.Width]
}

// Finite is [Type.Finite] for every part.
func (m *Matrix) Finite() bool {
	defer runtime.KeepAlive(m)
	return !slices.ContainsFunc(m.Parts, func(p Part) bool { return !p.Type.Quantized() && !p.Type.Finite(p.Bytes) })
}

// Decode fills into with the rows as they are stored, and lets their pages rest.
func (m *Matrix) Decode(into []float32) {
	for _, p := range m.Parts {
		p.Type.Decode(into[:p.Rows*m.Width], p.Bytes)
		p.Rest()
		into = into[p.Rows*m.Width:]
	}
}

// Pieces yields what [Matrix.Widened] returns, in pieces that are valid until the next.
func (m *Matrix) Pieces() iter.Seq[[]float32] {
	return func(yield func([]float32) bool) {
		if m.Transposed {
			yield(m.Widened())
			return
		}
		row := make([]float32, m.Width)
		for i := range m.Rows() {
			m.Row(row, i)
			if !yield(row) {
				return
			}
		}
	}
}

// Hash covers the bytes, and all that says what they mean. For plain float32 it is that of the numbers.
func (m *Matrix) Hash() uint64 {
	defer runtime.KeepAlive(m)
	if len(m.Parts) == 1 && m.Parts[0].Type == F32 && !m.Transposed {
		return xxhash.Sum64(m.Parts[0].Bytes)
	}
	digest := xxhash.New()
	for _, p := range m.Parts {
		fmt.Fprint(digest, p.Type, p.Rows, m.Transposed, xxhash.Sum64(p.Bytes))
	}
	if m.Stacked {
		fmt.Fprint(digest, m.Experts)
	}
	return digest.Sum64()
}

// Rest is [Part.Rest] for every part.
func (m *Matrix) Rest() {
	for _, p := range m.Parts {
		p.Rest()
	}
}

// Joined returns the matrix with each run of parts of one type copied into one.
func (m *Matrix) Joined() *Matrix {
	joined := *m
	joined.Parts = nil
	for rest := m.Parts; len(rest) > 0; {
		count := 1
		for count < len(rest) && rest[count].Type == rest[0].Type {
			count++
		}
		joined.Parts = append(joined.Parts, join(rest[:count]))
		rest = rest[count:]
	}
	return &joined
}

func join(parts []Part) Part {
	if len(parts) == 1 {
		return parts[0]
	}
	all := &Matrix{Parts: parts}
	bytes := memory.Make[byte](all.Size())[:0]
	for _, p := range parts {
		bytes = append(bytes, p.Bytes...)
	}
	runtime.KeepAlive(parts)
	return Part{Type: parts[0].Type, Rows: all.Rows(), Bytes: bytes}
}
