package main

import (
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

// Help is the paragraph that kong shows for the command.
func (c *verbCommand) Help() string { return c.verb.Details }

// grammar makes a command of each verb, and tells kong how to read the types of their flags.
func (s *session) grammar() []kong.Option {
	options := []kong.Option{
		parsedBy(func(text string) (string, error) { return escapes.Replace(text), nil }),
		parsedBy(circuit.ParseUnit),
		parsedBy(circuit.ParseHead),
		parsedBy(verbs.ParseSteering),
		parsedBy(verbs.ParseRemoval),
		parsedBy(s.messageReader()),
		kong.PostBuild(arrangeHelp),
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

// messageReader returns the parser of --messages. Each time that the flag is given, its file adds to the chat.
func (s *session) messageReader() func(path string) ([]data.Message, error) {
	var all []data.Message
	return func(path string) ([]data.Message, error) {
		s.messageFiles = append(s.messageFiles, path)
		messages, err := chat.ReadMessages(path)
		all = append(all, messages...)
		return all, err
	}
}

// arrangeHelp lists the commands in the order of their jobs, and gives a flag its doc tag as its help.
func arrangeHelp(k *kong.Kong) error {
	slices.SortStableFunc(k.Model.Children, func(a, b *kong.Node) int { return jobOf(a) - jobOf(b) })
	return kong.Visit(k.Model, func(node kong.Visitable, next kong.Next) error {
		if value, ok := node.(*kong.Value); ok && value.Tag.Has("doc") {
			value.OrigHelp = value.Tag.Get("doc")
			value.Help = value.OrigHelp
		}
		return next(nil)
	})
}

func jobOf(command *kong.Node) int {
	return slices.IndexFunc(verbs.All, func(job verbs.Job) bool { return job.Title == command.Group.Title })
}

// escapes are those of text on the command line. Any other backslash is itself.
var escapes = strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\\`, `\`)

// parsedBy has kong read every flag of a type with a function.
func parsedBy[T any](parse func(string) (T, error)) kong.Option {
	mapper := func(ctx *kong.DecodeContext, target reflect.Value) error {
		var text string
		if err := ctx.Scan.PopValueInto("text", &text); err != nil {
			return err
		}
		value, err := parse(text)
		target.Set(reflect.ValueOf(value))
		return err
	}
	return kong.TypeMapper(reflect.TypeFor[T](), kong.MapperFunc(mapper))
}

// checkRepeats refuses a flag that has room for one value and is given two, since kong would keep only the last.
func checkRepeats(command *kong.Context) error {
	seen := map[string]string{}
	var before []string
	for _, step := range command.Path {
		after := step.Remainder()
		words := before[:max(len(before)-len(after), 0)]
		before = after
		if step.Flag == nil || step.Resolved || accumulates(step.Flag) {
			continue
		}
		name := "--" + step.Flag.Name
		_, value, _ := strings.Cut(strings.Join(words, "="), "=")
		if step.Flag.IsMap() { // It has room for one value of each key.
			key, _, _ := strings.Cut(value, "=")
			name += " " + key + "="
		}
		if earlier, repeated := seen[name]; repeated && earlier != value {
			return fmt.Errorf("%s is given twice, as %q and as %q; give one of them", name, earlier, value)
		}
		seen[name] = value
	}
	return nil
}

// accumulates reports whether a flag keeps all its values when it is repeated.
func accumulates(flag *kong.Flag) bool {
	_, says := flag.Target.Interface().(interface{ Accumulates() })
	return says || flag.IsSlice()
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
	if err := s.claim(c.force.Force, request, &c.modelFlags); err != nil {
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
