package whitebox

import (
	"fmt"
	"strconv"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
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
	FromSkip      Source = "skip"   // what a transcoder's linear map writes, beside its slots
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

// A sum is a vector of a run, taken apart: it gives what each source adds to it along a direction.
type sum func(direction []float32) []Part

// finalStream is the sum of everything that a run wrote.
func finalStream(model *yat.Model, run lastToken) sum {
	stream := sum(func(direction []float32) []Part {
		return []Part{{Name: "embed", Source: FromEmbedding, Value: vec.Dot(run.at(yat.Input.At(0)), direction)}}
	})
	for layer, block := range model.Weights().Blocks {
		stream = nn.Wire(block, directPath{run, layer, block, model.Config().Heads}, stream)
	}
	return stream
}

// directPath is a layer's [nn.Steps] on sums. Heads and slots are sources, so what they read plays no part.
type directPath struct {
	run   lastToken
	layer int
	block nn.Block
	heads int
}

func (p directPath) Add(a, b sum) sum {
	return func(direction []float32) []Part { return append(a(direction), b(direction)...) }
}

func (p directPath) Norm(n nn.Norm, site nn.SiteKind, x sum) sum {
	return func(direction []float32) []Part {
		through := n.Through(nn.Affine{Direction: direction}, p.run.at(site.At(p.layer)))
		return append(x(through.Direction), p.bias(sublayers[site], n.Bias, direction)...)
	}
}

func (p directPath) Attention(sum) sum {
	return func(direction []float32) (parts []Part) {
		heads, along := p.run.at(yat.Heads.At(p.layer)), p.block.Mix.Weight.Times(direction)
		for head, width := 0, len(heads)/p.heads; head < p.heads; head++ {
			parts = append(parts, p.part("attn", FromHead, head, weighted(heads[head*width:], along[head*width:][:width])))
		}
		return append(parts, p.bias("attn", p.block.Mix.Bias, direction)...)
	}
}

func (p directPath) Memory(m nn.Located, _ sum) sum {
	return func(direction []float32) []Part { return p.slots(sublayers[m.Writes], m, m.Values, direction) }
}

// Replace gives an autoencoder's latents, its bias, any skip and its error in place of the parts of h.
func (p directPath) Replace(m nn.Located, _, h sum) sum {
	return func(direction []float32) []Part {
		scale, shift := m.Restoring(p.run.readBy(p.layer, m))
		decoded := func(values *yat.Tensor) []Part {
			parts := p.slots("sae", m, values, vec.Scaled(direction, scale))
			if m.Standardised {
				parts = append(parts, p.part("sae", FromMean, 0, shift*vec.Sum(direction)))
			}
			if m.Skip != nil {
				parts = append(parts, p.part("sae", FromSkip, 0, vec.Dot(m.Skipped(p.run.readBy(p.layer, m)), direction)))
			}
			return parts
		}
		parts := decoded(m.Values)
		switch {
		case m.Decoder == nil:
			return parts
		case p.run.edited(yat.Slots.At(p.layer)): // The error is that of the latents before the edit, which no site holds.
			return append(parts, p.part("sae", FromError, 0, p.unexplained(m.Writes, parts, direction)))
		}
		return append(parts, p.part("sae", FromError, 0, total(h(direction))-total(decoded(m.Decoder))))
	}
}

// Site adds whatever the site's edits changed. The embedding is recorded with its own.
func (p directPath) Site(kind nn.SiteKind, h sum) sum {
	if site := kind.At(p.layer); !p.run.edited(site) || site == yat.Input.At(0) {
		return h
	}
	return func(direction []float32) []Part {
		parts := h(direction)
		return append(parts, p.part(sublayers[kind], FromEdit, 0, p.unexplained(kind, parts, direction)))
	}
}

// sublayers begin the names of what is written to each site.
var sublayers = map[nn.SiteKind]string{
	nn.Input: "input", nn.RawAttention: "attn", nn.AttentionOutput: "attn", nn.Middle: "middle", nn.RawFFN: "ffn", nn.FFNOutput: "ffn", nn.Residual: "residual",
}

func (p directPath) slots(sublayer string, m nn.Located, values *yat.Tensor, direction []float32) []Part {
	activations, parts := p.run.at(yat.Slots.At(p.layer))[m.First:], make([]Part, m.Slots())
	for i, along := range values.Times(direction) {
		parts[i] = p.part(sublayer, FromSlot, m.First+i, float64(activations[i])*along)
		parts[i].Activation = float64(activations[i])
	}
	return append(parts, p.bias(sublayer, m.Bias, direction)...)
}

func (p directPath) unexplained(kind nn.SiteKind, parts []Part, direction []float32) float64 {
	return vec.Dot(p.run.at(kind.At(p.layer)), direction) - total(parts)
}

func (p directPath) bias(sublayer string, bias *yat.Tensor, direction []float32) []Part {
	if bias == nil {
		return nil
	}
	return []Part{p.part(sublayer, FromBias, 0, vec.Dot(bias.Values(), direction))}
}

func (p directPath) part(sublayer string, source Source, index int, value float64) Part {
	name := sublayer + strconv.Itoa(p.layer) + "." + string(source)
	if source == FromHead || source == FromSlot {
		name += strconv.Itoa(index)
	}
	return Part{Name: name, Value: value, Source: source, Layer: p.layer, Index: index}
}

func weighted(weights []float32, values []float64) (sum float64) {
	for i, value := range values {
		sum += float64(weights[i]) * value
	}
	return sum
}
