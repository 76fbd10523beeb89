package verbs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/yatbox/yatbox/whitebox/direction"
	"github.com/yatbox/yatbox/yat"
)

// A Steering is a direction and its strength. With several strengths it is a sweep, which only generate takes.
type Steering struct {
	Name      string               `json:"name,omitempty" doc:"A direction that the model has."`
	Direction *direction.Direction `json:"direction,omitempty" doc:"Or one that the verb direction returned."`

	Strengths []float64 `json:"strengths" minItems:"1" maxItems:"16" doc:"One or, for generate, several to sweep."`
	// File lets the name be that of a file, which no request over HTTP may do.
	File bool `json:"-"`
}

// ParseSteering reads the flag D=STRENGTH, with commas between several strengths.
func ParseSteering(text string) (Steering, error) {
	malformed := fmt.Errorf("%q is not DIRECTION=STRENGTH, such as french.patch=1", text)
	name, numbers, found := strings.CutLast(text, "=")
	if !found || name == "" {
		return Steering{}, malformed
	}
	s := Steering{Name: name, File: true}
	for number := range strings.SplitSeq(numbers, ",") {
		strength, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		if err != nil {
			return Steering{}, malformed
		}
		s.Strengths = append(s.Strengths, strength)
	}
	return s, nil
}

// in finds the steering's direction in the request, in the model or in a file. A control vector is several.
func (s Steering) in(ctx context.Context, model *yat.Model) (direction.Set, error) {
	if (s.Name == "") == (s.Direction == nil) {
		return nil, errors.New("give either a direction or the name of one")
	}
	if s.Direction != nil {
		return direction.Set{s.Direction}, nil
	}
	set, err := direction.SetIn(model, s.Name)
	if err == nil || !s.File {
		return set, err
	}
	if _, missing := os.Stat(s.Name); missing != nil {
		return nil, fmt.Errorf("there is no file %s, and %w; yatbox direction --out saves one", s.Name, err)
	}
	set, note, err := direction.Open(s.Name, model)
	if note != "" {
		frontOf(ctx).Note(note)
	}
	return set, err
}

// Steer returns the model for a request, with directions at their strengths.
// A direction with several strengths is left to the request, to sweep.
func Steer(ctx context.Context, model *yat.Model, request any, steerings []Steering) (*yat.Model, error) {
	sweeper, _ := request.(interface{ sweeping() *sweep })
	named := map[string]bool{}
	for _, s := range steerings {
		set, err := s.in(ctx, model)
		if err != nil {
			return nil, err
		}
		name := set[0].Name
		switch {
		case named[name]:
			err = fmt.Errorf("two directions are named %q; steer with one, or make one again with another --name", name)
		case len(s.Strengths) == 1:
			model, err = set.Steer(ctx, model, s.Strengths[0])
		case sweeper == nil || sweeper.sweeping().swept != nil:
			err = fmt.Errorf("only generate sweeps strengths, and of one direction; give %s one strength", name)
		default:
			*sweeper.sweeping() = sweep{set, s.Strengths}
		}
		if err != nil {
			return nil, err
		}
		named[name] = true
	}
	return model, nil
}

// sweep is the part of a request that [Steer] fills in.
type sweep struct {
	swept     direction.Set
	strengths []float64
}

func (s *sweep) sweeping() *sweep { return s }
