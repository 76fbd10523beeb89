package whitebox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/internal/stream"
	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A RecordRequest asks for a site's activations on a text of any length.
type RecordRequest struct {
	// Text is read twice if it can seek, so that a fault at its end is refused before the work.
	Text io.Reader `json:"-"`
	Site yat.Site  `json:"site"`
	// Window is how many tokens of text run at once, after the start token. Zero means the model's TextWindow.
	Window int `json:"window,omitempty"`
	// Out is the file to write. One that is there is replaced, and only when all is done.
	Out string `json:"out"`
}

// Recorded describes the file that [Record] wrote.
type Recorded struct {
	Out    string   `json:"out"`
	Site   yat.Site `json:"site"`
	Window int      `json:"window"`
	Shape  []int    `json:"shape"` // of the activations
	Bytes  int64    `json:"bytes"`
}

func (r *Recorded) String() string {
	return fmt.Sprintf("saved %s, %.1f MB: activations %v at %s of layer %d, and their tokens, read in windows of %d",
		r.Out, float64(r.Bytes)/1e6, r.Shape, r.Site.Kind, r.Site.Layer, r.Window)
}

// Record streams a site's activations to a safetensors file: "activations", with a row for each token of the
// text, and "tokens", their ids. The text runs in consecutive windows, each after the start token, which has
// no row. A row of the attention pattern is [heads, start tokens + window]. Memory does not grow with the text.
func Record(ctx context.Context, model *yat.Model, r RecordRequest) (*Recorded, error) {
	if r.Text == nil || r.Out == "" {
		return nil, errors.New("recording needs a text and a file to write; set Text and Out")
	}
	r.Window = cmp.Or(r.Window, model.TextWindow())
	if err := cmp.Or(model.CheckSite(r.Site), bounds.Check("the window", r.Window, 1, model.Span())); err != nil {
		return nil, err
	}
	var recorded *Recorded
	err := outfile.WriteWith(r.Out, func(file *os.File) (err error) {
		recorded, err = r.write(ctx, model, file)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s was not written: %w", r.Out, err)
	}
	return recorded, nil
}

func (r RecordRequest) write(ctx context.Context, model *yat.Model, file *os.File) (*Recorded, error) {
	start := model.Start()
	axes := model.Axes(r.Site, len(start)+r.Window)
	rowShape := []int{axes.Width()}
	if r.Site.Kind == yat.Pattern {
		rowShape = []int{axes.Units, axes.Each}
	}
	startIDs, err := json.Marshal(append([]int32{}, start...))
	if err != nil {
		return nil, err
	}
	out, err := tensorfile.NewTokenWriter(file, rowShape, map[string]string{
		"site": string(r.Site.Kind), "layer": strconv.Itoa(r.Site.Layer), "window": strconv.Itoa(r.Window), "start": string(startIDs),
	})
	if err != nil {
		return nil, err
	}
	defer out.Close()

	done := 0
	for windows, err := range (stream.Cutter{Model: model, Length: r.Window, Width: vec.Size(rowShape)}).Windows(ctx, r.Text) {
		if err != nil {
			return nil, err
		}
		recording, err := yat.RunText(ctx, model, windows, []yat.Site{r.Site})
		if err != nil {
			return nil, err
		}
		for i, window := range windows {
			length := len(start) + len(window)
			values := recording[r.Site][i].Values()
			if r.Site.Kind == yat.Pattern {
				values = padRows(values, length, axes.Each)
			}
			if err := out.Add(window, values); err != nil {
				return nil, err
			}
			done += len(window)
		}
	}
	size, err := out.Finish()
	return &Recorded{r.Out, r.Site, r.Window, append([]int{done}, rowShape...), size}, err
}

// padRows lengthens each row with zeros.
func padRows(values []float32, from, to int) []float32 {
	if from == to {
		return values
	}
	padded := make([]float32, len(values)/from*to)
	for row := range len(values) / from {
		copy(padded[row*to:], values[row*from:][:from])
	}
	return padded
}
