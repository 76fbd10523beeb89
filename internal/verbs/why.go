package verbs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/whitebox/plot"
	"github.com/yatbox/yatbox/yat"
)

// A TaskFile is a task by its path or its name.
type TaskFile struct {
	TaskPath Path `json:"-" name:"task" placeholder:"F" doc:"JSON, JSON Lines or CSV with clean, corrupt, answer and wrong; or ioi, greater-than or agreement."`
	Fields
}

// into reads the task file into task. With no file, the request must already hold a task.
func (f TaskFile) into(task *circuit.Task) (err error) {
	if f.TaskPath != "" {
		*task, err = circuit.OpenTask(string(f.TaskPath), f.Field)
	} else if task.Pairs == nil {
		err = errors.New("there is no task; give one with --task")
	}
	return err
}

type attributeRequest struct {
	whitebox.AttributeRequest
	Largest int          `json:"largest,omitempty" minimum:"1" placeholder:"N" doc:"Keep only so many parts in the JSON. All of a pretrained model's take megabytes."`
	Task    circuit.Task `json:"task,omitzero" kong:"-" doc:"In place of a prompt: the logit difference is averaged over it."`
	TaskFile
	Pairs int `json:"pairs,omitempty" minimum:"1" placeholder:"N" doc:"The most pairs of the task to run. Default: 20."`
}

func (r *attributeRequest) prepare() error {
	if r.TaskPath == "" && r.Task.Pairs == nil {
		return nil
	}
	if !reflect.ValueOf(r.AttributeRequest).IsZero() {
		return errors.New("--task stands in for --prompt, --position, --token, --versus and --raw; " +
			"give one or the others")
	}
	return r.into(&r.Task)
}

type attribution struct {
	circuit.TaskAttribution
	// PartCount and Totals cover all the parts, whichever are kept.
	PartCount int                         `json:"part_count"`
	Totals    map[whitebox.Source]float64 `json:"totals"`
}

func attribute(ctx context.Context, model *yat.Model, r attributeRequest) (_ *attribution, err error) {
	whole := &circuit.TaskAttribution{}
	if r.Task.Pairs != nil {
		whole, err = circuit.Attribute(ctx, model, circuit.AttributeRequest{Task: r.Task, Pairs: r.Pairs})
	} else {
		whole.Attribution, err = whitebox.AttributeAt(ctx, model, r.AttributeRequest)
	}
	if err != nil {
		return nil, err
	}
	a := &attribution{*whole, len(whole.Parts), map[whitebox.Source]float64{}}
	for _, part := range a.Parts {
		a.Totals[part.Source] += part.Value
	}
	if r.Largest > 0 && !frontOf(ctx).Person {
		a.Parts = a.Largest(r.Largest)
	}
	return a, nil
}

type graphRequest struct {
	circuit.GraphRequest
	Corpus
	Figure
	Out    Output `json:"-" placeholder:"FILE" doc:"Also save the graph in Neuronpedia's format."`
	Viewer Path   `json:"-" placeholder:"DIR" doc:"Also add it to a folder for circuit-tracer's viewer."`
	Scan   string `json:"scan,omitempty" doc:"The name under which those viewers look for the slots' examples. Default: the model's."`
}

func graph(ctx context.Context, model *yat.Model, r graphRequest) (*drawnGraph, error) {
	text, err := r.Or(ctx, model, "")
	if err == nil && r.Given() {
		model = lens.FittedOn(model, text)
		r.Means, err = circuit.MeansOn(ctx, model, text)
	}
	if err != nil {
		return nil, err
	}
	g, err := drawing(r.Figure, plot.Story)(circuit.Graph(ctx, model, r.GraphRequest))
	scan := cmp.Or(r.Scan, frontOf(ctx).Model)
	if err == nil && r.Out != "" {
		err = r.Out.write(g.Neuronpedia(scan))
	}
	if err == nil && r.Viewer != "" {
		_, err = g.AddToViewer(string(r.Viewer), scan)
	}
	if err != nil {
		return nil, err
	}
	return drawn(model, g)
}

type traceRequest struct {
	whitebox.TraceRequest
	Figure
}

func trace(ctx context.Context, model *yat.Model, r traceRequest) (*whitebox.CausalTrace, error) {
	return drawing(r.Figure, plot.Trace)(whitebox.TraceAt(ctx, model, r.TraceRequest))
}

type circuitRequest struct {
	TaskFile
	TestPath Path `json:"-" name:"test" placeholder:"F" doc:"The pairs to score the circuit on. Default: some of the task's that did not choose it."`
	circuit.FindRequest
	Figure
}

func (r *circuitRequest) prepare() (err error) {
	if r.TestPath != "" {
		r.Test = &circuit.Task{}
		err = TaskFile{r.TestPath, r.Fields}.into(r.Test)
	}
	return cmp.Or(r.into(&r.Task), err)
}

func findCircuit(ctx context.Context, model *yat.Model, r circuitRequest) (*circuit.Circuit, error) {
	figureOf := func(c *circuit.Circuit) *plot.Figure { return plot.Circuit(c) }
	return drawing(r.Figure, figureOf)(circuit.Find(ctx, model, r.FindRequest))
}

type interveneRequest struct {
	TaskFile
	Task     circuit.Task   `json:"task" kong:"-"`
	Over     circuit.Over   `json:"over,omitempty" placeholder:"KIND" doc:"Restore each of these in the corrupt run: heads, ffns or residual."`
	Position *int           `json:"position,omitempty" placeholder:"P" doc:"Restore heads at this position only."`
	Heads    []circuit.Head `json:"heads,omitempty" name:"head" placeholder:"L.H" doc:"Ablate these heads in the clean run; L.H@P at one position."`
	Slots    []circuit.Unit `json:"slots,omitempty" name:"slot" placeholder:"L:U" doc:"Ablate these slots too; L:U@P at one position."`
	To       circuit.To     `json:"to,omitempty" placeholder:"WHAT" doc:"Ablate to zero, mean or corrupt. Default: mean."`
	Pairs    int            `json:"pairs,omitempty" minimum:"1" placeholder:"N" doc:"The most pairs to run. Default: 20, or 100 to ablate."`
	Figure

	Receivers []string `json:"receivers,omitempty" placeholder:"L.H:KIND" doc:"Patch only the direct paths into these, such as 9.9:queries, 8.6:values or logits."`
}

func (r *interveneRequest) prepare() error {
	switch ablating := len(r.Heads)+len(r.Slots) > 0; {
	case ablating == (r.Over != ""):
		return errors.New("give either --over heads, ffns or residual, or what to ablate with --head and --slot")
	case ablating && (r.PNG != "" || r.Position != nil || len(r.Receivers) > 0):
		return errors.New("--png, --position and --receivers go with --over")
	case !ablating && r.To != "":
		return errors.New("--to goes with --head and --slot")
	}
	return r.into(&r.Task)
}

// intervene gives a [circuit.Patching] or a [circuit.Ablation].
func intervene(ctx context.Context, model *yat.Model, r interveneRequest) (fmt.Stringer, error) {
	if r.Over == "" {
		ablation := circuit.AblateRequest{Task: r.Task, Heads: r.Heads, Slots: r.Slots, To: r.To, Pairs: r.Pairs}
		return circuit.Ablate(ctx, model, ablation)
	}
	patching := circuit.InterveneRequest{Task: r.Task, Over: r.Over, Position: r.Position, Pairs: r.Pairs}
	patching.Receivers = r.Receivers
	return drawing(r.Figure, plot.Patching)(circuit.Intervene(ctx, model, patching))
}
