package whitebox

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
)

// A Push is one slot's part in a [Votes].
type Push struct {
	Slot       int     `json:"slot"`
	Activation float64 `json:"activation"`
	Push       float64 `json:"push"`
}

func (p Push) String() string {
	return fmt.Sprintf("slot %-4d k = %.2f  push = %+.2f", p.Slot, p.Activation, p.Push)
}

// Votes holds the token that one FFN favours, which need not be the model's prediction, and each slot's push on it.
type Votes struct {
	Prompt
	Token   string  `json:"token"`
	TokenID int32   `json:"token_id"`
	Total   float64 `json:"total"`
	Pushes  []Push  `json:"pushes"` // every slot, the strongest first
}

func (v *Votes) String() string {
	strongest := show.Lines(v.Pushes[:min(3, len(v.Pushes))])
	return fmt.Sprintf("after %s the FFN favours %q, by %.2f in all\n%s", v.Prompt, v.Token, v.Total, strongest)
}

// Vote is the post's form of attribution: it reads one FFN's slots through a
// lens, and splits the top score among them. [Attribute] explains the real logit.
func Vote(model *yat.Model, prompt string, layer int, through Lens) (*Votes, error) {
	if err := model.CheckLayer(layer); err != nil {
		return nil, err
	}
	run, err := Query{Prompt: prompt}.run(context.Background(), model)
	if err != nil {
		return nil, err
	}
	out := model.Weights()
	activations := run.at(yat.Slots.At(layer))
	output := make([]float32, model.Config().Width)
	writes, _ := run.written(layer, out.Blocks[layer])
	for _, write := range writes {
		vec.AddScaled(output, 1, write.vector)
	}
	scores, err := through.Scores(context.Background(), model, output)
	if err != nil {
		return nil, err
	}
	token := lens.Best(model, scores[0])
	direction := out.Unembedding.Row(int(token))
	if through != Raw {
		direction = out.FinalNorm.Transposed(vec.Minus(direction, out.Unembedding.MeanRow()))
	}
	votes := &Votes{Prompt: run.prompt, Token: spell(model, token), TokenID: token, Total: vec.Dot(output, direction)}
	for _, write := range writes {
		push := Push{write.slot, float64(activations[write.slot]), vec.Dot(write.vector, direction)}
		votes.Pushes = append(votes.Pushes, push)
	}
	slices.SortStableFunc(votes.Pushes, func(p, q Push) int { return cmp.Compare(q.Push, p.Push) })
	return votes, nil
}
