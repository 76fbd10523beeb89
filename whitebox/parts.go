package whitebox

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/yatbox/yatbox/internal/show"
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
	// Expert is the one that has the slot, in a mixture of experts.
	Expert *int `json:"expert,omitempty"`
	// Activation is how strongly a slot fired.
	Activation float64 `json:"activation,omitempty"`
}

func (p Part) String() string {
	return fmt.Sprintf("%+9.4f  %s%s", p.Value, p.Name, show.Expert(p.Expert))
}

func total(parts []Part) (sum float64) {
	for _, part := range parts {
		sum += part.Value
	}
	return sum
}

// A sum is an activation vector, split by source. It returns what each source adds along a direction [1, D].
type sum func(direction *yat.Tensor) []Part

// splitLogits returns the parts of a weighted sum of a run's logits.
func splitLogits(model *yat.Model, run lastToken, weights map[int32]float64, raw bool) ([]Part, error) {
	out := model.Weights()
	products := &projector{model: model}
	mass := 0.0
	for _, id := range slices.Sorted(maps.Keys(weights)) {
		mass += weights[id]
	}
	if raw || math.Abs(mass) <= 1e-9 {
		mass = 0
	}

	stream := sum(func(direction *yat.Tensor) []Part {
		embedding := products.dot(run.onDevice(yat.Input.At(0)), direction)
		return []Part{{Name: "embed", Source: FromEmbedding, Value: embedding}}
	})
	for layer, block := range out.Blocks {
		stream = nn.Wire(block, directPath{products, run, layer, block}, stream)
	}
	final := run.onDevice(model.Output())
	direction := products.readout(weights, mass)
	parts := stream(products.through(out.FinalNorm, final, direction))

	last := model.LastLayer()
	if bias := out.FinalNorm.Bias; bias != nil {
		value := products.dot(bias, direction)
		parts = append(parts, Part{Name: "final_norm.bias", Source: FromBias, Layer: last, Value: value})
	}
	if mass != 0 {
		mean := products.dot(final, products.through(out.FinalNorm, final, model.MeanToken()))
		if bias := out.FinalNorm.Bias; bias != nil {
			mean += products.dot(bias, model.MeanToken())
		}
		parts = append(parts, Part{Name: "shared", Source: FromShared, Layer: last, Value: mass * mean})
	}
	return parts, products.err
}

// directPath implements a layer's [nn.Steps] on sums. Heads and slots count as sources, so their inputs are ignored.
type directPath struct {
	*projector
	run   lastToken
	layer int
	block nn.Block
}

func (p directPath) Add(a, b sum) sum {
	return func(direction *yat.Tensor) []Part { return append(a(direction), b(direction)...) }
}

func (p directPath) Norm(n nn.Norm, site nn.SiteKind, x sum) sum {
	return func(direction *yat.Tensor) []Part {
		parts := x(p.through(n, p.run.onDevice(site.At(p.layer)), direction))
		return append(parts, p.bias(sublayers[site], n.Bias, direction)...)
	}
}

func (p directPath) Attention(sum) sum {
	return func(direction *yat.Tensor) (parts []Part) {
		heads := p.run.onDevice(yat.Heads.At(p.layer))
		count := p.model.Config().HeadsIn(p.layer)
		for head, value := range p.byUnit(p.block.Mix.Weight, heads, 0, count, direction) {
			parts = append(parts, p.part("attn", FromHead, head, float64(value)))
		}
		return append(parts, p.bias("attn", p.block.Mix.Bias, direction)...)
	}
}

func (p directPath) Memory(m nn.Located, _ sum) sum {
	return func(direction *yat.Tensor) []Part { return p.slots(sublayers[m.Writes], m, m.Values, direction) }
}

// Replace gives an autoencoder's latents, its bias, any skip and its error, in place of the parts of h.
func (p directPath) Replace(m nn.Located, _, h sum) sum {
	return func(direction *yat.Tensor) []Part {
		parts := p.decoded(m, m.Values, direction)
		switch {
		case m.Decoder == nil:
			return parts
		case p.run.edited(yat.Slots.At(p.layer)):
			// The error is that of the latents before the edit, which no site holds.
			return append(parts, p.part("sae", FromError, 0, p.unexplained(m.Writes, parts, direction)))
		}
		missed := total(h(direction)) - total(p.decoded(m, m.Decoder, direction))
		return append(parts, p.part("sae", FromError, 0, missed))
	}
}

// decoded returns the parts of what an autoencoder writes when its latents have the given value vectors.
func (p directPath) decoded(m nn.Located, values, direction *yat.Tensor) []Part {
	input := p.run.readBy(p.layer, m)
	scale, shift := m.Restoring(input)
	parts := p.slots("sae", m, values, direction)
	for i := range parts {
		parts[i].Value *= scale
	}
	if m.Standardised {
		parts = append(parts, p.part("sae", FromMean, 0, p.dot(yat.Filled(float32(shift), len(input)), direction)))
	}
	if m.Skip != nil {
		parts = append(parts, p.part("sae", FromSkip, 0, p.dot(yat.Matrix(m.Skipped(input)), direction)))
	}
	return parts
}

// Site adds a part for what the site's edits changed. The recorded embedding already includes its edits.
func (p directPath) Site(kind nn.SiteKind, h sum) sum {
	if site := kind.At(p.layer); !p.run.edited(site) || site == yat.Input.At(0) {
		return h
	}
	return func(direction *yat.Tensor) []Part {
		parts := h(direction)
		return append(parts, p.part(sublayers[kind], FromEdit, 0, p.unexplained(kind, parts, direction)))
	}
}

// sublayers gives, for each site, the prefix of the names of the parts that are written there.
var sublayers = map[nn.SiteKind]string{
	nn.Input: "input", nn.RawAttention: "attn", nn.AttentionOutput: "attn", nn.Middle: "middle",
	nn.RawFFN: "ffn", nn.FFNOutput: "ffn", nn.Residual: "residual",
}

func (p directPath) slots(sublayer string, m nn.Located, values, direction *yat.Tensor) []Part {
	site := yat.Slots.At(p.layer)
	written := p.byUnit(values, p.run.onDevice(site), m.First, m.Slots(), direction)
	activations := p.run.at(site)[m.First:]
	parts := make([]Part, m.Slots(), m.Slots()+1)
	config := p.model.Config()
	for i, value := range written {
		parts[i] = p.part(sublayer, FromSlot, m.First+i, float64(value))
		parts[i].Activation = float64(activations[i])
		parts[i].Expert = config.ExpertOf(m.First + i)
	}
	return append(parts, p.bias(sublayer, m.Bias, direction)...)
}

func (p directPath) unexplained(kind nn.SiteKind, parts []Part, direction *yat.Tensor) float64 {
	return p.dot(p.run.onDevice(kind.At(p.layer)), direction) - total(parts)
}

func (p directPath) bias(sublayer string, bias, direction *yat.Tensor) []Part {
	if bias == nil {
		return nil
	}
	return []Part{p.part(sublayer, FromBias, 0, p.dot(bias, direction))}
}

func (p directPath) part(sublayer string, source Source, index int, value float64) Part {
	name := sublayer + strconv.Itoa(p.layer) + "." + string(source)
	if source == FromHead || source == FromSlot {
		name += strconv.Itoa(index)
	}
	return Part{Name: name, Value: value, Source: source, Layer: p.layer, Index: index}
}
