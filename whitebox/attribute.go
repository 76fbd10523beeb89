package whitebox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// An AttributeRequest says which logit to explain.
type AttributeRequest struct {
	Query
	Target
	Weights map[int32]float64 `json:"weights,omitempty" kong:"-" doc:"In place of token and versus: the sum of each id's logit times its weight is explained."`
	Raw     bool              `json:"raw,omitempty" doc:"Do not subtract from each part its mean over the vocabulary."`
}

// An Attribution splits a logit into parts that sum to it. Unless Raw is set, a part is what its source adds to this
// token's logit beyond its mean over the vocabulary. The last part, named shared, is then the mean of all the logits.
// A difference of two logits has no shared part, because the mean cancels.
type Attribution struct {
	Prompt
	// For a weighted sum, Token is the token with the largest weight.
	Token       string            `json:"token"`
	TokenID     int32             `json:"token_id"`
	Versus      string            `json:"versus,omitempty"`
	VersusID    *int32            `json:"versus_id,omitempty"`
	Weights     map[int32]float64 `json:"weights,omitempty"`
	Probability float64           `json:"probability"` // of Token
	// Logit comes from the compiled forward pass. With Versus it is the difference of two.
	Logit float64 `json:"logit"`
	// Cap, if set, is the model's soft cap on its logits. Logit and its parts are from before the cap, and Probability
	// is from after it.
	Cap   float64 `json:"cap,omitempty"`
	Raw   bool    `json:"raw,omitempty"`
	Parts []Part  `json:"parts"`
	// Error is the sum of the parts less Logit.
	Error float64 `json:"error"`
	// Count is the number of prompts in a [MeanAttribution]. Its prompt and tokens are those of the first request.
	Count int `json:"count,omitempty"`
}

// An AttributeOption changes which logit [Attribute] explains.
type AttributeOption func(*yat.Model, *AttributeRequest) error

// Token explains the logit of this token, and not that of the model's prediction.
func Token(text string) AttributeOption {
	return func(model *yat.Model, r *AttributeRequest) (err error) {
		r.TokenID = new(int32)
		*r.TokenID, err = model.Token(text)
		return err
	}
}

// Versus explains the difference from this token's logit.
func Versus(text string) AttributeOption {
	return func(model *yat.Model, r *AttributeRequest) (err error) {
		r.VersusID = new(int32)
		*r.VersusID, err = model.Token(text)
		return err
	}
}

// Attribute is [AttributeAt] for the token after a prompt.
func Attribute(model *yat.Model, prompt string, options ...AttributeOption) (*Attribution, error) {
	request := AttributeRequest{Query: Query{Prompt: prompt}}
	for _, option := range options {
		if err := option(model, &request); err != nil {
			return nil, err
		}
	}
	return AttributeAt(context.Background(), model, request)
}

// AttributeAt splits a logit over the embedding, each attention head, each slot of
// each layer, and the biases. The latents of an autoencoder, its bias and its error
// stand in for the parts that it rebuilds.
func AttributeAt(ctx context.Context, model *yat.Model, r AttributeRequest) (*Attribution, error) {
	token, versus, err := r.subjects(model)
	if err != nil {
		return nil, err
	}
	run, err := r.run(ctx, model)
	if err != nil {
		return nil, err
	}
	logits, err := model.Logits(ctx, run.onDevice(model.Output()))
	if err != nil {
		return nil, err
	}
	if token == nil {
		best, err := model.Reduce(ctx, logits, nn.Activations, nn.Likeliest(model.Tokenizer().Size()))
		if err != nil {
			return nil, err
		}
		token = new(int32(best.Values()[0]))
	}
	a := &Attribution{Prompt: run.prompt, TokenID: *token, VersusID: versus, Weights: r.Weights, Raw: r.Raw}
	a.Token = spell(model, a.TokenID)
	weights := r.Weights
	if len(weights) == 0 {
		weights = map[int32]float64{a.TokenID: 1}
	}
	if versus != nil {
		a.Versus = spell(model, *versus)
		weights[*versus]--
	}
	explained := nn.Weighted([]map[int32]float64{weights})
	read, err := model.Reduce(ctx, logits, nn.Activations, nn.Beside(explained, nn.Loss([]int32{a.TokenID})))
	if err != nil {
		return nil, err
	}
	a.Probability = math.Exp(-float64(read.Values()[1]))
	a.Cap = model.Config().LogitCap
	if a.Cap != 0 {
		read, err = yat.Uncapped(model).Reduce(ctx, run.onDevice(model.Output()), nn.Logits, explained)
		if err != nil {
			return nil, err
		}
	}
	a.Logit = float64(read.Values()[0])
	a.Parts, err = splitLogits(model, run, weights, r.Raw)
	if err != nil {
		return nil, err
	}
	a.Error = total(a.Parts) - a.Logit
	return a, nil
}

