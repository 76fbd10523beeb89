package verbs

import (
	"context"
	"errors"
	"fmt"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/whitebox/diff"
	"github.com/yatbox/yatbox/whitebox/plot"
	"github.com/yatbox/yatbox/yat"
)

const diffDetails = `The base is --base, or else the model without its --patch, --steer and other changes. ` +
	`Both read the same tokens, in the tuned model's chat template if it has one. With no --token, the tuned model ` +
	`replies to each prompt, and the tokens that the base finds least likely are explained. Every second prompt is ` +
	`held out, to check the leading slots by putting them back.`

// A Base is the model that another is compared with.
type Base struct {
	Base Path `json:"-" placeholder:"M" doc:"The model to compare with, such as the one that this was tuned from."`
}

// Open returns the model that was named, or else the given model's original. It returns nil if that is the same model.
func (b Base) Open(ctx context.Context, model *yat.Model) (*yat.Model, error) {
	if b.Base == "" {
		original := frontOf(ctx).Original
		if original == nil || new(original.Weights()).Same(new(model.Weights())) {
			return nil, nil
		}
		return original, nil
	}
	runtime, err := model.Runtime()
	if err != nil {
		return nil, err
	}
	base, err := yat.Open(ctx, string(b.Base))
	if err != nil {
		return nil, fmt.Errorf("--base: %w", err)
	}
	return base.On(runtime), nil
}

type diffRequest struct {
	Base
	diff.Request
	PromptsPath Path `json:"-" name:"prompts" placeholder:"F" doc:"A prompt on each line, or records with messages."`
	Fields
	Out Output `json:"-" placeholder:"P" doc:"Save the patch that puts back the slots of --revert."`
	Figure
}

func (r *diffRequest) prepare() error {
	if r.Out != "" && r.Revert == 0 {
		return errors.New("the patch needs a number of slots to put back; add --revert N")
	}
	return nil
}

// Size counts the prompts.
func (r *diffRequest) Size(*yat.Model) (count, limit int, things string) {
	return len(r.Prompts), 64, "prompts"
}

func diffModels(ctx context.Context, model *yat.Model, r diffRequest) (*diff.Difference, error) {
	base, err := r.Open(ctx, model)
	if err == nil && base == nil {
		err = errors.New("there is no model to compare with; name one with --base, or change this one")
	}
	if err == nil && r.PromptsPath != "" {
		options := data.TextOptions{Fields: r.Field, Stdin: frontOf(ctx).Stdin}
		r.Prompts, err = data.ReadPrompts(string(r.PromptsPath), options)
	}
	if err != nil {
		return nil, err
	}
	difference, err := diff.Models(ctx, model, base, r.Request)
	if err != nil {
		return nil, err
	}
	err = r.Out.save(func(path string) error {
		patch, err := difference.Revert(r.Revert)
		if err != nil {
			return err
		}
		return patch.Save(path)
	})
	return drawing(r.Figure, plot.Difference)(difference, err)
}
