package circuit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A promptRun is the prompt of a graph, run forward and back from its target.
type promptRun struct {
	model *yat.Model
	yat.Weights
	*nn.Derivatives
	prompt string
	means  Means
	tokens []int32 // up to the target's position
	start  int     // the model's sink
	target Node
	// For a logit. The answer's id is −1 until the prediction is known.
	answer    *Answer
	final     []float32 // the stream that it is read from
	logit     float64
	meanToken func() []float32
}

func (r GraphRequest) newRun(model *yat.Model) (*promptRun, error) {
	row, seen, err := r.Row(model)
	if err != nil {
		return nil, err
	}
	if len(row.Edits) > 0 {
		return nil, errors.New("a graph takes no edits; make them in the model")
	}
	tokens := row.Tokens
	run := &promptRun{prompt: seen.Text, model: model, Weights: model.Weights(), tokens: tokens, start: model.Sink()}
	run.meanToken = sync.OnceValue(run.Unembedding.MeanRow)
	if start, most := len(model.Start()), min(MaxGraphTokens, model.Config().Context); len(tokens) <= run.start || len(tokens) > most || seen.Dropped > 0 {
		return nil, fmt.Errorf("the prompt is %d tokens; a graph takes from %d to %d", seen.Dropped+len(tokens)-start, run.start+1-start, most-start)
	}
	token, versus, err := r.IDs(model)
	if err != nil {
		return nil, err
	}
	run.target = Node{Layer: model.Config().Layers, Position: len(tokens) - 1}
	if r.Slot == nil {
		run.answer = &Answer{Token: Token{TokenID: *cmp.Or(token, new(int32(-1)))}, VersusID: versus}
		return run, nil
	}
	if token != nil || versus != nil {
		return nil, errors.New("there are both a slot and a token to explain; give one of them")
	}
	run.target.Layer, run.target.Slot = r.Slot.Layer, r.Slot.Slot
	if at := r.Slot.Position; at != nil && *at != -1 {
		run.target.Position = *at
	}
	if err := cmp.Or(model.CheckSlot(r.Slot.Layer, r.Slot.Slot), bounds.Check("the slot's position", run.target.Position, run.start, len(tokens)-1)); err != nil {
		return nil, err
	}
	run.tokens = tokens[:run.target.Position+1]
	return run, nil
}

// layers is how many the target can depend on.
func (r *promptRun) layers() int { return min(r.target.Layer+1, len(r.Blocks)) }

func (r *promptRun) isTarget(n Node) bool {
	return n.Layer == r.target.Layer && n.Slot == r.target.Slot && n.Position == r.target.Position
}

func (r *promptRun) at(site yat.Site, position int) []float32 { return r.Values[site][0].Row(position) }

func (r *promptRun) activation(n Node) float64 {
	return float64(r.at(yat.Slots.At(n.Layer), n.Position)[n.Slot])
}

func (r *promptRun) readBy(layer int, m nn.Located, position int) []float32 {
	return r.at(nn.MemoryInputs.At(layer), position)[m.Index*r.Config.Width:][:r.Config.Width]
}

func (r *promptRun) backward(ctx context.Context, method Method) (err error) {
	back := nn.Backward{
		Pass:   yat.Pass{Rows: yat.Rows(r.tokens), Record: everyLayer(r.layers(), yat.Input, yat.Pattern, nn.RawAttention, yat.Middle, nn.MemoryInputs, yat.Slots, nn.RawFFN)},
		Places: []nn.Place{{Position: r.target.Position}}, At: r.targetSite(), Relevance: method == Relevance,
	}
	for layer := range r.target.Layer {
		if r.transcoder(layer) != nil {
			back.Record = append(back.Record, yat.FFNOutput.At(layer))
		}
	}
	var answerErr error
	back.Metric = func(read *yat.Tensor) *yat.Tensor {
		if r.answer == nil {
			gradient := yat.Filled(0, read.Shape()...)
			gradient.Row(0)[r.target.Slot] = float32(math.Copysign(1, float64(read.Row(0)[r.target.Slot])))
			return gradient
		}
		if answerErr = r.readAnswer(ctx, read); answerErr != nil {
			return nil
		}
		return yat.Matrix(r.FinalNorm.Gradient(r.readout(), r.final, back.Relevance))
	}
	if r.Derivatives, err = yat.Gradients(ctx, r.model, back); err != nil {
		return cmp.Or(answerErr, err)
	}
	if r.answer == nil && r.activation(r.target) == 0 {
		return fmt.Errorf("slot %s does not fire, so nothing feeds it; try another position or prompt", r.target.Name())
	}
	return nil
}

// targetSign is −1 for a slot that fires below zero, and else 1. Scores are multiplied by it, so that what makes a slot
// fire counts for it.
func (r *promptRun) targetSign() float64 {
	if r.answer != nil {
		return 1
	}
	return math.Copysign(1, r.activation(r.target))
}

func (r *promptRun) targetSite() yat.Site {
	if r.answer == nil {
		return yat.Slots.At(r.target.Layer)
	}
	return r.model.Output()
}

// readAnswer completes the answer from the final stream.
func (r *promptRun) readAnswer(ctx context.Context, stream *yat.Tensor) error {
	read, err := r.model.Logits(ctx, stream)
	if err != nil {
		return err
	}
	a, logits, tokenizer := r.answer, read.Row(0), r.model.Tokenizer()
	if a.TokenID < 0 {
		a.TokenID = lens.Best(r.model, logits)
	}
	a.Token.Token, a.Probability = tokenizer.Decode(a.TokenID), vec.Softmax(logits, 1)[a.TokenID]
	if a.VersusID != nil {
		a.Versus = tokenizer.Decode(*a.VersusID)
		if *a.VersusID == a.TokenID {
			return fmt.Errorf("%q is both the token and what it is set against; change one of them", a.Versus)
		}
	}
	r.final = stream.Row(0)
	uncapped, err := yat.Uncapped(r.model).Logits(ctx, stream) // Only those are a sum of parts.
	if err == nil {
		r.logit = a.lead(uncapped.Row(0))
	}
	return err
}

// lead is the answer's logit over its rival's, or else over the mean token's.
func (a *Answer) lead(logits []float32) float64 {
	if a.VersusID != nil {
		return float64(logits[a.TokenID]) - float64(logits[*a.VersusID])
	}
	return float64(logits[a.TokenID]) - vec.Mean(logits)
}

// readout is the direction in which the logit reads the final norm's output.
func (r *promptRun) readout() []float32 {
	token := r.Unembedding.Row(int(r.answer.TokenID))
	if versus := r.answer.VersusID; versus != nil {
		return vec.Minus(token, r.Unembedding.Row(int(*versus)))
	}
	return vec.Minus(token, r.meanToken())
}
