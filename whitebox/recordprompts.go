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
	LastPosition: "for each prompt's last token", MeanPosition: "as each prompt's mean", AllPositions: "for every token of each prompt",
}

func (r RecordRequest) planPrompts(rec *recorder) (err error) {
	switch rec.Position = cmp.Or(r.Position, LastPosition); {
	case positions[rec.Position] == "":
		return fmt.Errorf("unknown position %q; use last, mean or all", r.Position)
	case r.Site.Kind == yat.Pattern:
		return errors.New("the pattern differs in shape between prompts; record it on a text, or ask attention for one prompt's")
	case r.Window != 0:
		return errors.New("a window is for a text, and each prompt runs whole; leave it out")
	case len(rec.Layers) == 0:
		rec.Layers = []int{r.Site.Layer}
	}
	var prompts [][]int32
	var starts []int
	var places, lengths []int32
	_, rec.Skipped, err = records.Sift(r.Prompts, func(e *data.Example) error {
		prompt := yat.Text{Prompt: e.Text, Messages: e.Messages, Chat: r.Chat, System: r.System}
		tokens, err := stream.Whole(rec.model, prompt.Followed(rec.model, e.Completion))
		if err != nil {
			return err
		} else if e.IsPair() {
			return errors.New("it is a pair; give each side as a record of its own")
		}
		prompts, places, lengths = append(prompts, tokens), append(places, int32(e.Record-1)), append(lengths, int32(len(tokens)))
		if rec.Position != LastPosition {
			starts = append(starts, 0)
		}
		return nil
	})
	if len(prompts) > 0 {
		rec.Start = yat.Spell(rec.model, prompts[0][:rec.model.Started(prompts[0])]...)
	}
	rec.metadata = map[string]string{"position": string(rec.Position)}
	rec.lists = map[string][]int32{"records": places, "lengths": lengths}
	rec.run = func(ctx context.Context, add func([]int32, []*yat.Tensor) error) error {
		return stream.Prompts(ctx, rec.model, prompts, starts, rec.sites, func(i int, vectors []*yat.Tensor) error {
			length := len(prompts[i])
			for s := 0; s < len(vectors) && rec.Position == MeanPosition; s++ {
				vectors[s] = yat.Matrix(vectors[s].Slice(min(rec.model.Sink(), length-1), length).MeanRow())
			}
			return add(prompts[i][length-vectors[0].Rows():], vectors)
		})
	}
	return err
}
