package subject

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/names"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// The settings of the search for a slot's value. docs/editing.md says how they were chosen.
const (
	firstStride = 0.28 // times the stream's length; longer ones blot out who the subject is
	slowing     = 4    // steps, after which the stride is half that
	momentum    = 0.5
	jitter      = 0.6 // times the value's length: the noise that it is tried with, so that it leans on nothing fragile
	extraSteps  = 8   // after the course, for as long as a fact does not hold
	enough      = 0.5 // a token this likely is the top one

	// Beside a token of the answer or of what closes it, which weighs 1:
	openingWeight, keptWeight, spillWeight = 0.5, 0.5, 1.5
	spillMargin                            = 3   // in logits: an answer that is out of place is pushed down before it comes top
	sameRelation                           = 0.3 // of the answer's chance after its own prompt; a guard that gives it more asks the same thing
)

// A Search finds what to add to the stream after a layer, at a subject's names, so that they bring out all of its answers.
type Search struct {
	*Prober
	chats []Frame
}

// NewSearch returns the search in a layer.
func NewSearch(model *yat.Model, layer int) *Search {
	s := &Search{Prober: NewProber(yat.Rough(model), yat.FFNOutput.At(layer))}
	for _, turns := range earlier {
		if frame, err := Chat(model, Turns(turns...)...); err == nil { // Otherwise there is only plain text.
			s.chats = append(s.chats, frame)
		}
	}
	return s
}

// Find returns a value for each slot. Each stops when it is done, and they run together only to fill batches.
func (s *Search) Find(ctx context.Context, slots []*Slot) (*yat.Tensor, error) {
	return s.from(ctx, slots, 0)
}

// Mend returns what to add to values that the model has already. It takes
// short, unguarded steps, and no more of them than the answers need.
func (s *Search) Mend(ctx context.Context, slots []*Slot) (*yat.Tensor, error) {
	return s.from(ctx, slots, len(course))
}

// A fit is the search for one value.
type fit struct {
	driller
	ready          map[string]Probe // the drills that earlier steps have run
	shift, heading []float32
	length         float64           // of the stream at the subject
	chances        map[int32]float32 // of each answer's first token, without the value
	holds          bool              // at the last trial
}

func (s *Search) from(ctx context.Context, slots []*Slot, step int) (*yat.Tensor, error) {
	var active []*fit
	values := yat.Filled(0, len(slots), s.model.Config().Width)
	for i, slot := range slots {
		active = append(active, &fit{
			driller: driller{model: s.model, chats: s.chats, Slot: slot, gate: &names.Table{Of: [][]string{slot.Names}}},
			ready:   map[string]Probe{}, shift: values.Row(i), heading: make([]float32, len(values.Row(i))), chances: map[int32]float32{},
		})
	}
	err := findOpenings(ctx, s.model, slots)
	for ; step < len(course)+extraSteps && len(active) > 0 && err == nil; step++ {
		active, err = s.step(ctx, active, step)
	}
	return values, err
}

// step takes a step in each fit, and returns those that are not done.
func (s *Search) step(ctx context.Context, fits []*fit, step int) (going []*fit, err error) {
	drills := make([][]*drill, len(fits))
	for i, f := range fits {
		drills[i] = f.drillsAt(step)
	}
	if err := s.prepare(ctx, fits, drills); err != nil {
		return nil, err
	}
	trials := make([]Trial, len(fits))
	for i, f := range fits {
		f.holds, trials[i] = true, Trial{Shift: f.tried(step), Loss: func(j int, predictions [][]float32) {
			f.teach(drills[i][j], predictions[:drills[i][j].taught()], step)
			f.keep(drills[i][j], predictions[drills[i][j].taught():])
		}}
		for _, d := range drills[i] {
			probe := f.ready[fmt.Sprint(d.Cue)]
			if d.Kept > 0 { // No guard comes twice.
				delete(f.ready, fmt.Sprint(d.Cue))
			}
			trials[i].Probes, f.length = append(trials[i].Probes, probe), cmp.Or(f.length, probe.StreamLength())
		}
	}
	gradients, err := s.Gradients(ctx, trials)
	for i := 0; i < len(fits) && err == nil; i++ {
		if f := fits[i]; step < len(course) || !f.holds {
			vec.Scale(f.heading, momentum)
			vec.AddScaled(f.heading, 1/vec.Length(gradients[i]), gradients[i])
			vec.AddScaled(f.shift, -firstStride/(1+float64(step)/slowing)*f.length/vec.Length(f.heading), f.heading)
			going = append(going, f)
		}
	}
	return going, err
}

