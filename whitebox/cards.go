package whitebox

import (
	"context"

	"github.com/yatbox/yatbox/internal/stream"
	"github.com/yatbox/yatbox/whitebox/index"
	"github.com/yatbox/yatbox/whitebox/novelty"
	"github.com/yatbox/yatbox/yat"
)

// Package [index] documents these in full.
type (
	// A Card is what fires a slot, what it writes, and what it is worth.
	Card = index.Card
	// A Catalogue is the cards of a layer's slots on one corpus.
	Catalogue = index.Catalogue
	// ContextOptions say what [Contexts] keeps.
	ContextOptions = index.CardOptions
	// An Index tallies what fires each slot, as a text streams through a model.
	Index = index.Index
	// IndexOptions say what an [Index] keeps.
	IndexOptions = index.Options
)

// The verbs of package [index].
var (
	Contexts = index.Contexts
	NewIndex = index.New
	FiredBy  = index.FiredBy
	Ablate   = index.Ablate
)

// The verbs of package [novelty].
var (
	Calibrate     = novelty.Calibrate
	StreamNovelty = novelty.Judge
)

// Novelty is [StreamNovelty] for a text that is small enough to keep every token of.
func Novelty(ctx context.Context, model *yat.Model, text string) (report *novelty.Report, err error) {
	report = &novelty.Report{}
	request := novelty.Request{
		Text:    stream.Literal(text),
		Windows: stream.AppendTo(&report.Windows),
		Tokens:  stream.AppendTo(&report.Tokens),
	}
	if report.Verdict, err = StreamNovelty(ctx, model, request); err != nil {
		return nil, err
	}
	return report, nil
}
