package main

import (
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/yat"
)

type runCommands struct {
	Generate generateCommand `cmd:"" help:"Continue a prompt."`
}

type generateCommand struct {
	modelFlags
	Prompt      typed           `required:"" placeholder:"P" help:"The text to continue."`
	Tokens      int             `default:"200" help:"The most tokens to add."`
	Endless     bool            `help:"Go on past the model's end token."`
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
	Text string `json:"text"`
}

func (g generated) String() string { return g.Text }

func (c *generateCommand) Run(s *session) error {
	model, err := c.load(s)
	if err != nil {
		return err
	}
	var row yat.Row
	if row.Tokens, err = model.Encode(c.Prompt.String()); err != nil {
		return err
	}
	for _, a := range c.Amplify {
		edit, err := model.Gain(a.layer, a.slot, a.gain)
		if err != nil {
			return err
		}
		row.Edits = append(row.Edits, edit)
	}
	pieces := model.Write(s.ctx, row, yat.Sampling{Tokens: c.Tokens, Temperature: c.Temperature, Seed: c.Seed, Endless: c.Endless})
	if !s.json {
		return printAsItComes(s.stdout, c.Prompt.String(), pieces)
	}
	var text strings.Builder
	for piece, err := range pieces {
		if text.WriteString(piece); err != nil {
			return err
		}
	}
	return s.print(generated{text.String()}, nil)
}

// printAsItComes stops the work when nobody reads. It holds the prompt back until the
// first piece, so that a request that is refused prints nothing.
func printAsItComes(to io.Writer, prompt string, pieces iter.Seq2[string, error]) error {
	for piece, err := range pieces {
		if err == nil {
			_, err = io.WriteString(to, data.Printable(prompt+piece))
			prompt = ""
		} else if prompt == "" {
			fmt.Fprintln(to) // The error gets a line of its own.
		}
		if err != nil {
			return err
		}
	}
	_, err := fmt.Fprintln(to, data.Printable(prompt))
	return err
}
