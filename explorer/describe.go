package explorer

import (
	"context"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/yat"
)

type description struct {
	Name        string     `json:"name"`
	Flags       []string   `json:"flags,omitempty"`
	Description string     `json:"description"`
	Backend     string     `json:"backend"`
	Config      yat.Config `json:"config"`
	Slots       []int      `json:"slots"` // in each layer
	// Characters says that each token is a character. Such a model has no subjects to hang facts on.
	Characters bool     `json:"characters"`
	Examples   []string `json:"examples"`
	// Chat says that it has a chat template.
	Chat bool `json:"chat"`
	// Base says that the server has a base model to compare it with.
	Base bool `json:"base"`
	// Thinks says that it can reason before it answers.
	Thinks bool `json:"thinks"`
	// SwitchesThinking says that a request can turn the reasoning on or off.
	SwitchesThinking bool `json:"switches_thinking"`
}

func (e *Explorer) describe(_ context.Context, model *yat.Model, _ struct{}) (*description, error) {
	runtime, err := model.Runtime()
	if err != nil {
		return nil, err
	}
	d := &description{
		Name: e.options.Name, Flags: e.options.Flags, Description: model.String(),
		Backend: string(runtime.Backend().Kind), Config: model.Config(), Examples: examples(model),
		Characters: tokenizers.IsCharacterLevel(model.Tokenizer()), Chat: tokenizers.HasChat(model.Tokenizer()),
	}
	d.Base = e.options.Base != nil
	d.Thinks = model.Thinks()
	d.SwitchesThinking = d.Thinks && tokenizers.ChatTemplate(model.Tokenizer()).SwitchesThinking()
	for layer := range d.Config.Layers {
		d.Slots = append(d.Slots, model.Slots(layer))
	}
	return d, nil
}

// examples returns one or more prompts that the model can read.
func examples(model *yat.Model) (prompts []string) {
	candidates := []string{
		"The capital of Japan is the city of",
		"The keys on the table",
		"When John and Mary went to the shops, John gave the bag to",
	}
	if tokenizers.IsCharacterLevel(model.Tokenizer()) {
		candidates = []string{"QUEEN ELIZAB", "ROMEO:\nGood morrow, my lo", "To be, or not to b"}
	}
	for _, prompt := range candidates {
		if _, err := model.Encode(prompt); err == nil {
			prompts = append(prompts, prompt)
		}
	}
	if prompts == nil {
		return []string{data.RandomText(model.Tokenizer(), 8, 0)}
	}
	return prompts
}
