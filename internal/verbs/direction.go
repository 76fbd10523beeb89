package verbs

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/direction"
	"github.com/yatbox/yatbox/whitebox/plot"
	"github.com/yatbox/yatbox/yat"
)

const directionDetails = `The examples are JSON, JSON Lines or CSV with text and label, or with pairs of positive ` +
	`and negative. Two files with no labels are themselves the labels, the positive one first. ` +
	`A gate is a direction's file, its name in the model, or self.`

type directionRequest struct {
	ExamplePaths []Path `json:"-" name:"examples" required:"true" placeholder:"F" sep:"none" doc:"Repeat it for more."`
	TestPaths    []Path `json:"-" name:"test" placeholder:"F" sep:"none" doc:"Other examples, to score the probes on."`
	Fields
	direction.Request

	GatePath Path   `json:"-" name:"gate" placeholder:"D" doc:"Steer only if the prompt matches this one's probe."`
	Gate     string `json:"gate,omitempty" kong:"-" doc:"Steer only if the prompt matches this direction, or self."`

	Vector        bool   `json:"vector,omitempty" doc:"Also find the steering vector, as --out does."`
	Out           Output `json:"-" placeholder:"D" doc:"Where to save the direction, as a patch for --steer."`
	ControlVector Output `json:"-" placeholder:"FILE" doc:"Also save it as GGUF, for llama.cpp."`
	Figure
}

func (r *directionRequest) prepare() (err error) {
	if r.ControlVector != "" && r.gateName() != "" {
		return errors.New("a control vector can't hold a gate; leave out --gate or --control-vector")
	}
	if len(r.ExamplePaths) == 0 {
		return nil
	}
	r.Name = cmp.Or(r.Name, direction.NameOf(cmp.Or(string(r.Out), string(r.ExamplePaths[0]))))
	r.Examples, err = data.ReadExampleFiles(Strings(r.ExamplePaths), r.Field)
	if err == nil && len(r.TestPaths) > 0 {
		r.Test, err = data.ReadExampleFiles(Strings(r.TestPaths), r.Field)
	}
	return err
}

func (r *directionRequest) gateName() string { return cmp.Or(string(r.GatePath), r.Gate) }

// readsPlainText reports whether the examples will not be put in a chat template.
func (r *directionRequest) readsPlainText() bool {
	return !r.Chat && r.System == "" && len(r.Examples) > 0 && r.Examples[0].Messages == nil
}

func findDirection(ctx context.Context, model *yat.Model, r directionRequest) (found *direction.Found, err error) {
	var gate *direction.Direction
	if name := r.gateName(); name != "" && name != "self" {
		set, err := Steering{Name: name, File: r.GatePath != ""}.in(ctx, model)
		if err != nil {
			return nil, err
		}
		gate = set[0]
		if vec.Norm(gate.Probe.Key) == 0 {
			return nil, fmt.Errorf("%s has no probe, so it can't be a gate; find one with yatbox direction", name)
		}
	}
	r.ProbeOnly = !r.Vector && r.Out == "" && r.ControlVector == "" && r.SteerLayer == nil && r.gateName() == ""
	if !r.ProbeOnly && r.readsPlainText() && tokenizers.HasChat(model.Tokenizer()) {
		frontOf(ctx).Note("the examples are read as plain text; add --chat if the direction is for chats")
	}
	found, err = direction.Find(ctx, model, r.Request)
	if err != nil {
		return nil, err
	}
	if r.gateName() != "" {
		found.Direction = found.Direction.GatedBy(cmp.Or(gate, found.Direction))
	}
	err = r.Out.save(func(path string) error { return found.Direction.Save(ctx, model, path) })
	if err == nil && r.ControlVector != "" {
		err = r.ControlVector.write(found.Direction.ControlVector())
	}
	return drawing(r.Figure, plot.Direction)(found, err)
}

type probeRequest struct {
	yat.Text
	Path      Path                 `json:"-" arg:"" name:"direction" doc:"A direction's file, or its name in the model."`
	Name      string               `json:"name,omitempty" kong:"-" doc:"A direction that the model has."`
	Direction *direction.Direction `json:"direction,omitempty" kong:"-" doc:"Or one that the verb direction returned."`
}

func probe(ctx context.Context, model *yat.Model, r probeRequest) (*direction.TokenScores, error) {
	named := Steering{Name: cmp.Or(string(r.Path), r.Name), Direction: r.Direction, File: r.Path != ""}
	set, err := named.in(ctx, model)
	if err != nil {
		return nil, err
	}
	return set[0].Probe.ScoreTokens(ctx, model, r.Text)
}
