package stored

import "unsafe"

// Expert returns one expert's block.
func (m *Matrix) Expert(expert int) *Matrix {
	rows := m.Rows() / m.Experts
	return m.Slice(expert*rows, (expert+1)*rows)
}

// Span returns one part that holds every expert's block, and how many blocks apart they start in it.
// It is the file's own bytes if the blocks lie evenly there, as when gates and keys alternate. Otherwise it is a copy.
func (m *Matrix) Span() (span Part, step int) {
	if len(m.Parts) == 1 {
		return m.Parts[0], 1
	}
	first := m.Parts[0]
	size := len(first.Bytes)
	distance := m.Parts[1].offset() - first.offset()
	even := first.File != nil && len(m.Parts) == m.Experts && distance > 0 && distance%size == 0
	for i, p := range m.Parts {
		even = even && p.File == first.File && p.offset() == first.offset()+i*distance
	}
	if !even {
		defer m.Rest()
		return m.Joined().Parts[0], 1
	}
	step = distance / size
	blocks := (m.Experts-1)*step + 1
	return Part{first.Type, blocks * first.Rows, first.File.Bytes[first.offset():][:blocks*size], first.File}, step
}

// offset is where the part starts in its file, or 0 if it has none.
func (p Part) offset() int {
	if p.File == nil {
		return 0
	}
	return int(uintptr(unsafe.Pointer(&p.Bytes[0])) - uintptr(unsafe.Pointer(&p.File.Bytes[0])))
}
