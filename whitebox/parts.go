package whitebox

import (
	"fmt"
	"slices"
	"strconv"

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
	FromError     Source = "error"  // what an autoencoder fails to rebuild
	FromMean      Source = "mean"   // what a standardised autoencoder takes off its input, and puts back
	FromEdit      Source = "edit"   // what an edit writes straight to the stream
	FromShared    Source = "shared" // the mean of all logits, which softmax ignores
)

// A Part is what one source adds to a logit by the direct path.
type Part struct {
	// Name is like embed, attn0.head2, ffn2.slot181, attn0.bias, final_norm.bias or shared.
	Name   string  `json:"name"`
	Value  float64 `json:"value"`
	Source Source  `json:"source"`
	Layer  int     `json:"layer"`
	Index  int     `json:"index"` // of the head or slot
	// Activation is how strongly a slot fired.
	Activation float64 `json:"activation,omitempty"`
}

func (p Part) String() string { return fmt.Sprintf("%+9.4f  %s", p.Value, p.Name) }

func total(parts []Part) (sum float64) {
	for _, part := range parts {
		sum += part.Value
	}
	return sum
}

// streamParts projects everything that a run wrote to its final stream onto a direction.
func streamParts(model *yat.Model, run lastToken, direction []float32) []Part {
	parts := []Part{{Name: "embed", Source: FromEmbedding, Value: vec.Dot(run.at(yat.Input.At(0)), direction)}}
	for layer, block := range model.Weights().Blocks {
		parts = projection{run, layer, block, direction}.block(parts, model.Config().Heads)
	}
	return parts
}

// A projection measures what one layer of a run writes along a direction.
type projection struct {
	run       lastToken
	layer     int
	weights   yat.Block
	direction []float32
}

// block takes the parts of the stream that enters the layer to those of the stream that leaves it.
func (p projection) block(stream []Part, heads int) []Part {
	if p.layer > 0 {
		stream = p.edited(yat.Input, "input", stream)
	}
	stream = append(stream, p.edited(yat.AttentionOutput, "attn", p.attention(heads))...)
	stream = p.edited(yat.Middle, "middle", stream)
	stream = append(stream, p.edited(yat.FFNOutput, "ffn", p.rebuilt(yat.FFNOutput, p.ffn()))...)
	return p.edited(yat.Residual, "residual", p.rebuilt(yat.Residual, stream))
}

func (p projection) attention(count int) (parts []Part) {
	heads := p.run.at(yat.Heads.At(p.layer))
	width := len(heads) / count
	for head := range count {
		parts = append(parts, p.part("attn", FromHead, head, p.written(p.weights.Mix.Weight, head*width, heads[head*width:][:width])))
	}
	return append(parts, p.bias("attn", p.weights.Mix.Bias)...)
}

func (p projection) ffn() (parts []Part) {
	for first, memory := range p.weights.Reading(yat.FFNInput) {
		parts = append(parts, p.memory("ffn", first, memory)...)
	}
	return parts
}

func (p projection) memory(sublayer string, first int, memory yat.Memory) []Part {
	activations := p.run.at(yat.Slots.At(p.layer))[first:]
	parts := make([]Part, memory.Slots())
	for i := range parts {
		parts[i] = p.part(sublayer, FromSlot, first+i, p.written(memory.Values, i, activations[i:i+1]))
		parts[i].Activation = float64(activations[i])
	}
	return append(parts, p.bias(sublayer, memory.Bias)...)
}

// rebuilt replaces the parts that make up a site with those of its autoencoders.
func (p projection) rebuilt(kind yat.SiteKind, parts []Part) []Part {
	var read []float32
	for first, memory := range p.weights.Reading(kind) {
		if read == nil {
			read = p.before(kind)
		}
		original, latents := total(parts), p.run.at(yat.Slots.At(p.layer))[first:][:memory.Slots()]
		scale, shift := memory.Restoring(read)
		scaled := p
		scaled.direction = make([]float32, len(read))
		vec.AddScaled(scaled.direction, scale, p.direction)
		parts = scaled.memory("sae", first, memory)
		if memory.Standardised {
			parts = append(parts, p.part("sae", FromMean, 0, shift*vec.Sum(p.direction)))
		}
		decode := func(values *yat.Tensor) []float32 {
			output := slices.Repeat([]float32{float32(shift)}, len(read))
			vec.AddScaled(output, scale, outputOf(values, memory.Bias, latents))
			return output
		}
		next := decode(memory.Values)
		if memory.Decoder != nil {
			decoded := decode(memory.Decoder)
			missed := original - vec.Dot(decoded, p.direction)
			if p.run.edited(yat.Slots.At(p.layer)) {
				missed = p.unexplained(kind, parts) // It is the error of the latents before the edit, which no site holds.
			}
			parts = append(parts, p.part("sae", FromError, 0, missed))
			vec.AddScaled(next, 1, vec.Minus(read, decoded))
		}
		read = next
	}
	return parts
}

// before is the vector that the first autoencoder at a site reads.
func (p projection) before(kind yat.SiteKind) []float32 {
	sum := make([]float32, len(p.direction))
	if kind == yat.Residual {
		vec.AddScaled(sum, 1, p.run.at(yat.Middle.At(p.layer)))
		vec.AddScaled(sum, 1, p.run.at(yat.FFNOutput.At(p.layer)))
		return sum
	}
	for first, memory := range p.weights.Reading(yat.FFNInput) {
		vec.AddScaled(sum, 1, outputOf(memory.Values, memory.Bias, p.run.at(yat.Slots.At(p.layer))[first:]))
	}
	return sum
}

// outputOf is the sum of some values, each times its activation, and a bias that may be nil.
func outputOf(values, bias *yat.Tensor, activations []float32) []float32 {
	output := make([]float32, len(values.Row(0)))
	if bias != nil {
		copy(output, bias.Values())
	}
	for i := range values.Rows() {
		vec.AddScaled(output, float64(activations[i]), values.Row(i))
	}
	return output
}

// edited adds, to the parts that make up a site, whatever its edits changed.
func (p projection) edited(kind yat.SiteKind, sublayer string, parts []Part) []Part {
	if !p.run.edited(kind.At(p.layer)) {
		return parts
	}
	return append(parts, p.part(sublayer, FromEdit, 0, p.unexplained(kind, parts)))
}

func (p projection) unexplained(kind yat.SiteKind, parts []Part) float64 {
	return vec.Dot(p.run.at(kind.At(p.layer)), p.direction) - total(parts)
}

func (p projection) bias(sublayer string, bias *yat.Tensor) []Part {
	if bias == nil {
		return nil
	}
	return []Part{p.part(sublayer, FromBias, 0, vec.Dot(bias.Values(), p.direction))}
}

// written is what rows of weights, scaled by activations, add along the direction.
func (p projection) written(weights *yat.Tensor, from int, activations []float32) (sum float64) {
	for i, activation := range activations {
		sum += float64(activation) * vec.Dot(weights.Row(from+i), p.direction)
	}
	return sum
}

func (p projection) part(sublayer string, source Source, index int, value float64) Part {
	name := sublayer + strconv.Itoa(p.layer) + "." + string(source)
	if slices.Contains([]Source{FromHead, FromSlot}, source) {
		name += strconv.Itoa(index)
	}
	return Part{Name: name, Value: value, Source: source, Layer: p.layer, Index: index}
}
