package main

import (
	"fmt"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

type runCommands struct {
	Generate generateCommand `cmd:"" help:"Continue a prompt."`
}

type generateCommand struct {
	modelFlags
	Prompt      typed           `required:"" placeholder:"P" help:"The text to continue."`
	Tokens      int             `default:"200" help:"How many tokens to add."`
	Temperature float64         `default:"0.8" help:"0 is greedy."`
	Seed        uint64          `placeholder:"S" help:"Fixes the random draws."`
	Amplify     []amplification `placeholder:"L:U=GAIN" help:"Multiply the value of slot U of layer L."`
}

type amplification struct {
	layer, slot int
	gain        float64
}

func (a *amplification) UnmarshalText(text []byte) error {
	if _, err := fmt.Sscanf(string(text)+"\n", "%d:%d=%g\n", &a.layer, &a.slot, &a.gain); err != nil {
		return fmt.Errorf("%q is not LAYER:SLOT=GAIN, such as 2:248=12", text)
	}
	return nil
}

type generated struct {
	Text   string `json:"text"`
	prompt string
}

func (g generated) String() string { return g.prompt + g.Text }

func (c *generateCommand) Run(s *session) error {
	model := c.open(s)
	for _, a := range c.Amplify {
		model = must(whitebox.Amplify(model, a.layer, a.slot, a.gain))
	}
	text, err := model.Generate(s.ctx, c.Prompt.String(), yat.Sampling{Tokens: c.Tokens, Temperature: c.Temperature, Seed: c.Seed})
	return s.print(generated{text, c.Prompt.String()}, err)
}
