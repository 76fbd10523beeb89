package whitebox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/internal/stream"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Position says which tokens of a prompt are recorded.
type Position string

// The positions. The mean leaves out the model's sink.
const (
	LastPosition Position = "last"
	MeanPosition Position = "mean"
	AllPositions Position = "all"
)

var positions = map[Position]string{
	LastPosition: "for each prompt's last token",
	MeanPosition: "as each prompt's mean",
	AllPositions: "for every token of each prompt",
}

func (r RecordRequest) planPrompts(rec *recorder) (err error) {
	rec.Position = cmp.Or(r.Position, LastPosition)
	switch {
	case positions[rec.Position] == "":
		return fmt.Errorf("unknown position %q; use last, mean or all", r.Position)
	case r.Site.Kind == yat.Pattern:
		return errors.New("the pattern differs in shape between prompts; " +
			"record it on a text, or ask attention for one prompt's")
	case r.Window != 0:
		return errors.New("a window is for a text, and each prompt runs whole; leave it out")
	case len(rec.Layers) == 0:
		rec.Layers = []int{r.Site.Layer}
	}
	var prompts [][]int32
	var places, lengths []int32
	_, rec.Skipped, err = records.Sift(r.Prompts, func(e *data.Example) error {
		prompt := yat.Text{Prompt: e.Text, Messages: e.Messages, Chat: r.Chat, System: r.System}
		tokens, err := stream.Whole(rec.model, prompt.Followed(rec.model, e.Completion))
		if err != nil {
			return err
		} else if e.IsPair() {
			return errors.New("it is a pair; give each side as a record of its own")
		}
		prompts = append(prompts, tokens)
		places = append(places, int32(e.Record-1))
		lengths = append(lengths, int32(len(tokens)))
		return nil
	})
	if len(prompts) > 0 {
		rec.Start = yat.Spell(rec.model, prompts[0][:rec.model.Started(prompts[0])]...)
	}
	rec.metadata = map[string]string{"position": string(rec.Position)}
	rec.lists = map[string][]int32{"records": places, "lengths": lengths}
	rec.run = func(ctx context.Context, add func([]int32, []*yat.Tensor) error) error {
		return rec.runPrompts(ctx, prompts, add)
	}
	return err
}

// runPrompts gives add each prompt's recorded tokens, and a matrix of each site.
func (r *recorder) runPrompts(ctx context.Context, prompts [][]int32, add func([]int32, []*yat.Tensor) error) error {
	width := 0
	for _, site := range r.sites {
		width += r.model.Axes(site, 0).Width()
	}
	recorded := func(tokens []int32) []int32 {
		if r.Position == AllPositions {
			return tokens
		}
		return tokens[len(tokens)-1:]
	}
	size := func(tokens []int32) int { return width * len(recorded(tokens)) }
	for _, rows := range stream.Prompts(ctx, prompts, size) {
		e := yat.Experiment{Rows: rows}
		readout := r.readout(rows)
		for _, site := range r.sites {
			readout.Site = site
			e.Readouts = append(e.Readouts, readout)
		}
		results, err := r.model.Measure(ctx, e)
		if err != nil {
			return err
		}
		from := 0
		for _, row := range rows {
			tokens := recorded(row.Tokens)
			vectors := make([]*yat.Tensor, len(results))
			for s, result := range results {
				result.Values() // Reading it whole first makes each slice cheap.
				vectors[s] = result.Slice(from, from+len(tokens))
			}
			if err := add(tokens, vectors); err != nil {
				return err
			}
			from += len(tokens)
		}
	}
	return nil
}

// readout selects the positions of the rows to record. The caller sets its site.
func (r *recorder) readout(rows []yat.Row) yat.Readout {
	switch r.Position {
	case LastPosition:
		return yat.Readout{At: nn.LastOf(rows), Reduce: r.reduction()}
	case AllPositions:
		return yat.Readout{Reduce: r.reduction()}
	}
	spans := nn.LastOf(rows)
	for i := range spans {
		spans[i].From = min(r.model.Sink(), spans[i].From)
	}
	return yat.Readout{At: spans, Reduce: nn.SpanMeans(spans)}
}
