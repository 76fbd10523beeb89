package verbs

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

type recordRequest struct {
	File
	PromptsPath Path              `json:"-" name:"prompts" placeholder:"F" doc:"In place of one text: a prompt on each line, or records with text or messages."`
	Prompts     []string          `json:"prompts,omitempty" kong:"-" doc:"In place of one text."`
	Chat        bool              `json:"chat,omitempty" doc:"Give each prompt as a user's turn, in the model's own chat template."`
	System      string            `json:"system,omitempty" placeholder:"S" doc:"The system message of those chats."`
	Position    whitebox.Position `json:"position,omitempty" placeholder:"P" doc:"Which tokens of a prompt: last, which is the default; mean; or all."`

	Site   yat.SiteKind `json:"site,omitempty" default:"residual" placeholder:"KIND" doc:"Such as slots, residual or pattern; docs/transformerlens.md lists them."`
	Layers layerList    `json:"layer,omitzero" name:"layer" placeholder:"L" doc:"A layer, a list such as 4,8,12, or all. Default: the last."`
	Window int          `json:"window,omitempty" minimum:"1" maximum:"256" placeholder:"N" doc:"How many tokens of text run at once. Default: 128, or the context if that is shorter, less the start token."`
	Out    Output       `json:"-" required:"true" placeholder:"PATH" doc:"Where to save the activations."`
}

// A layerList is one layer, several or all.
type layerList struct {
	listed []int
	all    bool
}

func (l *layerList) UnmarshalText(text []byte) error {
	if l.all = string(text) == "all"; l.all {
		return nil
	}
	for number := range strings.SplitSeq(string(text), ",") {
		layer, err := strconv.Atoi(strings.TrimSpace(number))
		if l.listed = append(l.listed, layer); err != nil {
			return fmt.Errorf("%q is not a layer, a list such as 4,8,12, or all", text)
		}
	}
	return nil
}

func (l *layerList) UnmarshalJSON(encoded []byte) error {
	if string(encoded) == "null" {
		return nil
	}
	return l.UnmarshalText([]byte(strings.Trim(string(encoded), `"[]`)))
}

func (layerList) Schema(huma.Registry) *huma.Schema {
	layer := &huma.Schema{Type: huma.TypeInteger}
	return &huma.Schema{AnyOf: []*huma.Schema{layer, {Type: huma.TypeArray, Items: layer}, {Type: huma.TypeString, Enum: []any{"all"}}}}
}

func record(ctx context.Context, model *yat.Model, r recordRequest) (recorded *whitebox.Recorded, err error) {
	request := whitebox.RecordRequest{
		Site: r.Site.At(model.LastLayer()), Window: r.Window, Out: string(r.Out), Chat: r.Chat, System: r.System, Position: r.Position,
	}
	if request.Layers = r.Layers.listed; r.Layers.all {
		request.Layers = vec.Range(model.Config().Layers)
	} else if len(request.Layers) == 1 {
		request.Site.Layer, request.Layers = request.Layers[0], nil
	}
	for _, prompt := range r.Prompts {
		request.Prompts = append(request.Prompts, data.Example{Text: prompt})
	}
	counted, prompted := func(int) {}, r.PromptsPath != "" || r.Prompts != nil
	switch {
	case r.Out == "":
		err = errors.New("a recording is a file; ask for it with ?file=out")
	case prompted && (r.Path != "" || r.Inline != ""):
		err = errors.New("there are both a text and prompts; give one of them")
	case r.PromptsPath != "":
		request.Prompts, err = data.ReadPrompts(string(r.PromptsPath), data.TextOptions{Fields: r.Field, Plain: r.Plain, Stdin: frontOf(ctx).Stdin})
	case !prompted:
		if err = request.CheckText(); err == nil { // before waiting for standard input
			request.Text, counted, err = r.corpus().stream(ctx, model)
		}
	}
	if err == nil {
		recorded, err = whitebox.Record(ctx, model, request)
	}
	if err != nil {
		return nil, err
	} else if r.Prompts != nil && len(recorded.Skipped) > 0 { // The answer is the file, which would not say why.
		return nil, fmt.Errorf("prompt %d: %s", recorded.Skipped[0].Record, recorded.Skipped[0].Reason)
	}
	counted(recorded.Shape[0])
	return recorded, nil
}
