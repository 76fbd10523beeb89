package circuit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/data/chat"
	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A promptRun is the prompt of a graph, run forward and back from its target. Its recordings stay on the device.
type promptRun struct {
	model *yat.Model
	yat.Weights
	prompt string
	means  Means
	tokens []int32 // up to the target's position
	// The tokens before first are a fixed past, and nodes lie from start on, which is after the sink too.
	first, start int
	past         *yat.Past

	target Node
	// value is the target's: the answer's lead, or the slot's activation.
	value float64
	// answer is nil if the target is a slot. Its id is −1 until the prediction is known.
	answer *Answer

	// These have a row for each position from first on, and are padded to one of a few lengths.
	recorded, gradients map[yat.Site]*yat.Tensor
	length              int
	// embeddingScores has a number for each of those positions.
	embeddingScores *yat.Tensor
	// leftovers has what each transcoded layer's skip writes at each of them, and then what its error does.
	leftovers map[int]*yat.Tensor
}

func (r GraphRequest) newRun(model *yat.Model) (*promptRun, error) {
	row, seen, err := r.Row(model)
	if err != nil {
		return nil, err
	}
	if len(row.Edits) > 0 {
		return nil, errors.New("a graph takes no edits; make them in the model")
	}
	if len(row.Tokens) <= model.Sink() || seen.Dropped > 0 {
		start := len(model.Start())
		return nil, fmt.Errorf("the prompt is %d tokens; a graph takes from %d to %d",
			seen.Dropped+len(row.Tokens)-start, model.Sink()+1-start, model.Config().Context-start)
	}
	run := &promptRun{model: model, Weights: model.Weights(), prompt: seen.Text, means: r.Means, tokens: row.Tokens}
	if err := run.aimAt(r); err != nil {
		return nil, err
	}
	run.tokens = run.tokens[:run.target.Position+1]
	if len(run.tokens) > MaxGraphTokens {
		text, err := model.Tokenize(r.Text)
		if err != nil {
			return nil, err
		}
		run.first = pastLength(len(run.tokens), text.Turns)
	}
	run.start = max(run.first, model.Sink())
	run.length = vec.RoundUp(len(run.tokens)-run.first, lengths)
	return run, nil
}

// aimAt sets the target that a request names.
func (r *promptRun) aimAt(request GraphRequest) error {
	token, versus, err := request.IDs(r.model)
	if err != nil {
		return err
	}
	last, slot := len(r.tokens)-1, request.Slot
	if slot == nil {
		r.target = Node{Layer: len(r.Blocks), Position: last}
		r.answer = &Answer{TokenID: *cmp.Or(token, new(int32(-1))), VersusID: versus}
		return nil
	}
	if token != nil || versus != nil {
		return errors.New("there are both a slot and a token to explain; give one of them")
	}
	r.target = Node{Layer: slot.Layer, Slot: slot.Slot, Position: last}
	if slot.Position != nil && *slot.Position != -1 {
		r.target.Position = *slot.Position
	}
	return cmp.Or(
		r.model.CheckSlot(slot.Layer, slot.Slot),
		bounds.Check("the slot's position", r.target.Position, r.model.Sink(), last))
}

// pastLength is how many tokens are a fixed past, in a prompt that is too long to trace whole. That is all before the
// user's last message, and anything more that must go for the rest to fit.
func pastLength(tokens int, turns []yat.Turn) int {
	least := tokens - MaxGraphTokens
	for _, turn := range slices.Backward(turns) {
		if turn.Role == chat.User && turn.First < turn.End && turn.First < tokens {
			return max(turn.First, least)
		}
	}
	return least
}

// lengths are those that the traced positions are padded to, as the engine pads a row.
var lengths = []int{16, 32, 64, 128, 192, MaxGraphTokens}

// layers is how many the target can depend on.
func (r *promptRun) layers() int { return min(r.target.Layer+1, len(r.Blocks)) }

// row returns the prompt with some edits.
func (r *promptRun) row(edits ...yat.Edit) yat.Row {
	return yat.Row{Tokens: r.tokens, Past: r.past, Edits: edits}
}

