// Command yatbox trains Yat transformers, and reads, attributes, edits and
// probes the feed-forward memories of those and of pretrained models.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/kong"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/yat/backend"
)

type commands struct {
	Backend backend.Name     `help:"auto, xla:cuda, xla:cpu or go." default:"auto" env:"YATBOX_BACKEND"`
	Devices int              `minimum:"1" placeholder:"N" env:"YATBOX_DEVICES" help:"${devices_help}"`
	JSON    bool             `help:"Print one JSON object."`
	Traffic bool             `help:"Count the launches, compilations and bytes that the device costs."`
	Version kong.VersionFlag `help:"Print the version."`

	// These are no verbs, as they ask nothing of a model.
	Serve  serveCommand  `cmd:"" group:"Start here" help:"Explore a model in a browser."`
	Doctor doctorCommand `cmd:"" group:"Start here" help:"Say which backends work here, and how to get the rest."`
	Train  trainCommand  `cmd:"" group:"Train" help:"Train a model of characters or words."`
	Task   taskCommand   `cmd:"" group:"Ask why" help:"Print a built-in task, to read or edit."`
}

type taskCommand struct {
	Name string `arg:"" enum:"ioi,greater-than,agreement" help:"ioi, greater-than or agreement."`
}

func (c *taskCommand) Run(s *session) error { return s.print(circuit.OpenTask(c.Name)) }

const description = `yatbox opens the feed-forward half of a transformer.

Layers and slots count from 0. In a prompt or token, \n is a newline, \t a tab and \\ a backslash.
A token can also be given by its number, as in id:198.`

func main() {
	memory.PaceCollector()
	ctx := untilInterrupted(os.Stderr)
	os.Exit(run(ctx, os.Args[1:], interruptible{ctx, os.Stdin}, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) (status int) {
	s := newSession(ctx, stdin, stdout, stderr)
	defer s.close()
	command, err := s.parse(args)
	if command != nil && err == nil {
		err = command.Run(s)
	}
	if err == nil {
		return 0
	}
	message := strings.ReplaceAll(show.Printable(err.Error()), "\n", " ")
	if ctx.Err() == nil {
		s.fail(message)
		return 1
	}
	for _, cause := range []error{context.Cause(ctx), context.Canceled} {
		message = strings.ReplaceAll(message, cause.Error(), "interrupted")
	}
	s.fail(message)
	return interruptedStatus
}

// parse fills in the session's flags. It returns no command if it has answered --help or --version.
func (s *session) parse(args []string) (*kong.Context, error) {
	if len(args) == 0 || args[0] == "help" {
		args = append(slices.Clone(args[min(len(args), 1):]), "--help")
	}
	for _, arg := range args {
		if !utf8.ValidString(arg) {
			return nil, fmt.Errorf("the argument %q is not valid UTF-8; set the terminal to UTF-8, "+
				"or give a token by its number, as in id:232", arg)
		}
	}
	var given commands
	answered := false
	options := append(s.grammar(),
		kong.Name("yatbox"),
		kong.Description(description),
		kong.Writers(s.stdout, s.stderr),
		kong.Vars{"version": version()},
		longHelp,
		kong.WithHyphenPrefixedParameters(true),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.Exit(func(int) { answered = true }),
	)
	command, err := kong.Must(&given, options...).Parse(args)
	if answered {
		return nil, nil
	}
	if err != nil {
		help := "yatbox"
		if parsing, ok := errors.AsType[*kong.ParseError](err); ok && parsing.Context.Selected() != nil {
			help += " " + parsing.Context.Selected().Name
		}
		return nil, fmt.Errorf("%w; see %s --help", err, help)
	}
	s.backend = given.Backend
	s.devices = given.Devices
	if given.Traffic {
		s.trafficBefore = new(device.TotalTraffic())
	}
	s.front.Person = !given.JSON
	s.values = slices.Clone(command.Selected().Positional)
	for _, flag := range command.Selected().Flags {
		s.values = append(s.values, flag.Value)
	}
	return command, cmp.Or(checkRepeats(command), checkMinimums(command))
}

// version is the release or the commit that Go stamped on this binary.
func version() string {
	release := "(devel)"
	if build, ok := debug.ReadBuildInfo(); ok {
		release = cmp.Or(build.Main.Version, release)
	}
	return fmt.Sprintf("yatbox %s, %s, %s/%s", release, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
