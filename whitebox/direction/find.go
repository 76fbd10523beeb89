package direction

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Request asks for the direction that sets some examples' two labels apart.
type Request struct {
	Examples []data.Example `json:"examples" kong:"-"`
	Test     []data.Example `json:"test,omitempty" kong:"-" doc:"Other examples, to score each layer's probe on."`
	Chat     bool           `json:"chat,omitempty" doc:"Give each text as a user's turn, in the model's own chat template. A pair's sides are the replies to it."`
	System   string         `json:"system,omitempty" placeholder:"S" doc:"The system message of those chats."`
	Positive string         `json:"positive,omitempty" placeholder:"LABEL" doc:"The label to steer towards. Default: true, 1, yes or positive, or else the later in the alphabet."`
	Name     string         `json:"name,omitempty" placeholder:"N" doc:"The direction's name. Default: that of its file."`

	Layer      *int   `json:"layer,omitempty" placeholder:"L" doc:"Read and steer after this layer. Default: the best for each."`
	SteerLayer *int   `json:"steer_layer,omitempty" placeholder:"L" doc:"Steer after this layer."`
	Seed       uint64 `json:"seed,omitempty" placeholder:"S" doc:"Fixes the folds and the shuffled labels."`

	Slots       int     `json:"slots,omitempty" default:"5" minimum:"0" maximum:"100" doc:"How many slots to rank."`
	FalseAlarms float64 `json:"false_alarms,omitempty" placeholder:"SHARE" doc:"Let this share of negatives pass."`

	// ProbeOnly saves the work of choosing where to steer. The result then has no Direction.
	ProbeOnly bool `json:"-" kong:"-"`
}

// A Reading is how well a layer's probe does. An accuracy is the mean of the two labels', so chance is 0.5.
type Reading struct {
	Layer int `json:"layer"`
	// Accuracy is on held-out folds of the examples, and Control the same with their labels shuffled.
	Accuracy float64 `json:"accuracy"`
	Control  float64 `json:"control"`
	// TestAccuracy is on the test examples, which play no part in any choice.
	TestAccuracy *float64 `json:"test_accuracy,omitempty"`

	error float64
}

// Found is a direction, and the evidence for its two layers.
type Found struct {
	// Reading is that of the chosen probe. Its Accuracy is corrected for the choice of the best layer,
	// so it may be lower than the same layer's in Layers.
	Reading
	Layers []Reading `json:"layers"`
	// Labels are the positive one and the negative one, and Counts how many examples each has.
	Labels    [2]string  `json:"labels"`
	Counts    [2]int     `json:"counts"`
	Trials    []Trial    `json:"trials"`
	Direction *Direction `json:"direction,omitempty"`
	// Alarms is set if the request gave a share of false alarms.
	Alarms *Alarms `json:"alarms,omitempty"`
	// Slots are those that best tell the labels apart. SlotControl is their mean AUROC if the labels are shuffled.
	Slots       []Slot  `json:"slots"`
	SlotControl float64 `json:"slot_control,omitempty"`
	// Scores has the chosen probe's score for each test example. A pair has two.
	Scores  []float64       `json:"scores"`
	Skipped records.Skipped `json:"skipped"`
}

// Find fits a probe after each layer, and keeps the one that does best on held-out examples. For the steering
// vector it tries some layers, and keeps the cheapest that has half the largest effect; see [Trial].
func Find(ctx context.Context, model *yat.Model, r Request) (*Found, error) {
	f := &Found{}
	layers := vec.Range(model.Config().Layers)
	if r.Layer != nil {
		layers = []int{*r.Layer}
		r.SteerLayer = cmp.Or(r.SteerLayer, r.Layer)
	}
	read := layers
	if r.SteerLayer != nil && !slices.Contains(layers, *r.SteerLayer) {
		read = append(read, *r.SteerLayer)
	}
	examples, tests, err := r.prepare(model, read, f)
	if err != nil {
		return nil, err
	}
	search := probeSearch{model: model, design: examples.design(r.Seed, len(layers) > 1), falseAlarms: r.FalseAlarms}
	slots := &slotSearch{}
	if r.Slots > 0 {
		slots = newSlotSearch(model, search.design, len(read))
	}
	training, err := examples.read(ctx, model, read, slots.samples)
	if err == nil && r.Slots > 0 {
		err = slots.rank(training, layers, search.design, r.Slots, f)
	}
	if err != nil {
		return nil, err
	}
	search.training = training
	if tests != nil {
		search.testLabels = tests.truth()
		search.test, err = tests.read(ctx, model, layers, nil)
		if err != nil {
			return nil, err
		}
	}
	probe, err := search.best(ctx, layers, f)
	if err != nil || r.ProbeOnly {
		return f, err
	}
	if r.SteerLayer == nil {
		f.Trials, err = examples.trials(ctx, model, training)
		if err != nil {
			return nil, err
		}
		r.SteerLayer = new(cheapest(f.Trials))
	}
	probe.PromptEnd = examples.promptEnd(model)
	f.Direction = &Direction{
		Name: cmp.Or(r.Name, "direction"), Layer: *r.SteerLayer, Value: training[*r.SteerLayer].gap(), Probe: probe,
	}
	return f, nil
}

