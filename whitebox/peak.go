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

// Peak is [StreamPeaks] for a text that is small enough to keep every token of.
func Peak(ctx context.Context, model *yat.Model, layer int, text string) (peaks *Peaks, err error) {
	peaks = &Peaks{}
	peaks.MeanPeak, err = StreamPeaks(ctx, model, PeakRequest{Layer: layer, Text: stream.Literal(text), Tokens: stream.AppendTo(&peaks.Tokens)})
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

// StreamPeaks finds the largest activation among a layer's slots at each token: the
// post's measure of how familiar a text is. [Novelty] is a better one. In a gated
// FFN it is the largest size. The text is read window by window, and none is kept.
func StreamPeaks(ctx context.Context, model *yat.Model, r PeakRequest) (MeanPeak, error) {
	if err := model.CheckLayer(r.Layer); err != nil {
		return MeanPeak{}, err
	}
	sum, summed, count, signed := 0.0, 0, 0, model.Weights().Blocks[r.Layer].Memories[0].Signed()
	for windows, err := range (stream.Cutter{Model: model, Length: model.TextWindow(), Width: model.Slots(r.Layer)}).Windows(ctx, r.Text) {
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
				if peaks = append(peaks, TokenPeak{spell(model, id), id, peak, slot}); len(model.Start())+position >= model.Sink() {
					sum, summed = sum+peak, summed+1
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
