package engine

import (
	"context"
	"slices"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat/nn"
)

// A numberedBatch is a batch of an experiment, on its way forward through the layers and perhaps back.
type numberedBatch struct {
	*batch
	number int

	// readers lists, for each layer, the readouts that have places in the batch.
	readers map[int][]*reader
	// top is the last layer that is read or kept of the batch.
	top int
	// The backward pass runs from the metric's layer down to lowest. Without one, lowest is past the last layer.
	lowest int
	tape   map[int]*tapedLayer
	seed   device.Array
}

// A tapedLayer is what a layer's forward pass leaves on the device for its backward pass.
type tapedLayer struct {
	input *result
	// products are the layer's matrix products, if there is room for them.
	products []device.Array
	// activations are those that a reduction sees beside their gradients.
	activations map[nn.SiteKind]*result
}

func (t *tapedLayer) release() {
	t.input.discard()
	device.Release(t.products...)
	for _, site := range t.activations {
		site.discard()
	}
}

// runBatch takes a batch through the model and reads it. If gradients are read, it then takes the batch back.
func (x *execution) runBatch(ctx context.Context, b *numberedBatch) error {
	b.open()
	defer b.close()
	b.readers = map[int][]*reader{}
	b.tape = map[int]*tapedLayer{}
	b.lowest = len(b.Blocks)
	for _, r := range x.readers {
		if len(b.placesOf(r)) == 0 {
			continue
		}
		b.readers[r.Site.Layer] = append(b.readers[r.Site.Layer], r)
		if r.Of == nn.Gradients {
			b.lowest = min(b.lowest, r.Site.Layer)
			b.top = max(b.top, x.metric.Layer)
		}
		b.top = max(b.top, r.Site.Layer)
	}
	for _, site := range b.keep {
		b.top = max(b.top, min(site.Layer, x.top))
	}
	defer func() {
		device.Release(b.seed)
		for _, taped := range b.tape {
			taped.release()
		}
	}()
	if err := x.forward(ctx, b); err != nil || len(b.tape) == 0 {
		return err
	}
	return x.backward(ctx, b)
}

func (x *execution) forward(ctx context.Context, b *numberedBatch) error {
	stream := b.newResult(b.input())
	for layer := b.from; layer <= b.top; layer++ {
		input := stream
		if layer >= b.lowest && layer <= x.metric.Layer {
			b.tape[layer] = &tapedLayer{input: input, activations: map[nn.SiteKind]*result{}}
		}
		var err error
		stream, err = x.forwardLayer(ctx, b, layer, input)
		if b.tape[layer] == nil {
			input.discard()
		}
		if err != nil {
			stream.discard()
			return err
		}
	}
	stream.discard()
	return nil
}

// forwardLayer runs a layer, reads its sites, and returns the stream after it.
func (x *execution) forwardLayer(ctx context.Context, b *numberedBatch, layer int, input *result) (*result, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	tapped, taped := b.forwardTaps(layer), b.tape[layer]
	p := layerProgram{tapped: ops.ListOf(tapped...), narrow: layer == b.top && b.canNarrow(layer)}
	p.rough = b.Rough && !b.Device.OnHost() && taped == nil // The way back must see the same attention.
	p.taped = taped != nil && x.hasRoomForProducts(b)
	c := b.layerCall(layer, &p, b.seen(layer))
	defer c.release()
	c.borrow(input.array)
	outputs, err := c.run(p)
	if err != nil {
		return nil, err
	}

	stream := b.newResult(outputs[0])
	sites := map[nn.SiteKind]*result{nn.Residual: stream}
	for i, kind := range tapped {
		sites[kind] = b.newResult(outputs[1+i])
		if taped != nil && b.reducesGradients(layer, kind) {
			taped.activations[kind] = sites[kind]
		} else {
			defer sites[kind].discard()
		}
	}
	if taped != nil {
		taped.products = outputs[1+len(tapped):]
	}
	if taped != nil && b.reducesGradients(layer, nn.Residual) {
		taped.activations[nn.Residual] = stream.published()
	}
	x.keep(b, layer, sites)
	for _, r := range b.readers[layer] {
		if r.Of == nn.Gradients {
			continue
		}
		gradient, err := x.read(ctx, b, r, tap{activations: sites[r.Site.Kind]})
		if err != nil {
			return stream, err
		}
		if gradient != nil && taped != nil {
			b.seed = b.spread(gradient, b.placesOf(r))
		}
	}
	return stream, nil
}

// forwardTaps lists the sites that a layer's program gives out, beside the stream.
func (b *numberedBatch) forwardTaps(layer int) (kinds []nn.SiteKind) {
	for _, r := range b.readers[layer] {
		if r.Of != nn.Gradients || r.Reduce != nil {
			kinds = withKind(kinds, r.Site.Kind)
		}
	}
	for _, site := range b.keep {
		if site.Layer == layer {
			kinds = withKind(kinds, site.Kind)
		}
	}
	return slices.DeleteFunc(kinds, func(kind nn.SiteKind) bool { return kind == nn.Residual })
}

