package teach

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/teach/internal/prompts"
	"github.com/yatbox/yatbox/yat"
)

// EvaluateSingly makes each ROME edit alone on the unedited model, and scores it
// on its own fact, as the paper does. Loss is a mean over the first three edits.
func EvaluateSingly(ctx context.Context, model *yat.Model, facts []Fact, o Options) (_ Scores, err error) {
	if o, err = o.resolved(model); err != nil {
		return Scores{}, err
	}
	if o.Method != ROME {
		return Scores{}, errors.New("only ROME edits are scored singly; score other methods with Edit and Evaluate")
	}
	facts, skipped, err := editable(model, facts)
	if err != nil {
		return Scores{}, err
	}
	all, err := newEvaluation(model, facts, false)
	if err != nil {
		return Scores{}, err
	}
	e, err := o.editor(ctx, model, facts[:1])
	if err != nil {
		return Scores{}, err
	}
	updates, err := e.alone(ctx, facts)
	if err != nil {
		return Scores{}, err
	}
	var outcomes []outcome
	withLoss := min(len(facts), 3)
	meanLoss := 0.0
	for i, update := range updates {
		edited, err := model.WithUpdates(update)
		if err != nil {
			return Scores{}, err
		}
		ofFact := slices.DeleteFunc(slices.Clone(all), func(p testPrompt) bool { return p.factIndex != i })
		some, err := ofFact.run(ctx, edited, prompts.Quiet)
		if err != nil {
			return Scores{}, err
		}
		outcomes = append(outcomes, some...)
		if i < withLoss {
			loss, err := ordinaryLoss(ctx, edited)
			if err != nil {
				return Scores{}, err
			}
			meanLoss += loss / float64(withLoss)
		}
		progress.Of(ctx, "scoring")(i+1, len(facts))
	}
	scores := all.scores(outcomes, meanLoss)
	scores.Skipped = skipped
	return scores, nil
}

// alone returns ROME's update for each fact, as if it were the only one.
func (e *editor) alone(ctx context.Context, facts []Fact) (updates []yat.Update, err error) {
	for some := range slices.Chunk(facts, searchedTogether) {
		var requests []request
		for i := range some {
			requests = append(requests, requestsOf(e.model, some[i:i+1])...)
		}
		factors, err := e.rankOne(ctx, e.model, requests)
		if err != nil {
			return nil, err
		}
		for i := range some {
			updates = append(updates, e.updateOf(factors.Row(i)))
		}
		progress.Of(ctx, "editing")(len(updates), len(facts))
	}
	return updates, nil
}

// LayerScores are the scores of an edit in one layer.
type LayerScores struct {
	Layer int `json:"layer"`
	Scores
}

func (l LayerScores) String() string { return fmt.Sprintf("layer %2d  %s", l.Layer, l.Scores) }

// MarshalJSON keeps the layer, which the method of [Scores] would drop.
func (l LayerScores) MarshalJSON() ([]byte, error) { return l.marshal(&l.Layer) }

// A Sweep is the scores of the unedited model, and of an edit in each layer.
type Sweep struct {
	Before  Scores          `json:"before"`
	Layers  []LayerScores   `json:"layers"`
	Skipped records.Skipped `json:"skipped"`
}

func (s *Sweep) String() string {
	return fmt.Sprintf("unedited  %s\n%s%s", s.Before, show.Lines(s.Layers), s.Skipped.Note())
}

// SweepLayers scores edits in each of o.Layers, or in every layer: ROME's singly,
// as [EvaluateSingly] does, and the other methods' all at once. Edit where the
// score is highest, and with MEMIT in the layers around it.
func SweepLayers(ctx context.Context, model *yat.Model, facts []Fact, o Options) (_ *Sweep, err error) {
	layers := o.Layers
	if len(layers) == 0 {
		layers = vec.Range(model.Config().Layers)
	}
	in := func(layer int) Options {
		o.Layers = []int{layer}
		return o
	}
	for _, layer := range layers {
		if _, err := in(layer).resolved(model); err != nil {
			return nil, err
		}
	}
	sweep := &Sweep{}
	if facts, sweep.Skipped, err = editable(model, facts); err != nil {
		return nil, err
	}
	for _, layer := range layers {
		named := progress.With(ctx, func(stage string, done, total int) {
			progress.Of(ctx, fmt.Sprintf("layer %d, %s", layer, stage))(done, total)
		})
		scores, err := in(layer).scoreEdit(named, model, facts)
		if err != nil {
			return nil, err
		}
		sweep.Layers = append(sweep.Layers, LayerScores{layer, scores})
	}
	sweep.Before, err = Evaluate(ctx, model, facts)
	return sweep, err
}

func (o Options) scoreEdit(ctx context.Context, model *yat.Model, facts []Fact) (Scores, error) {
	if o.Method == "" || o.Method == ROME {
		return EvaluateSingly(ctx, model, facts, o)
	}
	edited, err := Edit(ctx, model, facts, o)
	if err != nil {
		return Scores{}, err
	}
	return Evaluate(ctx, edited.Model, facts)
}
