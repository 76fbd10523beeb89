package whitebox

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A Push is one slot's part in a [Ballot].
type Push struct {
	Slot       int     `json:"slot"`
	Activation float64 `json:"activation"`
	Push       float64 `json:"push"`
}

func (p Push) String() string {
	return fmt.Sprintf("slot %-4d k = %.2f  push = %+.2f", p.Slot, p.Activation, p.Push)
}

// A Ballot is the token that one FFN's slots favour, whatever the model predicts.
type Ballot struct {
	Prompt
	Token  string  `json:"token"`
	Total  float64 `json:"total"`
	Pushes []Push  `json:"pushes"` // every slot, the strongest first
}

func (b *Ballot) String() string {
	return fmt.Sprintf("after %s the FFN favours %q, by %.2f in all\n%s", b.Prompt, b.Token, b.Total, lines(b.Pushes[:min(3, len(b.Pushes))]))
}

// Vote is the post's form of attribution: it reads one FFN's slots through a
// lens, and splits the top score among them. [Attribute] explains the real logit.
func Vote(model *yat.Model, prompt string, layer int, lens Lens) (*Ballot, error) {
	if err := model.CheckLayer(layer); err != nil {
		return nil, err
	}
	run, err := runPrompt(model, prompt)
	if err != nil {
		return nil, err
	}
	out, activations := readoutOf(model), run.at(yat.Slots.At(layer))
	output := make([]float32, model.Config().Width)
	for first, memory := range out.Blocks[layer].Reading(yat.FFNInput) {
		for i := range memory.Slots() {
			vec.AddScaled(output, float64(activations[first+i]), memory.Values.Row(i))
		}
	}
	scores, err := out.scores(lens, output)
	if err != nil {
		return nil, err
	}
	token := vec.ArgMax(scores.Values())
	direction := out.direction(int32(token))
	if lens == Raw {
		direction = out.Unembedding.Row(token)
	}
	ballot := &Ballot{Prompt: run.prompt, Token: model.Tokenizer().Decode(int32(token)), Total: float64(scores.Values()[token])}
	for _, part := range (splitter{layer, out.Blocks[layer], direction, activations}).ffn() {
		if part.Source == FromSlot {
			ballot.Pushes = append(ballot.Pushes, Push{part.Index, part.Activation, part.Value})
		}
	}
	slices.SortStableFunc(ballot.Pushes, func(p, q Push) int { return cmp.Compare(q.Push, p.Push) })
	return ballot, nil
}
