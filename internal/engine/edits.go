package engine

import (
	"slices"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/yat/nn"
)

// packEdits folds all the batch's edits of a site into one scale and one shift,
// each [B or 1, T or 1, width], so that their number costs nothing and compiles
// nothing. With lastOnly they cover only each row's last position.
func (b *batch) packEdits(site nn.Site, lastOnly bool) []device.Array {
	length, shared := 1, true
	for _, row := range b.rows {
		for _, edit := range row.Edits {
			if edit.Site == site && edit.Position != nn.Everywhere && !lastOnly {
				length = b.length
			}
		}
		first := b.rows[0]
		shared = shared && row.SharesEdits(first) && row.First() == first.First() && len(row.Tokens) == len(first.Tokens)
	}
	rows, height := b.rows, b.height
	if shared {
		rows, height = rows[:1], 1
	}
	room := b.Axes(site, b.length)
	width := room.Width()
	scale, shift := slices.Repeat([]float32{1}, height*length*width), make([]float32, height*length*width)
	for i, row := range rows {
		start := row.First()
		if lastOnly {
			start = len(row.Tokens) - 1
		}
		for _, edit := range row.Edits {
			if edit.Site != site {
				continue
			}
			for t := range length {
				if at := (i*length + t) * width; edit.Position == nn.Everywhere || edit.Position == start+t {
					edit.After(scale[at:], shift[at:], b.Axes(site, len(row.Tokens)), room.Each)
				}
			}
		}
	}
	return []device.Array{b.Device.Share(scale, height, length, width), b.Device.Share(shift, height, length, width)}
}
