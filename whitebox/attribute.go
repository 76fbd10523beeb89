package whitebox

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A Source is a kind of thing that writes to the residual stream.
type Source string

// The sources of a [Part].
const (
	FromEmbedding Source = "embedding"
	FromHead      Source = "head"
	FromSlot      Source = "slot"
	FromBias      Source = "bias"
	FromError     Source = "error" // what an autoencoder fails to rebuild
)

// A Part is what one source adds to a logit by the direct path.
type Part struct {
	// Name is like embed, attn0.head2, ffn2.slot181, attn0.bias or final_norm.bias.
	Name   string  `json:"name"`
	Value  float64 `json:"value"`
	Source Source  `json:"source"`
	Layer  int     `json:"layer"`
	Index  int     `json:"index"` // of the head or slot
	// Activation is how strongly a slot fired.
	Activation float64 `json:"activation,omitempty"`
}

func (p Part) String() string { return fmt.Sprintf("%+9.4f  %s", p.Value, p.Name) }

// An Attribution splits a logit into parts that sum to it.
type Attribution struct {
	Prompt
	Token       string  `json:"token"`
	Versus      string  `json:"versus,omitempty"`
	Probability float64 `json:"probability"` // of Token
	// Logit comes from the compiled forward pass. With Versus it is the difference of two.
	Logit float64 `json:"logit"`
	Parts []Part  `json:"parts"`
	// Error is the sum of the parts, worked out on the host, less Logit.
	Error float64 `json:"error"`
}

// An AttributeOption changes which logit [Attribute] explains.
type AttributeOption func(*attributeOptions)

type attributeOptions struct{ token, versus *string }

// Token explains the logit of this token, and not that of the model's prediction.
func Token(text string) AttributeOption { return func(o *attributeOptions) { o.token = &text } }

// Versus explains the difference from this token's logit.
func Versus(text string) AttributeOption { return func(o *attributeOptions) { o.versus = &text } }

// Attribute splits the logit of the token after prompt over the embedding, each
// attention head, each slot of each layer, and the biases. The latents of an
// autoencoder, its bias and its error stand in for the parts that it rebuilds.
func Attribute(model *yat.Model, prompt string, options ...AttributeOption) (*Attribution, error) {
	var o attributeOptions
	for _, option := range options {
		option(&o)
	}
	run, err := runPrompt(model, prompt)
	if err != nil {
		return nil, err
	}
	stream := run.at(model.Output())
	read, err := model.Logits(context.Background(), yat.Matrix(stream))
	if err != nil {
		return nil, err
	}
	logits := read.Row(0)
	token := int32(vec.ArgMax(logits))
	if o.token != nil {
		if token, err = model.Token(*o.token); err != nil {
			return nil, err
		}
	}
	a := &Attribution{
		Prompt: run.prompt, Token: model.Tokenizer().Decode(token),
		Probability: vec.Softmax(logits, 1)[token], Logit: float64(logits[token]),
	}
	out := readoutOf(model)
	direction, bias := out.direction(token), out.bias(token)
	if o.versus != nil {
		other, err := model.Token(*o.versus)
		if err != nil {
			return nil, err
		}
		a.Versus, a.Logit = model.Tokenizer().Decode(other), a.Logit-float64(logits[other])
		direction, bias = vec.Minus(direction, out.direction(other)), bias-out.bias(other)
	}
	vec.Scale(direction, 1/out.divisor(stream))

	a.Parts = []Part{{Name: "embed", Source: FromEmbedding, Value: vec.Dot(run.at(yat.Input.At(0)), direction)}}
	for layer, block := range out.Blocks {
		s := splitter{layer, block, direction, run.at(yat.Slots.At(layer))}
		a.Parts = append(a.Parts, s.attention(run.at(yat.Heads.At(layer)), model.Config().Heads)...)
		a.Parts = s.rebuilt(yat.Residual, append(a.Parts, s.rebuilt(yat.FFNOutput, s.ffn())...))
	}
	a.Parts = append(a.Parts, Part{Name: "final_norm.bias", Source: FromBias, Layer: model.LastLayer(), Value: bias})
	a.Error = total(a.Parts) - a.Logit
	return a, nil
}