// subjects checks and returns the ids of the token and its rival. Each is nil if the request leaves it out.
func (r AttributeRequest) subjects(model *yat.Model) (token, versus *int32, err error) {
	token, versus, err = r.IDs(model)
	if err != nil || len(r.Weights) == 0 {
		return token, versus, err
	}
	if token != nil || versus != nil {
		return nil, nil, errors.New("there are both tokens and weights; give one of them")
	}
	ids := slices.Sorted(maps.Keys(r.Weights))
	for _, id := range ids {
		if weight := r.Weights[id]; math.IsNaN(weight) || math.IsInf(weight, 0) {
			return nil, nil, fmt.Errorf("the weight of token %d is %g; it must be a number", id, weight)
		}
	}
	heaviest := slices.MaxFunc(ids, func(a, b int32) int { return cmp.Compare(r.Weights[a], r.Weights[b]) })
	return &heaviest, nil, yat.CheckTokens(model, ids...)
}

// MeanAttribution averages the attributions of several requests, such as a task's prompts, part by part.
// They must have the same parts. Only the mean and the current attribution are held in memory.
func MeanAttribution(ctx context.Context, model *yat.Model, requests []AttributeRequest) (*Attribution, error) {
	if len(requests) == 0 {
		return nil, errors.New("there are no prompts; give one or more")
	}
	var mean *Attribution
	for i, request := range requests {
		a, err := AttributeAt(ctx, model, request)
		if err != nil {
			return nil, fmt.Errorf("prompt %d: %w", i, err)
		}
		mean = cmp.Or(mean, a)
		if !slices.EqualFunc(mean.Parts, a.Parts, func(p, q Part) bool { return p.Name == q.Name }) {
			return nil, fmt.Errorf("prompt %d has other parts than the first; "+
				"give all the same edits and the same kind of logit", i)
		}
		mean.Count++
		update := func(mean *float64, value float64) { *mean += (value - *mean) / float64(i+1) }
		update(&mean.Logit, a.Logit)
		update(&mean.Probability, a.Probability)
		update(&mean.Error, a.Error)
		for j, part := range a.Parts {
			update(&mean.Parts[j].Value, part.Value)
			update(&mean.Parts[j].Activation, part.Activation)
		}
	}
	return mean, nil
}

// Largest returns the n parts of greatest size, of the given sources or of all.
// The shared part is never among them.
func (a *Attribution) Largest(n int, sources ...Source) []Part {
	parts := slices.DeleteFunc(slices.Clone(a.Parts), func(p Part) bool {
		return p.Source == FromShared || len(sources) > 0 && !slices.Contains(sources, p.Source)
	})
	sizes := make([]float64, len(parts))
	for i, part := range parts {
		sizes[i] = math.Abs(part.Value)
	}
	largest := []Part{}
	for _, i := range vec.Top(sizes, max(n, 0)) {
		largest = append(largest, parts[i])
	}
	return largest
}

// Shared is the value of the shared part, or 0 if there is none.
func (a *Attribution) Shared() float64 {
	if i := slices.IndexFunc(a.Parts, func(p Part) bool { return p.Source == FromShared }); i >= 0 {
		return a.Parts[i].Value
	}
	return 0
}

// Sublayers sums the parts by what their names start with: embed, attn0, ffn0 and so on.
func (a *Attribution) Sublayers() (sums []Part) {
	for _, part := range a.Parts {
		name, _, _ := strings.Cut(part.Name, ".")
		if len(sums) == 0 || sums[len(sums)-1].Name != name {
			sums = append(sums, Part{Name: name, Source: part.Source, Layer: part.Layer})
		}
		sums[len(sums)-1].Value += part.Value
	}
	return sums
}

// Subject names the logit that is explained.
func (a *Attribution) Subject() string {
	if a.Cap != 0 {
		return fmt.Sprintf("%s, before the soft cap of %g", a.subject(), a.Cap)
	}
	return a.subject()
}

func (a *Attribution) subject() string {
	switch {
	case a.Count > 1 && (a.VersusID != nil || len(a.Weights) > 0):
		return "mean logit difference"
	case a.Count > 1:
		return "mean logit"
	case len(a.Weights) > 0:
		return fmt.Sprintf("weighted sum of %d logits", len(a.Weights))
	case a.VersusID != nil:
		return fmt.Sprintf("logit of %q − logit of %q", a.Token, a.Versus)
	}
	return fmt.Sprintf("logit of %q", a.Token)
}

func (a *Attribution) String() string {
	text := fmt.Sprintf("after %s, %q has probability %.3f\n", a.Prompt, a.Token, a.Probability)
	if a.Count > 1 {
		text = fmt.Sprintf("over %d prompts, the token has mean probability %.3f\n", a.Count, a.Probability)
	}
	text += fmt.Sprintf("%s = %.4f, and its %d parts sum to that with error %.1e\n",
		a.Subject(), a.Logit, len(a.Parts), a.Error)
	if shared := a.Shared(); shared != 0 {
		text += fmt.Sprintf("all tokens share %.4f of it; the other parts make up the %+.4f over the mean token\n",
			shared, a.Logit-shared)
	}
	bySublayer := show.Lines(a.Sublayers())
	largest := show.Lines(a.Largest(8))
	return text + fmt.Sprintf("\nby sublayer\n%s\n\nlargest parts\n%s", bySublayer, largest)
}
