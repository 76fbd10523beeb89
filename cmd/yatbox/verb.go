package main

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/chat"
	"github.com/yatbox/yatbox/internal/verbs"
	"github.com/yatbox/yatbox/whitebox/circuit"
)

// A verbCommand is a verb of package verbs, with its request as flags.
type verbCommand struct {
	modelFlags
	kong.Plugins // the request, and then a forceFlag if that has outputs

	verb  verbs.Verb
	force forceFlag
}

type forceFlag struct {
	Force bool `help:"Replace files that exist."`
}

// grammar makes a command of each verb.
func (s *session) grammar() []kong.Option {
	options := []kong.Option{
		kong.TypeMapper(reflect.TypeFor[string](), parsed(func(text string) (string, error) { return escapes.Replace(text), nil })),
		kong.TypeMapper(reflect.TypeFor[circuit.Unit](), parsed(circuit.ParseUnit)),
		kong.TypeMapper(reflect.TypeFor[circuit.Head](), parsed(circuit.ParseHead)),
		kong.TypeMapper(reflect.TypeFor[verbs.Steering](), parsed(verbs.ParseSteering)),
		kong.TypeMapper(reflect.TypeFor[[]data.Message](), parsed(func(path string) ([]data.Message, error) {
			s.messages = path
			return chat.ReadMessages(path)
		})),
		kong.PostBuild(func(k *kong.Kong) error {
			slices.SortStableFunc(k.Model.Children, func(a, b *kong.Node) int { return jobOf(a) - jobOf(b) })
			return kong.Visit(k.Model, func(node kong.Visitable, next kong.Next) error {
				if value, ok := node.(*kong.Value); ok {
					value.OrigHelp = cmp.Or(value.OrigHelp, value.Tag.Get("doc"))
					value.Help = value.OrigHelp
				}
				return next(nil)
			})
		}),
	}
	for _, job := range verbs.All {
		for _, verb := range job.Verbs {
			c := &verbCommand{verb: verb, Plugins: kong.Plugins{reflect.New(verb.Request).Interface()}}
			if len(verbs.Outputs(verb.Request)) > 0 {
				c.Plugins = append(c.Plugins, &c.force)
			}
			options = append(options, kong.DynamicCommand(verb.Name, verb.Summary, job.Title, c))
		}
	}
	return options
}

func jobOf(command *kong.Node) int {
	return slices.IndexFunc(verbs.All, func(job verbs.Job) bool { return job.Title == command.Group.Title })
}

// escapes are those of text on the command line. Any other backslash is itself.
var escapes = strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\\`, `\`)

func parsed[T any](parse func(string) (T, error)) kong.MapperFunc {
	return func(ctx *kong.DecodeContext, target reflect.Value) error {
		var text string
		if err := ctx.Scan.PopValueInto("text", &text); err != nil {
			return err
		}
		value, err := parse(text)
		target.Set(reflect.ValueOf(value))
		return err
	}
}

// checkMinimums refuses a 0 that the library would take to mean its default.
func checkMinimums(command *kong.Context) error {
	for _, step := range command.Path {
		if flag := step.Flag; flag != nil && flag.Tag.Has("minimum") {
			if least, _ := flag.Tag.GetInt("minimum"); flag.Target.Int() < least {
				return fmt.Errorf("--%s: %d is too few; give %d or more", flag.Name, flag.Target.Int(), least)
			}
		}
	}
	return nil
}

func (c *verbCommand) Run(s *session) error {
	request := c.Plugins[0]
	if err := s.claim(c.force.Force, &c.modelFlags); err != nil {
		return err
	}
	if err := verbs.Prepare(request); err != nil {
		return err
	}
	model, err := c.load(s, request)
	if err != nil {
		return err
	}
	result, err := c.verb.Run(s.ctx, model, request)
	if err != nil {
		return err
	}
	return s.print(result.(fmt.Stringer), nil)
}