// seen lists the sites of a layer that are looked at in either direction.
func (b *numberedBatch) seen(layer int) []nn.SiteKind {
	kinds := b.forwardTaps(layer)
	for _, r := range b.readers[layer] {
		kinds = append(kinds, r.Site.Kind)
	}
	return kinds
}

func (b *numberedBatch) reducesGradients(layer int, kind nn.SiteKind) bool {
	return slices.ContainsFunc(b.readers[layer], func(r *reader) bool {
		return r.Of == nn.Gradients && r.Site.Kind == kind && r.Reduce != nil
	})
}

// canNarrow reports whether the top layer need compute only each row's last position.
func (b *numberedBatch) canNarrow(layer int) bool {
	const fewTokens = 128 // These cost less than compiling a second form of the layer.
	if len(b.tape) > 0 || b.Twinned() || b.Device.Compiles && b.height*b.length <= fewTokens {
		return false
	}
	needsAll := func(r *reader) bool { return afterNarrowing(r.Site.Kind) && !b.onlyLast(b.placesOf(r)) }
	kept := func(site nn.Site) bool { return site.Layer == layer && afterNarrowing(site.Kind) }
	return !slices.ContainsFunc(b.readers[layer], needsAll) && !slices.ContainsFunc(b.keep, kept)
}

func (x *execution) hasRoomForProducts(b *numberedBatch) bool {
	numbers := 0
	for _, block := range b.Blocks[b.lowest : x.metric.Layer+1] {
		numbers += 5*b.Config.Width + block.Slots() // This is rough: a gated FFN has twice the slots.
	}
	if b.Twinned() {
		numbers *= 2
	}
	return 4*numbers*b.height*b.length <= b.Device.TapeBytes
}

// keep holds on to the sites that later rows need.
func (x *execution) keep(b *numberedBatch, layer int, sites map[nn.SiteKind]*result) {
	for _, site := range b.keep {
		if site.Layer != layer {
			continue
		}
		array := sites[site.Kind].published()
		for i, row := range b.rows {
			vectors := array.rows(i*site.Kind.Places(b.length), site.Kind.Places(row.Running()))
			if earlier := x.kept[site][row.index]; earlier != nil && site.Kind != nn.Summary {
				vectors = nn.Stacked(earlier, vectors)
			}
			x.kept[site][row.index] = vectors
		}
	}
}

// spread returns an array [B, T, width] that has some vectors at their places, and zeros elsewhere.
func (b *batch) spread(vectors *nn.Tensor, spans []numberedSpan) device.Array {
	var placements []placement
	done := 0
	for _, span := range spans {
		rows := vectors.Slice(done, done+span.Length())
		placements = append(placements, placement{span.Row*b.length + span.From, rows})
		done += span.Length()
	}
	width := vectors.Shape()[1]
	return b.gather(placements, width, b.height, b.length, width)
}

// backward runs each layer again as the gradient passes back through it, so one small program serves any depth.
func (x *execution) backward(ctx context.Context, b *numberedBatch) error {
	if b.seed.Shape() == nil && b.seed.Err() == nil { // The metric reads none of these rows.
		width := b.Axes(x.metric, 0).Width()
		b.seed = b.gather(nil, width, b.height, b.length, width)
	}
	from := x.metric.Kind
	for layer := x.metric.Layer; layer >= b.lowest; layer-- {
		if err := x.backwardLayer(ctx, b, layer, from); err != nil {
			return err
		}
		b.tape[layer].release()
		delete(b.tape, layer)
		from = nn.Residual
	}
	return nil
}

// backwardLayer takes the seed from a site back to the layer's input, and reads the gradients on the way.
func (x *execution) backwardLayer(ctx context.Context, b *numberedBatch, layer int, from nn.SiteKind) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	readers := slices.DeleteFunc(slices.Clone(b.readers[layer]), func(r *reader) bool { return r.Of != nn.Gradients })
	var tapped []nn.SiteKind
	for _, r := range readers {
		tapped = withKind(tapped, r.Site.Kind)
	}
	taped := b.tape[layer]
	p := backwardProgram{from: from, frozen: x.Relevance, onward: layer > b.lowest}
	p.tapped = ops.ListOf(tapped...)
	p.taped = len(taped.products) > 0
	c := b.layerCall(layer, &p.layerProgram, b.seen(layer))
	defer c.release()
	c.borrow(taped.input.array, b.seed)
	c.borrow(taped.products...)
	outputs, err := c.run(p)
	if err != nil {
		return err
	}

	if p.onward {
		device.Release(b.seed)
		b.seed = outputs[len(tapped)]
	}
	gradients := map[nn.SiteKind]*result{}
	for i, kind := range tapped {
		gradients[kind] = b.newResult(outputs[i])
		defer gradients[kind].discard()
	}
	for _, r := range readers {
		if _, err := x.read(ctx, b, r, tap{taped.activations[r.Site.Kind], gradients[r.Site.Kind]}); err != nil {
			return err
		}
	}
	return nil
}
