package yat

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/yat/nn"
)

// A Blend runs two models of one shape as one, without copying either. Each head and each slot writes a mixture of its
// two versions. The sites [nn.HeadShares] and [nn.SlotShares] hold the tuned version's share, which is 1 until it is
// edited, so the gradient there is what a head's or a slot's change does. Everything else is the tuned model's.
type Blend struct {
	model *Model
	// Shares lists those sites. A layer has none for heads or slots that are the same in both models.
	Shares []Site
}

// NewBlend returns the blend of a tuned model and its base. Slots that were added to the tuned one fade out with
// their shares.
func NewBlend(tuned, base *Model) (*Blend, error) {
	if err := checkBlendable(tuned, base); err != nil {
		return nil, err
	}
	b, c, weights := &Blend{}, tuned.config, tuned.weights.Clone()
	for layer, theirs := range base.weights.Clone().Blocks {
		block := &weights.Blocks[layer]
		if !sameTensors(block.HeadFields(c), theirs.HeadFields(c)) {
			block.Twin.Mixer = &theirs.Mixer
			b.Shares = append(b.Shares, nn.HeadShares.At(layer))
		}
		ffn := &theirs.Memories[0].Store
		if len(block.Memories) > 1 || !sameTensors(block.Memories[0].SlotFields(c), ffn.SlotFields(c)) {
			block.Twin.FFN = ffn
			b.Shares = append(b.Shares, nn.SlotShares.At(layer))
		}
	}
	b.model = tuned.holding(weights)
	return b, nil
}

// Measure is [Model.Measure]. Rows have no past, and are no longer than [nn.LongestRun].
func (b *Blend) Measure(ctx context.Context, e Experiment) ([]*Tensor, error) {
	return b.model.Measure(ctx, e)
}

// Units is the number of heads or slots at one of the blend's shares.
func (b *Blend) Units(share Site) int { return b.model.weights.Axes(share, 0).Units }

func sameTensors(a, b []nn.Field) bool {
	return slices.EqualFunc(nn.Tensors(a), nn.Tensors(b), (*Tensor).Equal)
}

func checkBlendable(tuned, base *Model) error {
	if len(tuned.latentValues()) > 0 {
		return errors.New("a model with an autoencoder or a refit has slots that its base lacks; leave that out")
	}
	if slices.ContainsFunc(base.weights.Blocks, func(b nn.Block) bool { return len(b.Memories) > 1 }) {
		return errors.New("the base has added slots; forget them, or make it the tuned model")
	}
	if setting := differingKey(shapeOf(tuned.config), shapeOf(base.config)); setting != "" {
		return fmt.Errorf("the two models differ in the setting %q, so they are not of one shape", setting)
	}
	return checkSameTokens(tuned, base)
}

// checkSameTokens returns an error unless ids mean the same to two models. A fine-tune may rename a few, which its base
// had reserved.
func checkSameTokens(tuned, base *Model) error {
	if tuned.Vocabulary() != base.Vocabulary() {
		return fmt.Errorf("the two models have different tokens: one has %d, and the other %d",
			tuned.Vocabulary(), base.Vocabulary())
	}
	spelt, renamed := min(tuned.Spelt(), base.Spelt()), 0
	for id := range int32(spelt) {
		if tuned.tokenizer.Decode(id) != base.tokenizer.Decode(id) {
			renamed++
		}
	}
	if renamed > spelt/100 {
		return errors.New("the two models have different tokens, so their predictions can't be compared")
	}
	return nil
}

// WithTokenizerOf returns a base that reads text as its fine-tune does, in the same chat template.
func WithTokenizerOf(base, tuned *Model) (*Model, error) {
	if err := checkSameTokens(tuned, base); err != nil {
		return nil, err
	}
	reader := *base
	reader.tokenizer = tuned.tokenizer
	reader.start = tuned.start
	return reader.holding(base.weights), nil
}

// shapeOf returns a config without the settings that a fine-tune or a conversion may change, and that change no layer's
// tensors.
func shapeOf(c Config) Config {
	c.Groups = c.KVHeads()
	c.HeadSize = c.HeadWidth()
	c.Context, c.Vocabulary, c.Tied, c.Family, c.NormEpsilon = 0, 0, false, "", 0
	c.EmbeddingScale, c.ScoreScale, c.WriteScale, c.LogitScale, c.ScoreCap, c.LogitCap = 0, 0, 0, 0, 0, 0
	c.Rotary, c.Sliding = nn.Rotary{}, nn.AttentionSpec{}
	return c
}
