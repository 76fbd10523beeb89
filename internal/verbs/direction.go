package verbs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/whitebox/direction"
	"github.com/yatbox/yatbox/whitebox/plot"
	"github.com/yatbox/yatbox/yat"
)

type directionRequest struct {
	ExamplesPath Path `json:"-" name:"examples" required:"true" placeholder:"F" doc:"JSON, JSON Lines or CSV with text and label, or with pairs of positive and negative."`
	TestPath     Path `json:"-" name:"test" placeholder:"F" doc:"Other examples, to score each layer's probe on."`
	Fields
	direction.Request
	GatePath      Path   `json:"-" name:"gate" placeholder:"D" doc:"Steer only if the prompt matches this direction's probe: a file, a name in the model, or self."`
	Gate          string `json:"gate,omitempty" kong:"-" doc:"Steer only if the prompt matches the probe of this direction of the model, or self."`
	Vector        bool   `json:"vector,omitempty" doc:"Also find the steering vector, as --out does."`
	Out           Output `json:"-" placeholder:"D" doc:"Where to save the direction, as a patch for --steer."`
	ControlVector Output `json:"-" placeholder:"FILE" doc:"Also save it as GGUF, for llama.cpp."`
	Figure
}

func (r *directionRequest) prepare() (err error) {
	if r.ControlVector != "" && (r.GatePath != "" || r.Gate != "") {
		return errors.New("a control vector can't hold a gate; leave out --gate or --control-vector")
	} else if r.ExamplesPath == "" {
		return nil
	}
	r.Name = cmp.Or(r.Name, direction.NameOf(cmp.Or(string(r.Out), string(r.ExamplesPath))))
	if r.Examples, err = data.ReadExamples(string(r.ExamplesPath), r.Field); err == nil && r.TestPath != "" {
		r.Test, err = data.ReadExamples(string(r.TestPath), r.Field)
	}
	return err
}

func findDirection(ctx context.Context, model *yat.Model, r directionRequest) (found *direction.Found, err error) {
	var gate *direction.Direction
	gateName := cmp.Or(string(r.GatePath), r.Gate)
	if gateName != "" && gateName != "self" {
		if gate, err = (Steering{Name: gateName, File: r.GatePath != ""}).in(model); err != nil {
			return nil, err
		}
	}
	r.ProbeOnly = !r.Vector && r.Out == "" && r.ControlVector == "" && r.SteerLayer == nil && gateName == ""
	if !r.ProbeOnly && !r.Chat && r.System == "" && len(r.Examples) > 0 && r.Examples[0].Messages == nil && tokenizers.HasChat(model.Tokenizer()) {
		frontOf(ctx).Note("the examples are read as plain text; add --chat if the direction is for chats")
	}
	if found, err = direction.Find(ctx, model, r.Request); err != nil {
		return nil, err
	}
	if gateName != "" {
		found.Direction = found.Direction.GatedBy(cmp.Or(gate, found.Direction))
	}
	err = r.Out.save(func(path string) error { return found.Direction.Save(ctx, model, path) })
	if err == nil && r.ControlVector != "" {
		err = r.ControlVector.write(found.Direction.ControlVector())
	}
	return drawing(r.Figure, plot.Direction)(found, err)
}

// A Steering is a direction and its strength. With several strengths it is a sweep, which only generate takes.
type Steering struct {
	Name      string               `json:"name,omitempty" doc:"A direction that the model has."`
	Direction *direction.Direction `json:"direction,omitempty" doc:"Or one that the verb direction returned."`
	Strengths []float64            `json:"strengths" minItems:"1" maxItems:"16" doc:"One or, for generate, several to sweep."`
	// File lets the name be that of a file, which no request over HTTP may do.
	File bool `json:"-"`
}

// ParseSteering reads the flag D=STRENGTH, with commas between several strengths.
func ParseSteering(text string) (Steering, error) {
	at := strings.LastIndexByte(text, '=')
	s := Steering{Name: text[:max(at, 0)], File: true}
	for number := range strings.SplitSeq(text[at+1:], ",") {
		strength, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		if s.Strengths = append(s.Strengths, strength); err != nil || s.Name == "" {
			return s, fmt.Errorf("%q is not DIRECTION=STRENGTH, such as french.patch=1", text)
		}
	}
	return s, nil
}

func (s Steering) in(model *yat.Model) (*direction.Direction, error) {
	if (s.Name == "") == (s.Direction == nil) {
		return nil, errors.New("a steering needs either a direction or the name of one")
	} else if s.Direction != nil {
		return s.Direction, nil
	}
	d, err := direction.In(model, s.Name)
	if err == nil || !s.File {
		return d, err
	} else if _, missing := os.Stat(s.Name); missing != nil {
		return nil, fmt.Errorf("there is no file %s, and %w; yatbox direction --out saves one", s.Name, err)
	}
	return direction.Load(s.Name, model)
}

// Steer returns the model for a request, with directions at their strengths. One with several is left to the request, to sweep.
func Steer(ctx context.Context, model *yat.Model, request any, steerings []Steering) (*yat.Model, error) {
	sweeping, _ := request.(interface{ sweeps() *Steering })
	named := map[string]bool{}
	for _, s := range steerings {
		d, err := s.in(model)
		switch {
		case err != nil:
		case named[d.Name]:
			err = fmt.Errorf("two directions are named %q; steer with one, or make one again with another --name", d.Name)
		case len(s.Strengths) == 1:
			model, err = d.Steer(ctx, model, s.Strengths[0])
		case sweeping == nil || sweeping.sweeps().Direction != nil:
			err = fmt.Errorf("only generate sweeps strengths, and of one direction; give %s one strength", d.Name)
		default:
			*sweeping.sweeps() = Steering{Direction: d, Strengths: s.Strengths}
		}
		if err != nil {
			return nil, err
		}
		named[d.Name] = true
	}
	return model, nil
}

// sweep is the part of a request that [Steer] fills in.
type sweep struct{ swept Steering }

func (s *sweep) sweeps() *Steering { return &s.swept }
