package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/alecthomas/kong"
	"github.com/yatbox/yatbox/data/chat"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/verbs"
	"github.com/yatbox/yatbox/whitebox/refit"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
	"golang.org/x/sync/errgroup"
)

// modelFlags say which model a command opens, and what is applied to it.
type modelFlags struct {
	Model     verbs.Path       `placeholder:"M" help:"${model_help}"`
	Revision  string           `placeholder:"R" help:"A branch, tag or commit of a model on Hugging Face."`
	Patch     []verbs.Path     `placeholder:"P" sep:"none" help:"Apply a saved edit; repeat it for more."`
	SAE       []verbs.Path     `placeholder:"DIR" sep:"none" help:"${sae_help}"`
	Steer     []verbs.Steering `placeholder:"D=STRENGTH" sep:"none" help:"${steer_help}"`
	Remove    []verbs.Removal  `placeholder:"D" sep:"none" help:"${remove_help}"`
	BOS       *bool            `help:"Put the model's start token before each text; --bos=false leaves it out."`
	Precision string           `enum:"float32,bfloat16" default:"float32" help:"${precision_help}"`

	Think       *bool             `help:"${think_help}"`
	TemplateVar map[string]string `placeholder:"NAME=VALUE" mapsep:"none" help:"${variable_help}"`

	saved    bool // whether the command saves the whole model
	replaced bool // whether it does so over the model's own file
}

// longHelp is the help that does not fit in a field's tag.
var longHelp = kong.Vars{
	"model_help": "A model file, a GGUF file, the post's model.json, or the name or folder of a Hugging Face model " +
		"or LoRA adapter; NAME:Q4_K_M picks a GGUF file there. " +
		"Default: the built-in model; prototypes names the second.",
	"devices_help": "Split a model, or a batch in training, over this many GPUs, " +
		"or parts of the processor on xla:cpu. Default: as few as it fits in.",
	"precision_help": "bfloat16 rounds what weights of that type are multiplied by, where the hardware is faster " +
		"for it. Results then have two or three right digits.",
	"training_precision_help": "What products take: float32 or bfloat16. The weights are float32 in both. " +
		"Default: bfloat16 on a GPU.",
	"vocabulary_help": "Learn a BPE of this many tokens. Default: characters.",
	"batch_help":      "Windows in a step. Default: 1,024 tokens' worth, or more on a GPU.",
	"think_help": "Have a chat model reason before it answers; --think=false has it answer at once. " +
		"Default: as its template says.",
	"variable_help": "Set a variable of the chat template, to a value in JSON or else to a text. " +
		"Repeat it for more. date=2025-07-08 fixes the day that a template writes.",
	"sae_help": "Splice in a sparse autoencoder, a transcoder, a set of them or a refit, by its folder or its " +
		"name on Hugging Face; its slots follow the layer's own.",
	"steer_help": "Add a direction: its file, a control vector of llama.cpp's, or its name in the model. " +
		"Repeat it for more. generate sweeps strengths, as in D=0,1,2.",
	"remove_help": "Project a direction out of all that writes to the stream: its file, its name in the model, " +
		"or a JSON list of numbers or a .json file of one. Repeat it for more.",
}

// load returns the model for a request, which may be nil.
func (f modelFlags) load(s *session, request any) (*yat.Model, error) {
	model, err := f.open(s)
	if err != nil {
		return nil, err
	}
	return verbs.Steer(s.ctx, model, request, f.Steer)
}

// openWithRuntime opens the model and the session's runtime. Unless that depends on the model, they open side by side.
func (f modelFlags) openWithRuntime(s *session) (model *yat.Model, err error) {
	if s.devices != 0 {
		model, err = yat.OpenAt(s.ctx, string(f.Model), f.Revision)
		if err == nil {
			s.runtime, err = yat.NewRuntimeFor(model, s.backend, s.devices)
		}
		return model, err
	}
	var starting errgroup.Group
	starting.Go(func() (err error) {
		s.runtime, err = yat.NewRuntime(s.backend)
		return err
	})
	model, err = yat.OpenAt(s.ctx, string(f.Model), f.Revision)
	return model, cmp.Or(starting.Wait(), err)
}

// open opens the model, and applies all but the steering.
func (f modelFlags) open(s *session) (*yat.Model, error) {
	model, err := f.openWithRuntime(s)
	if err != nil {
		return nil, err
	}
	if stopped := yat.Unfinished(model); stopped != "" {
		s.note(fmt.Sprintf("%s is not finished: %s, and train --resume goes on", f.Model, stopped))
	}
	if started := s.runtime.Backend(); s.backend == backend.Auto || started.Advice != "" {
		s.note("backend: " + started.String())
	}
	if f.saved && f.SAE != nil {
		f.SAE = nil
		s.note("--sae is left out, as a saved model keeps no autoencoder; give it again with that model")
	}
	s.front.Model = filepath.Base(cmp.Or(string(f.Model), "built-in Shakespeare model"))
	model = model.On(s.runtime)
	if holder, err := model.Runtime(); err == nil && holder.Devices() > s.runtime.Devices() {
		s.note(fmt.Sprintf("the model takes %d GPUs", holder.Devices()))
	}
	if f.Precision == "bfloat16" {
		model = yat.Rough(model)
	}
	model, err = f.withVariables(model)
	if err != nil {
		return nil, err
	}
	s.front.Original = model
	model, err = f.withParts(s.ctx, model)
	if err != nil || f.BOS == nil {
		return model, err
	}
	restarted := model.WithStartToken(*f.BOS)
	if model.Written().Records == nil || slices.Equal(model.Start(), restarted.Start()) {
		return restarted, nil
	}
	retaught, err := teach.Reteach(s.ctx, restarted)
	if err != nil {
		return nil, err
	}
	return retaught.Model, nil
}