// prepare encodes the examples and the tests, and makes every check that needs no run of the model.
func (r Request) prepare(model *yat.Model, layers []int, f *Found) (examples, tests samples, err error) {
	if err := cmp.Or(model.CheckLayer(slices.Min(layers)), model.CheckLayer(slices.Max(layers))); err != nil {
		return nil, nil, err
	}
	examples, f.Skipped, err = r.encode(model, r.Examples)
	if err != nil {
		return nil, nil, err
	}
	f.Labels, err = examples.labels(r.Positive)
	if err != nil && len(f.Skipped) > 0 {
		return nil, nil, fmt.Errorf("%w; %d were left out, such as %s: %s",
			err, len(f.Skipped), f.Skipped[0].Place(), f.Skipped[0].Reason)
	}
	if err == nil && len(r.Test) > 0 {
		var skipped records.Skipped
		tests, skipped, err = r.encode(model, r.Test)
		f.Skipped = append(f.Skipped, skipped...)
	}
	if err := cmp.Or(err, examples.mark(f.Labels), tests.mark(f.Labels)); err != nil {
		return nil, nil, err
	}
	const mostNumbers = 1 << 29
	if most := mostNumbers / len(layers) / model.Config().Width; len(examples)+len(tests) > most {
		return nil, nil, fmt.Errorf("the streams of %d texts would take over 2 GiB; give at most %d, or one --layer",
			len(examples)+len(tests), most)
	}
	for _, one := range examples {
		f.Counts[slices.Index(f.Labels[:], one.label)]++
	}
	if r.FalseAlarms != 0 {
		err = checkAlarms(r.FalseAlarms, f.Counts[1])
	}
	return examples, tests, cmp.Or(err, bounds.Check("the number of slots to rank", r.Slots, 0, math.MaxInt32))
}

// A probeSearch fits a probe after each layer.
type probeSearch struct {
	model          *yat.Model
	design         design
	training, test map[int]streams
	testLabels     []bool // nil if there is no test
	falseAlarms    float64
}

// best returns the best probe of some layers, and fills in the evidence for it.
func (s probeSearch) best(ctx context.Context, layers []int, f *Found) (Probe, error) {
	report := progress.Of(ctx, "probing")
	var chosen *fitted
	var byLayer []*yat.Tensor
	for i, layer := range layers {
		probes, reading, err := s.design.fit(ctx, s.model, s.training[layer].last, layer)
		if err != nil {
			return Probe{}, err
		}
		var testScores []float64
		if s.testLabels != nil {
			testScores, err = s.testScores(ctx, probes, layer)
			if err != nil {
				return Probe{}, err
			}
			accuracy, _ := judge(testScores, s.testLabels)
			reading.TestAccuracy = &accuracy
		}
		byLayer = append(byLayer, probes.scores)
		f.Layers = append(f.Layers, reading)
		if i == 0 || reading.better(f.Reading) {
			chosen = probes
			f.Reading = reading
			f.Scores = testScores
		}
		report(i+1, len(layers))
	}
	if len(layers) > 1 {
		f.Accuracy = s.design.nestedAccuracy(byLayer)
	}
	probe := Probe{Layer: f.Layer, Key: chosen.key.Values(), Threshold: chosen.threshold.Values()[0]}
	if s.falseAlarms == 0 {
		return probe, nil
	}
	cut, alarms := cutFor(s.falseAlarms, chosen.scores.Column(0), s.design.labelings[0])
	probe.Threshold += cut
	f.Alarms = alarms
	floats.AddConst(-float64(cut), f.Scores)
	if s.testLabels != nil {
		accuracy, _ := judge(f.Scores, s.testLabels)
		f.TestAccuracy = &accuracy
	}
	return probe, nil
}

func (s probeSearch) testScores(ctx context.Context, probes *fitted, layer int) ([]float64, error) {
	products, err := s.model.Reduce(ctx, s.test[layer].last, nn.Activations, nn.Projection(probes.key))
	if err != nil {
		return nil, err
	}
	scores := vec.Convert[float64](products.Values())
	floats.AddConst(-float64(probes.threshold.Values()[0]), scores)
	return scores, nil
}

func (f *Found) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%d examples of %q against %d of %q\n", f.Counts[0], f.Labels[0], f.Counts[1], f.Labels[1])
	text.WriteString("layer  accuracy  control")
	if f.TestAccuracy != nil {
		text.WriteString("   test")
	}
	if f.Trials != nil {
		text.WriteString("  effect    cost")
	}
	for _, r := range f.Layers {
		fmt.Fprintf(&text, "\n%5d  %8.3f  %7.3f", r.Layer, r.Accuracy, r.Control)
		if r.TestAccuracy != nil {
			fmt.Fprintf(&text, "  %5.3f", *r.TestAccuracy)
		}
		if at := slices.IndexFunc(f.Trials, func(t Trial) bool { return t.Layer == r.Layer }); at >= 0 {
			fmt.Fprintf(&text, "  %+6.2f  %+6.2f", f.Trials[at].Effect, f.Trials[at].Cost)
		}
	}
	if len(f.Slots) > 0 {
		fmt.Fprintf(&text, "\n\nlayer   slot  separation  AUROC, held out; with shuffled labels it is %.3f\n%s\n",
			f.SlotControl, show.Lines(f.Slots))
	}
	return text.String() + "\n" + f.Summary()
}

// Summary is the result without its table.
func (f *Found) Summary() string {
	text := fmt.Sprintf("the probe reads layer %d: accuracy %.3f, and %.3f with shuffled labels",
		f.Layer, f.Accuracy, f.Control)
	if f.TestAccuracy != nil {
		text += fmt.Sprintf("; %.3f on the test", *f.TestAccuracy)
	}
	if a := f.Alarms; a != nil {
		text += fmt.Sprintf("\nits threshold passes %.1f%% of held-out positive examples, and %.1f%% of negative ones",
			100*a.Hits, 100*a.False)
	}
	if d := f.Direction; d != nil {
		text += fmt.Sprintf("\n%s steers in layer %d", d.Name, d.Layer)
		if d.Gate != "" {
			text += ", if the prompt matches " + d.Gate
		}
	}
	return text + f.Skipped.Note()
}
