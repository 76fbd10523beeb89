package whitebox

import (
	"context"
	"fmt"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/lens"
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
	return fmt.Sprintf("after %s, slot %d's %q should take over at gain %.2f; "+
		"run just below that, the model predicts %q, and just above, %q",
		t.Prompt, t.Slot, t.Token, t.Gain, t.Below, t.Above)
}

// Takeover works out, from one run, the least gain from 1 up at which a slot of the
// last layer makes its top token the prediction, and confirms it by running.
//
// At gain 1+g the final stream is r + g·w, where w is what the slot writes. So the logit
// of token t has the closed form (aₜ + g·cₜ)/σ(g) + βₜ, where σ(g)² is a quadratic in g.
func Takeover(model *yat.Model, slot int, prompt string) (*Threshold, error) {
	ctx := context.Background()
	layer := model.LastLayer()
	if err := model.CheckSlot(layer, slot); err != nil {
		return nil, err
	}
	run, err := Query{Prompt: prompt}.run(ctx, model)
	if err != nil {
		return nil, err
	}
	race, err := newRace(ctx, model, run, slot)
	if err != nil {
		return nil, err
	}
	token, err := promoted(ctx, model, layer, slot, run.at(yat.Slots.At(layer))[slot])
	if err != nil {
		return nil, err
	}
	t := &Threshold{Prompt: run.prompt, Slot: slot, Token: spell(model, token), TokenID: token}
	extra := race.firstLead(int(token))
	t.Reached = extra < yat.MaxGain/2
	if !t.Reached {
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
	t.BelowID, t.AboveID = lens.Best(model, logits.Row(0)), lens.Best(model, logits.Row(1))
	t.Below, t.Above = spell(model, t.BelowID), spell(model, t.AboveID)
	t.Confirmed = t.AboveID == token && (t.BelowID != token || extra == 0)
	return t, nil
}

// A race is every token's logit as a function of the extra gain g. The final stream is
// rest + (sum + g·write)/s(g), where s is the divisor of any norm after the slot, and else 1.
type race struct {
	scores [][]float32 // of rest, sum and write
	bias   []float64
	// shares gives the coefficients of rest, sum and write in the final norm's output.
	shares func(g float64) [3]float64
}

func newRace(ctx context.Context, model *yat.Model, run lastToken, slot int) (r race, err error) {
	out := model.Weights()
	layer := model.LastLayer()
	m, index := out.Blocks[layer].Locate(slot)
	scale := float64(run.at(yat.Slots.At(layer))[slot])
	if m.Standardised {
		deviation, _ := m.Restoring(run.readBy(layer, m))
		scale *= deviation
	}
	norm := out.Blocks[layer].NormAfter(m.Writes)
	write := vec.Scaled(m.Values.Row(index), scale)
	stream := run.at(model.Output())
	sum := run.at(m.Writes.At(layer))
	if sum == nil {
		sum = stream
	}
	vectors := [][]float32{vec.Minus(stream, norm.Frozen(sum, sum)), norm.Linear(sum), norm.Linear(write)}
	inner := norm.DivisorOf(sum, write)
	outer := out.FinalNorm.DivisorOf(vectors...)
	r.shares = func(g float64) [3]float64 {
		s := inner(1, g)
		sigma := outer(1, 1/s, g/s)
		return [3]float64{1 / sigma, 1 / (s * sigma), g / (s * sigma)}
	}
	for token := range model.Tokenizer().Size() {
		r.bias = append(r.bias, out.FinalNorm.Offset(out.Unembedding.Row(token)))
	}
	r.scores, err = Exact.Scores(ctx, model, vectors...)
	return r, err
}

func (r race) logit(token int, shares [3]float64) float64 {
	logit := r.bias[token]
	for i, share := range shares {
		logit += share * float64(r.scores[i][token])
	}
	return logit
}

// firstLead returns the least g ≥ 0 at which token has the highest logit, or at least yat.MaxGain if there is none.
// The token can't lead before it passes the current leader, so the search advances to that point and looks again.
func (r race) firstLead(token int) (g float64) {
	for g < yat.MaxGain {
		shares := r.shares(g)
		leader := token
		for rival := range r.bias {
			if r.logit(rival, shares) > r.logit(leader, shares) {
				leader = rival
			}
		}
		if leader == token {
			break
		}
		for g < yat.MaxGain && r.logit(token, shares) < r.logit(leader, shares) {
			const step = 1e-4
			g += step * (1 + g)
			shares = r.shares(g)
		}
	}
	return g
}
