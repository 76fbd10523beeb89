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

const recordDetails = `The file of --prompts has a prompt on each line, or records with text or messages. ` +
	`docs/transformerlens.md lists the sites. A text runs in windows of 128 tokens, or of the context if that is ` +
	`shorter, less the start token.`

type recordRequest struct {
	File
	PromptsPath Path     `json:"-" name:"prompts" placeholder:"F" doc:"Prompts to record, in place of one text."`
	Prompts     []string `json:"prompts,omitempty" kong:"-" doc:"In place of one text."`
	Chat        bool     `json:"chat,omitempty" doc:"Give each prompt as a user's turn, in the model's template."`
	System      string   `json:"system,omitempty" placeholder:"S" doc:"The system message of those chats."`

	Position whitebox.Position `json:"position,omitempty" placeholder:"P" doc:"last (the default), mean or all."`

	Site yat.SiteKind `json:"site,omitempty" default:"residual" placeholder:"KIND" doc:"Such as slots or pattern."`

	Layers layerList `json:"layer,omitzero" name:"layer" placeholder:"L" doc:"Such as 4,8 or all. Default: the last."`

	Window int    `json:"window,omitempty" minimum:"1" maximum:"256" placeholder:"N" doc:"Tokens of text run at once."`
	Out    Output `json:"-" required:"true" placeholder:"PATH" doc:"Where to save the activations."`
}

// A layerList is one layer, several or all.
type layerList struct {
	listed []int
	all    bool
}

// UnmarshalText adds to the list, so that the flag may be repeated.
func (l *layerList) UnmarshalText(text []byte) error {
	if string(text) == "all" {
		l.all = true
		return nil
	}
	for number := range strings.SplitSeq(string(text), ",") {
		layer, err := strconv.Atoi(strings.TrimSpace(number))
		if err != nil {
			return fmt.Errorf("%q is not a layer, a list such as 4,8,12, or all", text)
		}
		l.listed = append(l.listed, layer)
	}
	return nil
}

// Accumulates tells the command line that a repeated flag loses nothing.
func (layerList) Accumulates() {}

func (l *layerList) UnmarshalJSON(encoded []byte) error {
	if string(encoded) == "null" {
		return nil
	}
	return l.UnmarshalText([]byte(strings.Trim(string(encoded), `"[]`)))
}

func (layerList) Schema(huma.Registry) *huma.Schema {
	layer := &huma.Schema{Type: huma.TypeInteger}
	list := &huma.Schema{Type: huma.TypeArray, Items: layer}
	all := &huma.Schema{Type: huma.TypeString, Enum: []any{"all"}}
	return &huma.Schema{AnyOf: []*huma.Schema{layer, list, all}}
}

func record(ctx context.Context, model *yat.Model, r recordRequest) (*whitebox.Recorded, error) {
	if r.Out == "" {
		return nil, errors.New("a recording is a file; ask for it with ?file=out")
	}
	request := whitebox.RecordRequest{
		Site:     r.Site.At(model.LastLayer()),
		Window:   r.Window,
		Out:      string(r.Out),
		Chat:     r.Chat,
		System:   r.System,
		Position: r.Position,
	}
	switch {
	case r.Layers.all:
		request.Layers = vec.Range(model.Config().Layers)
	case len(r.Layers.listed) == 1:
		request.Site.Layer = r.Layers.listed[0]
	default:
		request.Layers = r.Layers.listed
	}
	if r.PromptsPath != "" || r.Prompts != nil {
		return r.recordPrompts(ctx, model, request)
	}
	return r.recordText(ctx, model, request)
}

func (r recordRequest) recordText(
	ctx context.Context, model *yat.Model, request whitebox.RecordRequest,
) (*whitebox.Recorded, error) {
	if err := request.CheckText(); err != nil { // This comes before any wait for standard input.
		return nil, err
	}
	text, counted, err := r.corpus().stream(ctx, model)
	if err != nil {
		return nil, err
	}
	request.Text = text
	recorded, err := whitebox.Record(ctx, model, request)
	if err != nil {
		return nil, err
	}
	counted(recorded.Shape[0])
	return recorded, nil
}

func (r recordRequest) recordPrompts(
	ctx context.Context, model *yat.Model, request whitebox.RecordRequest,
) (_ *whitebox.Recorded, err error) {
	if r.Path != "" || r.Inline != "" {
		return nil, errors.New("there are both a text and prompts; give one of them")
	}
	for _, prompt := range r.Prompts {
		request.Prompts = append(request.Prompts, data.Example{Text: prompt})
	}
	if r.PromptsPath != "" {
		options := data.TextOptions{Fields: r.Field, Plain: r.Plain, Stdin: frontOf(ctx).Stdin}
		request.Prompts, err = data.ReadPrompts(string(r.PromptsPath), options)
		if err != nil {
			return nil, err
		}
	}
	recorded, err := whitebox.Record(ctx, model, request)
	if err == nil && r.Prompts != nil && len(recorded.Skipped) > 0 {
		// Over HTTP the answer is the file, which would not say why a prompt is missing.
		return nil, fmt.Errorf("prompt %d: %s", recorded.Skipped[0].Record, recorded.Skipped[0].Reason)
	}
	return recorded, err
}
