package verbs

import (
	"context"
	"fmt"

	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
)

const evalDetails = `It scores all of the text. If yatbox trained the model on that text, it scores only the tenth ` +
	`that was held out.`

type evalRequest struct {
	Corpus
	HeldOut bool `json:"held_out,omitempty" doc:"Score only that tenth on any model, to compare it with a trained one."`
}

type evaluation struct {
	*yat.Evaluation
	Backend backend.Name `json:"backend"`
}

func (e *evaluation) String() string {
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
	text, counted, err := r.Whole(ctx, model)
	if err != nil {
		return nil, err
	}
	score := model.Evaluate
	if r.HeldOut {
		score = model.EvaluateHeldOut
	}
	scored, err := score(ctx, text)
	if err != nil {
		return nil, err
	}
	counted(scored.TextTokens)
	return &evaluation{scored, runtime.Backend().Kind}, nil
}