// record runs the prompt forward and back, and finds the target's value.
func (r *promptRun) record(ctx context.Context, method Method) error {
	if err := r.recordPast(ctx); err != nil {
		return err
	}
	e := yat.Experiment{Rows: []yat.Row{r.row()}, Relevance: method == Relevance}
	metric := r.targetReadout(e.Rows)
	metric.Metric = true
	e.Readouts = []yat.Readout{metric, {Site: yat.Input.At(0), Of: nn.Gradients, Reduce: embeddingScores}}

	recorded, differentiated := everyLayer(r.layers(), nn.FrozenSites()...), everyLayer(r.layers(), yat.Slots)
	if r.answer != nil {
		recorded = append(recorded, r.model.Output())
	}
	for _, layer := range r.transcodedLayers() {
		recorded = append(recorded, yat.FFNOutput.At(layer))
		differentiated = append(differentiated, yat.FFNOutput.At(layer))
	}
	for _, site := range recorded {
		e.Readouts = append(e.Readouts, yat.Readout{Site: site})
	}
	for _, site := range differentiated {
		e.Readouts = append(e.Readouts, yat.Readout{Site: site, Of: nn.Gradients})
	}
	results, err := r.model.Measure(ctx, e)
	if err != nil {
		return err
	}
	r.embeddingScores = results[1]
	r.recorded = paddedBySite(recorded, results[2:], r.length)
	r.gradients = paddedBySite(differentiated, results[2+len(recorded):], r.length)
	return r.settleTarget(outcomeOf(results[0].Row(0)))
}

var embeddingScores = &nn.Reduction{Key: "activations times gradients", Build: func(r nn.Reading) *graph.Node {
	return graph.ReduceAndKeep(graph.Mul(r.Activations, r.Vectors), graph.ReduceSum, -1)
}}

func paddedBySite(sites []yat.Site, recordings []*yat.Tensor, length int) map[yat.Site]*yat.Tensor {
	bySite := map[yat.Site]*yat.Tensor{}
	for i, site := range sites {
		bySite[site] = nn.Padded(recordings[i], length)
	}
	return bySite
}

// recordPast runs the whole prompt, because a direction's gate is read at its end.
func (r *promptRun) recordPast(ctx context.Context) error {
	if r.first == 0 {
		return nil
	}
	sites := slices.DeleteFunc(r.PastSites(0), func(site yat.Site) bool { return site.Layer >= r.layers() })
	e := yat.Experiment{Rows: yat.Rows(r.tokens)}
	for _, site := range sites {
		e.Readouts = append(e.Readouts, yat.Readout{Site: site})
	}
	state, err := r.model.Measure(ctx, e)
	if err != nil {
		return err
	}
	r.past = &yat.Past{Length: r.first, State: paddedBySite(sites, state, powerOfTwo(len(r.tokens)))}
	return nil
}

// settleTarget takes the target's value, and completes any answer.
func (r *promptRun) settleTarget(o outcome) error {
	a := r.answer
	if a == nil {
		r.value = o.reported
		if r.value == 0 {
			return fmt.Errorf("slot %s does not fire, so nothing feeds it; try another position or prompt",
				r.target.Name())
		}
		return nil
	}
	r.value = o.target
	a.Token = yat.Spell(r.model, o.token)[0]
	a.Probability = o.reported
	if a.VersusID == nil {
		return nil
	}
	a.Versus = r.model.Tokenizer().Decode(*a.VersusID)
	if *a.VersusID == a.TokenID {
		return fmt.Errorf("%q is both the token and what it is set against; change one of them", a.Versus)
	}
	return nil
}

// targetSign is −1 for a slot that fires below zero, and else 1. Scores are multiplied by it, so that what makes a slot
// fire counts for it.
func (r *promptRun) targetSign() float64 {
	if r.answer != nil {
		return 1
	}
	return math.Copysign(1, r.value)
}

// frozenLayer returns the layout of a layer, and the inputs that [nn.Layout.Freeze] takes for it.
func (r *promptRun) frozenLayer(layer int) (nn.Layout, []*yat.Tensor) {
	block := r.Blocks[layer]
	block.Memories = slices.Clone(block.Memories)
	for i := range block.Memories {
		block.Memories[i].Trigger = nn.Trigger{} // What a trigger did is in the recording.
	}
	inputs := nn.Tensors(block.Fields(r.Config))
	for _, kind := range nn.FrozenSites() {
		inputs = append(inputs, r.recorded[kind.At(layer)])
	}
	return block.Layout(r.Config), slices.Clip(inputs)
}