// withVariables sets the chat template's variables. It refuses one that would make no difference.
func (f modelFlags) withVariables(model *yat.Model) (*yat.Model, error) {
	template, variables := tokenizers.ChatTemplate(model.Tokenizer()), chat.Variables{}
	for _, name := range slices.Sorted(maps.Keys(f.TemplateVar)) {
		switchesThinking := name == chat.Thinking && model.Thinks()
		if !switchesThinking && !template.Reads(name) {
			return nil, fmt.Errorf("the model has no chat template that reads %q; leave that --template-var out", name)
		}
		var value any
		if json.Unmarshal([]byte(f.TemplateVar[name]), &value) != nil {
			value = f.TemplateVar[name]
		}
		variables[name] = value
	}
	switch {
	case f.Think == nil:
	case *f.Think && !model.Thinks():
		return nil, errors.New("the model does not think; leave --think out, or try HuggingFaceTB/SmolLM3-3B")
	case !*f.Think && model.Thinks() && !template.SwitchesThinking():
		return nil, errors.New("the model's chat template has no way to turn thinking off; leave --think out")
	case variables[chat.Thinking] != nil:
		return nil, fmt.Errorf("--think sets the variable %s, which --template-var sets too; give one", chat.Thinking)
	default:
		variables[chat.Thinking] = *f.Think
	}
	if len(variables) == 0 {
		return model, nil
	}
	return yat.WithTemplateVariables(model, variables), nil
}

// withParts applies the patches, splices the SAEs and removes the directions. A patch that was made with the SAEs or
// the removals in place waits for them.
func (f modelFlags) withParts(ctx context.Context, model *yat.Model) (_ *yat.Model, err error) {
	if f.replaced && f.Remove != nil {
		return nil, fmt.Errorf("--remove changes weights, which would then be saved over %s for good; "+
			"choose another --out", f.Model)
	}
	patches := make([]yat.Patch, len(f.Patch))
	for i, path := range f.Patch {
		patches[i], err = yat.LoadPatch(string(path))
		if err != nil {
			return nil, err
		}
		if f.replaced && len(patches[i].Updates) > 0 {
			return nil, fmt.Errorf("%s changes weights, which would then be saved over %s for good; "+
				"choose another --out", path, f.Model)
		}
	}
	early := len(patches)
	patched, err := teach.Stack(ctx, model, patches...)
	mayWait := errors.Is(err, yat.ErrOtherModel) && len(f.SAE)+len(f.Remove) > 0
	if waiting, ok := errors.AsType[*teach.PatchError](err); ok && mayWait {
		early = waiting.Index
		patched, err = teach.Stack(ctx, model, patches[:early]...)
	}
	for i := 0; i < len(f.SAE) && err == nil; i++ {
		patched, err = refit.SpliceNamed(ctx, patched, string(f.SAE[i]))
	}
	if err == nil {
		patched, err = verbs.Remove(ctx, patched, f.Remove)
	}
	before := 0
	if err == nil {
		before = early
		patched, err = teach.Stack(ctx, patched, patches[early:]...)
	}
	if failed, ok := errors.AsType[*teach.PatchError](err); ok {
		err = fmt.Errorf("%s: %w", f.Patch[before+failed.Index], failed.Err)
	}
	return patched, err
}

// words spells the flags out again, for a command that opens the same model.
func (f modelFlags) words() (words []string) {
	add := func(flag string, values ...verbs.Path) {
		for _, value := range values {
			if value != "" {
				words = append(words, flag, string(value))
			}
		}
	}
	add("--model", f.Model)
	add("--revision", verbs.Path(f.Revision))
	add("--patch", f.Patch...)
	add("--sae", f.SAE...)
	for _, r := range f.Remove {
		add("--remove", verbs.Path(r.Name))
	}
	for _, s := range f.Steer {
		add("--steer", verbs.Path(fmt.Sprint(s.Name, "=", s.Strengths[0])))
	}
	if f.Precision == "bfloat16" {
		add("--precision", "bfloat16")
	}
	for _, name := range slices.Sorted(maps.Keys(f.TemplateVar)) {
		add("--template-var", verbs.Path(name+"="+f.TemplateVar[name]))
	}
	if f.Think != nil {
		words = append(words, fmt.Sprint("--think=", *f.Think))
	}
	if f.BOS != nil {
		words = append(words, fmt.Sprint("--bos=", *f.BOS))
	}
	return words
}
