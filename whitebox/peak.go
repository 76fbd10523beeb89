package whitebox

import (
	"context"
	"fmt"
	"io"

	"github.com/yatbox/yatbox/internal/stream"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A TokenPeak is the slot that one token fires most strongly.
type TokenPeak struct {
	Token   string  `json:"token"`
	TokenID int32   `json:"token_id"`
	Peak    float64 `json:"peak"`
	Slot    int     `json:"slot"`
}

// A MeanPeak is the mean peak weight of a text's Count tokens, less any that stand in the [yat.Model.Sink].
type MeanPeak struct {
	Layer int     `json:"layer"`
	Mean  float64 `json:"mean"`
	Count int     `json:"token_count"`
}

func (p MeanPeak) String() string {
	return fmt.Sprintf("mean peak weight %.4f over %d tokens, in layer %d", p.Mean, p.Count, p.Layer)
}

// Peaks is the peak weight of every token of a text.
type Peaks struct {
	MeanPeak
	Tokens []TokenPeak `json:"tokens"`
}

// Weights lists the tokens' peaks.
func (p *Peaks) Weights() []float64 {
	weights := make([]float64, len(p.Tokens))
	for i, token := range p.Tokens {
		weights[i] = token.Peak
	}
	return weights
}

// Peak is [StreamPeaks] for a short text. It keeps the peak of every token.
func Peak(ctx context.Context, model *yat.Model, layer int, text string) (peaks *Peaks, err error) {
	peaks = &Peaks{}
	request := PeakRequest{Layer: layer, Text: stream.Literal(text), Tokens: stream.AppendTo(&peaks.Tokens)}
	peaks.MeanPeak, err = StreamPeaks(ctx, model, request)
	if err != nil {
		return nil, err
	}
	return peaks, nil
}

// A PeakRequest is a text of any size, and where its results go.
type PeakRequest struct {
	Layer int
	Text  io.Reader
	// Tokens, if set, is given all the tokens in order, a few at a time. Its error ends the work.
	Tokens func([]TokenPeak) error
}

// StreamPeaks finds the largest activation among a layer's slots at each token. This is the post's measure of how
// familiar a text is, and [Novelty] is a better one. In a gated FFN the peak is the largest absolute value.
// The text is read window by window, and is not kept.
func StreamPeaks(ctx context.Context, model *yat.Model, r PeakRequest) (MeanPeak, error) {
	if err := model.CheckLayer(r.Layer); err != nil {
		return MeanPeak{}, err
	}
	var sum float64
	var summed, count int
	signed := model.Weights().Blocks[r.Layer].Memories[0].Signed()
	cutter := stream.Cutter{Model: model, Length: model.TextWindow(), Width: model.Slots(r.Layer)}
	for windows, err := range cutter.Windows(ctx, r.Text) {
		if err != nil {
			return MeanPeak{}, err
		}
		recording, err := yat.RunText(ctx, model, windows, []yat.Site{yat.Slots.At(r.Layer)})
		if err != nil {
			return MeanPeak{}, err
		}
		var peaks []TokenPeak
		for i, fired := range recording[yat.Slots.At(r.Layer)] {
			for position, id := range windows[i] {
				slot, peak := peakOf(fired.Row(position), signed)
				peaks = append(peaks, TokenPeak{spell(model, id), id, peak, slot})
				if len(model.Start())+position >= model.Sink() {
					sum += peak
					summed++
				}
			}
		}
		if err := stream.Give(r.Tokens, peaks); err != nil {
			return MeanPeak{}, err
		}
		count += len(peaks)
	}
	return MeanPeak{r.Layer, sum / float64(max(summed, 1)), count}, nil
}

func peakOf(activations []float32, signed bool) (slot int, peak float64) {
	highest := activations[0]
	for u, activation := range activations {
		if signed {
			activation = vec.Abs(activation)
		}
		if activation > highest {
			slot, highest = u, activation
		}
	}
	return slot, float64(highest)
}