// A splitter projects what one layer writes onto a direction.
type splitter struct {
	layer       int
	block       yat.Block
	direction   []float32
	activations []float32
}

func (s splitter) part(source Source, format string, index int, value float64) Part {
	name := fmt.Sprintf(format, s.layer)
	if source == FromHead || source == FromSlot {
		name += strconv.Itoa(index)
	}
	return Part{Name: name, Value: value, Source: source, Layer: s.layer, Index: index}
}

// written is what rows of weights, scaled by activations, add along the direction.
func (s splitter) written(weights *yat.Tensor, from int, activations []float32) (sum float64) {
	for i, activation := range activations {
		sum += float64(activation) * vec.Dot(weights.Row(from+i), s.direction)
	}
	return sum
}

func (s splitter) attention(heads []float32, count int) (parts []Part) {
	width := len(heads) / count
	for head := range count {
		value := s.written(s.block.Mix.Weight, head*width, heads[head*width:][:width])
		parts = append(parts, s.part(FromHead, "attn%d.head", head, value))
	}
	return append(parts, s.part(FromBias, "attn%d.bias", 0, vec.Dot(s.block.Mix.Bias.Values(), s.direction)))
}

func (s splitter) ffn() (parts []Part) {
	for first, memory := range s.block.Reading(yat.FFNInput) {
		parts = append(parts, s.memory("ffn%d", first, memory)...)
	}
	return parts
}

func (s splitter) memory(name string, first int, memory yat.Memory) (parts []Part) {
	for i := range memory.Slots() {
		activation := s.activations[first+i:][:1]
		part := s.part(FromSlot, name+".slot", first+i, s.written(memory.Values, i, activation))
		part.Activation = float64(activation[0])
		parts = append(parts, part)
	}
	if memory.Bias != nil {
		parts = append(parts, s.part(FromBias, name+".bias", 0, vec.Dot(memory.Bias.Values(), s.direction)))
	}
	return parts
}

// rebuilt replaces the parts that make up a site with those of its autoencoders.
func (s splitter) rebuilt(site yat.SiteKind, parts []Part) []Part {
	for first, memory := range s.block.Reading(site) {
		original := total(parts)
		parts = s.memory("sae%d", first, memory)
		if memory.Decoder != nil {
			decoded := s.written(memory.Decoder, 0, s.activations[first:][:memory.Slots()]) + vec.Dot(memory.Bias.Values(), s.direction)
			parts = append(parts, s.part(FromError, "sae%d.error", 0, original-decoded))
		}
	}
	return parts
}

func total(parts []Part) (sum float64) {
	for _, part := range parts {
		sum += part.Value
	}
	return sum
}

// Largest returns the n parts of greatest size, of the given sources or of all.
func (a *Attribution) Largest(n int, sources ...Source) []Part {
	parts := slices.DeleteFunc(slices.Clone(a.Parts), func(p Part) bool { return len(sources) > 0 && !slices.Contains(sources, p.Source) })
	slices.SortStableFunc(parts, func(p, q Part) int { return cmp.Compare(math.Abs(q.Value), math.Abs(p.Value)) })
	return parts[:min(max(n, 0), len(parts))]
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
	if a.Versus != "" {
		return fmt.Sprintf("logit of %q − logit of %q", a.Token, a.Versus)
	}
	return fmt.Sprintf("logit of %q", a.Token)
}

func (a *Attribution) String() string {
	return fmt.Sprintf("after %s, %q has probability %.3f\n%s = %.4f, and its %d parts sum to that with error %.1e\n\nby sublayer\n%s\n\nlargest parts\n%s",
		a.Prompt, a.Token, a.Probability, a.Subject(), a.Logit, len(a.Parts), a.Error, lines(a.Sublayers()), lines(a.Largest(8)))
}
