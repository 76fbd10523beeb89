package yat

import (
	"fmt"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"
)

// siteEdits are a batch's edits of one site as graph inputs. Round i holds the
// i-th edit of each row, so nothing of size T × width leaves the host.
type siteEdits []editRound

type editRound struct {
	position     input // [B, 1]
	scale, shift input // [B, 1, width]
	// edit is the index of the round's edit within each row's Edits, or -1.
	edit []int
}

func (b *batch) packEdits(p *program, site Site) siteEdits {
	var rounds [][]int
	for i, row := range b.rows {
		round := 0
		for j, edit := range row.Edits {
			if edit.Site != site {
				continue
			}
			if round == len(rounds) {
				rounds = append(rounds, slices.Repeat([]int{-1}, b.height))
			}
			rounds[round][i] = j
			round++
		}
	}
	if len(rounds) == 0 {
		return nil
	}
	fmt.Fprint(&p.name, " edit ", site.Kind, len(rounds))
	width := b.model.widthAt(site)
	edits := make(siteEdits, len(rounds))
	for round, chosen := range rounds {
		position := make([]int32, b.height)
		scale, shift := Filled(1, b.height, width), Filled(0, b.height, width)
		for i, j := range chosen {
			if j >= 0 {
				edit := b.rows[i].Edits[j]
				position[i] = int32(edit.Position)
				copy(scale.Row(i), edit.Scale)
				copy(shift.Row(i), edit.Shift)
			}
		}
		edits[round] = editRound{
			p.ints(position, b.height, 1),
			p.floats(scale.values, b.height, 1, width),
			p.floats(shift.values, b.height, 1, width),
			chosen,
		}
	}
	return edits
}

// apply edits h [B, T, U], which holds the site's entries from first on, at positions [B, T].
func (e siteEdits) apply(h, positions *Node, first int) *Node {
	part := AxisRange(first, first+h.Shape().Dim(-1))
	for _, round := range e {
		at := BroadcastToShape(round.position(), positions.Shape())
		here := Or(Equal(at, positions), Equal(at, Scalar(h.Graph(), at.DType(), Everywhere)))
		edited := Add(Mul(h, SliceAxis(round.scale(), -1, part)), SliceAxis(round.shift(), -1, part))
		// The Go backend is many times slower when Where has to broadcast its condition.
		h = Where(BroadcastToShape(InsertAxes(here, -1), shapes.Make(dtypes.Bool, h.Shape().Dimensions...)), edited, h)
	}
	return h
}
