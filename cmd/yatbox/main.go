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

	Start    startCommands `embed:"" group:"Start here"`
	Training trainCommands `embed:"" group:"Train"`
	Running  runCommands   `embed:"" group:"Run"`
	Looking  lookCommands  `embed:"" group:"Look inside"`
	Editing  editCommands  `embed:"" group:"Edit"`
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
