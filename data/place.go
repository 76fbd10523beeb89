package data

import (
	"iter"

	"github.com/yatbox/yatbox/data/records"
)

// A Piece is some of a [Text], and the line of its file on which it starts.
type Piece struct {
	Text, File string
	Line       int
	// Record says that it is a record's text, whose line breaks are not the file's.
	Record bool
}

// Pieces yields the whole text with its places. Use either this or Read.
func (t *Text) Pieces() iter.Seq2[Piece, error] {
	return func(yield func(Piece, error) bool) {
		t.pieces(func(text string, err error) bool {
			piece := t.at
			piece.Text = text
			return yield(piece, err)
		})
	}
}

// PiecesOf is [Text.Pieces] for a string that stands for the file of some name.
func PiecesOf(name, text string) iter.Seq2[Piece, error] {
	return func(yield func(Piece, error) bool) { yield(Piece{Text: text, File: name, Line: 1}, nil) }
}

// placed notes each record's place as it passes.
func (t *Text) placed(name string, all iter.Seq[records.Record]) iter.Seq[records.Record] {
	return func(yield func(records.Record) bool) {
		all(func(r records.Record) bool {
			t.at = Piece{File: name, Line: r.Line, Record: true}
			return yield(r)
		})
	}
}
