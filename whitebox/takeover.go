package whitebox

import (
	"context"
	"fmt"
	"math"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A Threshold is the gain at which a slot's token becomes the model's prediction.
type Threshold struct {
	Prompt
	Slot int `json:"slot"`
	// Token is the one that the slot promotes most, with the sign that it fires with here.
	Token   string `json:"token"`
	TokenID int32  `json:"token_id"`
	// Reached is false if no gain above 1 does it. Gain is 1 if the token leads already.
	Reached bool    `json:"reached"`
	Gain    float64 `json:"gain"`
	// Below and Above are the predictions of real runs, 0.1% either side of Gain.
	Below     string `json:"below"`
	BelowID   int32  `json:"below_id"`
	Above     string `json:"above"`
	AboveID   int32  `json:"above_id"`
	Confirmed bool   `json:"confirmed"`
}

func (t *Threshold) String() string {
	switch {
	case !t.Reached:
		return fmt.Sprintf("after %s, no gain makes slot %d's %q the prediction", t.Prompt, t.Slot, t.Token)
	case t.Gain == 1:
		return fmt.Sprintf("after %s, slot %d's %q is the prediction already", t.Prompt, t.Slot, t.Token)
	}
	return fmt.Sprintf("after %s, slot %d's %q should take over at gain %.2f; run just below that, the model predicts %q, and just above, %q",
		t.Prompt, t.Slot, t.Token, t.Gain, t.Below, t.Above)
}

// Takeover finds, in closed form, the least gain from 1 up at which a slot of
// the last layer makes its top token the prediction, and confirms it by running.
//
// At gain 1+g the final stream is r + g·w, where w is what the slot writes. The
// logit of token t is (aₜ + g·cₜ)/σ(g) + βₜ, and σ(g)² is a quadratic in g. So
// two logits meet at a root of a quadratic.
func Takeover(model *yat.Model, slot int, prompt string) (*Threshold, error) {
	ctx, layer := context.Background(), model.LastLayer()
	if err := model.CheckSlot(layer, slot); err != nil {
		return nil, err
	}
	run, err := Query{Prompt: prompt}.run(ctx, model)
	if err != nil {
		return nil, err
	}
	out := readoutOf(model)
	memory, index := out.slot(layer, slot)
	activation := float64(run.at(yat.Slots.At(layer))[slot])
	scale := 1.0
	if memory.Standardised {
		scale, _ = memory.Restoring(run.at(memory.Reads.At(layer)))
	}
	race, err := newRace(out, run.at(model.Output()), memory.Values.Row(index), scale*activation)
	if err != nil {
		return nil, err
	}
	token, err := out.promoted(layer, slot, activation)
	if err != nil {
		return nil, err
	}
	t := &Threshold{Prompt: run.prompt, Slot: slot, Token: spell(model, token), TokenID: token}
	extra := race.firstLead(token)
	if t.Reached = extra < yat.MaxGain/2; !t.Reached {
		return t, nil
	}
	t.Gain = 1 + extra
	rows, err := rowsAtGains(model, layer, slot, run.Tokens, 0.999*t.Gain, 1.001*t.Gain)
	if err != nil {
		return nil, err
	}
	logits, err := model.NextLogits(ctx, rows...)
	if err != nil {
		return nil, err
	}
	t.BelowID, t.AboveID = best(model, logits.Row(0)), best(model, logits.Row(1))
	t.Below, t.Above = spell(model, t.BelowID), spell(model, t.AboveID)
	t.Confirmed = t.AboveID == token && (t.BelowID != token || extra == 0)
	return t, nil
}

// A race is every token's logit as a function of the extra gain g.
type race struct {
	start, slope, bias []float64  // a, c and β
	variance           [3]float64 // the coefficients of σ(g)², from the constant up
}

func newRace(out readout, stream, value []float32, activation float64) (r race, err error) {
	scores, err := out.scores(Exact, stream, value)
	if err != nil {
		return race{}, err
	}
	for t, score := range unpadded(out.model, scores.Row(1)) {
		r.slope, r.bias = append(r.slope, activation*float64(score)), append(r.bias, out.bias(int32(t)))
	}
	r.start = vec.Convert[float64](unpadded(out.model, scores.Row(0)))
	r.variance = [3]float64{
		math.Pow(out.divisor(stream), 2),
		2 * activation * out.FinalNorm.MeanProduct(stream, value),
		activation * activation * out.FinalNorm.MeanProduct(value, value),
	}
	return r, nil
}

// firstLead is the least g ≥ 0 at which token leads, or +Inf. It can't lead
// before it has passed each rival that is ahead now, so jump there and look again.
func (r race) firstLead(token int32) (g float64) {
	for !math.IsInf(g, 1) {
		next := g
		for rival := range r.start {
			next = max(next, r.passes(int(token), rival, g))
		}
		if next == g {
			break
		}
		g = next
	}
	return g
}

// passes is the least gain from g on at which token is level with rival or ahead.
func (r race) passes(token, rival int, g float64) float64 {
	a, c, b := r.start[token]-r.start[rival], r.slope[token]-r.slope[rival], r.bias[token]-r.bias[rival]
	v := r.variance
	level := func(g float64) bool { return (a+g*c)/math.Sqrt(v[0]+g*v[1]+g*g*v[2])+b > -1e-7 }
	if level(g) {
		return g
	}
	// Squaring a + gc = −b·σ(g) adds a false root, which level rejects.
	square, linear, constant := c*c-b*b*v[2], 2*a*c-b*b*v[1], a*a-b*b*v[0]
	half := -(linear + math.Copysign(math.Sqrt(max(linear*linear-4*square*constant, 0)), linear)) / 2
	first := math.Inf(1)
	for _, root := range []float64{half / square, constant / half} {
		if root > g && level(root) {
			first = min(first, root)
		}
	}
	return first
}
