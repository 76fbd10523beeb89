// Command yatbox trains Yat transformers, and reads, attributes, edits and
// probes the feed-forward memories of those and of GPT-2.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/yat/backend"
)

type commands struct {
	Backend backend.Name `help:"auto, xla:cuda, xla:cpu or go." default:"auto" env:"YATBOX_BACKEND"`
	JSON    bool         `help:"Print one JSON object."`

	Tour      tourCommand      `cmd:"" group:"Start here" help:"Read, attribute, amplify and probe a model."`
	Doctor    doctorCommand    `cmd:"" group:"Start here" help:"Say which backends work here, and how to get the rest."`
	Train     trainCommand     `cmd:"" group:"Train and run" help:"Train a character model."`
	Eval      evalCommand      `cmd:"" group:"Train and run" help:"Measure the validation loss."`
	Generate  generateCommand  `cmd:"" group:"Train and run" help:"Continue a prompt."`
	Calibrate calibrateCommand `cmd:"" group:"Train and run" help:"Calibrate novelty on a corpus."`
	Read      readCommand      `cmd:"" group:"Look inside" help:"Show what slots write."`
	Attribute attributeCommand `cmd:"" group:"Look inside" help:"Split a logit over heads and slots."`
	Contexts  contextsCommand  `cmd:"" group:"Look inside" help:"Show what fires each slot."`
	Peak      peakCommand      `cmd:"" group:"Look inside" help:"Measure the peak weight of each token of a text."`
	Novelty   noveltyCommand   `cmd:"" group:"Look inside" help:"Score how unfamiliar a text is."`
	Lens      lensCommand      `cmd:"" group:"Look inside" help:"Show the prediction after each layer."`
	Trace     traceCommand     `cmd:"" group:"Look inside" help:"Find where a fact is kept, by causal tracing."`
	SAE       saeCommand       `cmd:"" group:"Look inside" help:"Train a sparse autoencoder."`
	Remember  rememberCommand  `cmd:"" group:"Edit" help:"Write new slots that continue a prompt as told."`
	Forget    forgetCommand    `cmd:"" group:"Edit" help:"Remove remembered slots."`
	Edit      editCommand      `cmd:"" group:"Edit" help:"Change facts with ROME or MEMIT, and save a patch."`
	Layers    layersCommand    `cmd:"" group:"Edit" help:"Score ROME in each layer, one fact at a time."`
}

const description = `yatbox opens the feed-forward half of a transformer.

Layers and slots count from 0. In a prompt or token, \n is a newline, \t a tab and \\ a backslash.`

func main() { os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) (status int) {
	if len(args) == 0 {
		args = []string{"--help"}
	}
	var given commands
	helped := false
	parser := kong.Must(&given, kong.Name("yatbox"), kong.Description(description), kong.Writers(stdout, stderr),
		kong.WithHyphenPrefixedParameters(true), kong.ConfigureHelp(kong.HelpOptions{Compact: true}), kong.Exit(func(int) { helped = true }))
	command, err := parser.Parse(args)
	if helped {
		return 0
	}
	if err != nil {
		err = fmt.Errorf("%w; see yatbox --help", err)
	} else {
		s := &session{ctx: context.Background(), backend: given.Backend, json: given.JSON, stdin: stdin, stdout: stdout, stderr: stderr}
		defer s.close()
		err = execute(command, s)
	}
	if err != nil {
		fmt.Fprintln(stderr, "yatbox:", strings.ReplaceAll(data.Printable(err.Error()), "\n", " "))
		return 1
	}
	return 0
}

// execute runs a command, which ends at the first error given to must or check.
func execute(command *kong.Context, s *session) (err error) {
	defer device.Catch(&err)
	return command.Run(s)
}

func must[T any](value T, err error) T { return device.Must(value, err) }

func check(err error) { device.Check(err) }
