package verbs

import (
	"context"
	"fmt"

	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
)

const evalDetails = `It scores all of the text. If yatbox trained the model on that text, it scores only the tenth ` +
	`that was held out.

A model that is changed, as by --patch or --steer, is compared with its original: the two losses, the divergence, ` +
	`and the passages that moved most.`

type evalRequest struct {
	Corpus
	HeldOut bool `json:"held_out,omitempty" doc:"Score only that tenth on any model, to compare it with a trained one."`

	Base
	Passages int `json:"passages,omitempty" default:"5" minimum:"0" maximum:"1000" placeholder:"N" doc:"The most to list."`
}

type evaluation struct {
	*yat.Evaluation
	Backend backend.Name `json:"backend"`

	// These are set if the model is compared with its original, as in a [yat.Comparison].
	Original   *yat.Evaluation `json:"original,omitempty"`
	Divergence *float64        `json:"divergence,omitempty"`
	Agreement  *float64        `json:"agreement,omitempty"`
	Passages   []yat.Passage   `json:"passages,omitempty"`
}

func (e *evaluation) String() string {
	text := e.loss()
	if e.Original == nil {
		return text
	}
	text += fmt.Sprintf("\nthe original has %.4f, so the change is %+.4f", e.Original.Loss, e.Loss-e.Original.Loss)
	text += fmt.Sprintf("\ndivergence %.4g nats a token; the same token is likeliest at %.1f%% of them",
		*e.Divergence, 100**e.Agreement)
	if len(e.Passages) > 0 {
		text += "\n\ndivergence  after, and the likeliest token there"
	}
	for _, p := range e.Passages {
		text += fmt.Sprintf("\n%10.4f  %q  %q → %q",
			p.Divergence, p.Text, p.OriginalPrediction.Token, p.Prediction.Token)
	}
	return text
}

func (e *evaluation) loss() string {
	loss := fmt.Sprintf("loss %.4f (%.3f bits per byte)", e.Loss, e.BitsPerByte)
	switch {
	case e.HeldOut:
		return fmt.Sprintf("validation %s on %d held-out tokens of %d", loss, e.Tokens, e.TextTokens)
	case e.Tokens < e.TextTokens:
		return fmt.Sprintf("%s on all %d tokens after the first", loss, e.Tokens)
	}
	return fmt.Sprintf("%s on all %d tokens", loss, e.Tokens)
}

func evaluate(ctx context.Context, model *yat.Model, r evalRequest) (*evaluation, error) {
	runtime, err := model.Runtime()
	if err != nil {
		return nil, err
	}
	original, err := r.Open(ctx, model)
	if err != nil {
		return nil, err
	}
	text, counted, err := r.Whole(ctx, model)
	if err != nil {
		return nil, err
	}
	e := &evaluation{Backend: runtime.Backend().Kind}
	switch {
	case original != nil:
		err = e.compare(ctx, model, original, text, yat.CompareOptions{HeldOut: r.HeldOut, Passages: r.Passages})
	case r.HeldOut:
		e.Evaluation, err = model.EvaluateHeldOut(ctx, text)
	default:
		e.Evaluation, err = model.Evaluate(ctx, text)
	}
	if err != nil {
		return nil, err
	}
	counted(e.TextTokens)
	return e, nil
}

func (e *evaluation) compare(ctx context.Context, model, original *yat.Model, text string, o yat.CompareOptions) error {
	c, err := yat.Compare(ctx, model, original, text, o)
	if err != nil {
		return err
	}
	e.Evaluation = c.Evaluation
	e.Original = c.Original
	e.Divergence = &c.Divergence
	e.Agreement = &c.Agreement
	e.Passages = c.Passages
	return nil
}