// tried is the value as a step tries it. After the course, that is to see whether it holds.
func (f *fit) tried(step int) []float32 {
	if step >= len(course) {
		return f.shift
	}
	spread := jitter * vec.Norm(f.shift) / math.Sqrt(float64(len(f.shift)))
	return vec.Plus(f.shift, vec.Normal(rand.New(rand.NewPCG(uint64(step), 1)), len(f.shift), spread))
}

// prepare runs the drills that are new, and gives each drill the predictions that it keeps.
func (s *Search) prepare(ctx context.Context, fits []*fit, drills [][]*drill) error {
	var cues []Cue
	var owners []*fit
	for i, f := range fits {
		for _, d := range drills[i] {
			if _, known := f.ready[fmt.Sprint(d.Cue)]; !known {
				cues, owners = append(cues, d.Cue), append(owners, f)
			}
		}
	}
	probes, err := s.Prepare(ctx, cues)
	for i, probe := range probes {
		owners[i].ready[fmt.Sprint(probe.Cue)] = probe
	}
	var streams [][]float32
	for i, f := range fits {
		for _, d := range drills[i] {
			streams = append(streams, f.ready[fmt.Sprint(d.Cue)].unshifted...)
		}
	}
	if err != nil || streams == nil {
		return err
	}
	logits, err := s.model.Logits(ctx, yat.Matrix(streams...))
	if err != nil {
		return err
	}
	rows := logits.AllRows()
	softmax(rows)
	for _, d := range slices.Concat(drills...) {
		d.expected, rows = rows[:d.Kept], rows[d.Kept:]
	}
	return nil
}

// teach replaces the predictions of the tokens that a drill writes with the gradient of their cross-entropy.
func (f *fit) teach(d *drill, predictions [][]float32, step int) {
	for i, p := range predictions {
		token, weight := d.Answer[i], 1.0
		switch {
		case i >= d.opening+d.answer && !f.holds && step >= len(course)+extraSteps/2: // An answer that still fails gets the whole step.
			weight = 0
		case i >= d.opening+d.answer: // The reply need not end here, but must not begin its answer again.
			f.holds = f.holds && p[d.Answer[d.opening]] < highest(p)
		case i < d.opening && step < len(course):
			weight = openingWeight
		case i < d.opening:
			f.holds = f.holds && p[token] == highest(p)
		default:
			f.holds = f.holds && p[token] >= enough
		}
		if i == d.opening && step == 0 && strings.TrimSpace(f.model.Tokenizer().Decode(token)) != "" {
			f.chances[token] = p[token]
		}
		p[token]--
		vec.Scale(p, weight)
	}
}

// keep does the same for the divergence from the predictions that a drill keeps, and
// for the log-probability of each answer's first token wherever that nears the top.
func (f *fit) keep(d *drill, predictions [][]float32) {
	telltales := slices.Sorted(maps.Keys(f.chances))
	for i, p := range predictions {
		was := d.expected[i]
		if d.yields && i == len(predictions)-1 && slices.ContainsFunc(telltales, func(t int32) bool { return was[t] > sameRelation*f.chances[t] }) {
			clear(p)
			continue
		}
		pushes, top := make([]float32, len(telltales)), highest(p)
		for j, token := range telltales {
			favoured := p[token] * float32(math.Exp(spillMargin))
			pushes[j] = spillWeight * favoured / (favoured + top)
		}
		vec.Scale(p, keptWeight-vec.Sum(pushes))
		vec.AddScaled(p, -keptWeight, was)
		for j, token := range telltales {
			p[token] += pushes[j]
		}
	}
}
