package whitebox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/internal/stream"
	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A RecordRequest asks for a site's activations on a text of any length, or on a list of prompts.
type RecordRequest struct {
	Site yat.Site `json:"site"`
	// Layers, if there are any, are recorded in place of the site's own layer.
	Layers []int `json:"layers,omitempty"`
	// Out is the file to write. An existing file is replaced, but only once the recording has succeeded.
	Out string `json:"out"`

	// Text is read twice if it can seek, so that a fault at its end is refused before the work.
	Text io.Reader `json:"-"`
	// Window is how many tokens of it run at once, after the start token. Zero means the model's TextWindow.
	Window int `json:"window,omitempty"`

	// Prompts are each a text or messages. Chat and System are as in a [yat.Text].
	Prompts  []data.Example `json:"prompts,omitempty"`
	Chat     bool           `json:"chat,omitempty"`
	System   string         `json:"system,omitempty"`
	Position Position       `json:"position,omitempty"`
}

// Recorded describes the file that [Record] wrote.
type Recorded struct {
	Out      string          `json:"out"`
	Site     yat.Site        `json:"site"`
	Layers   []int           `json:"layers,omitempty"` // if the activations have an axis for them
	Window   int             `json:"window,omitempty"`
	Position Position        `json:"position,omitempty"`
	Shape    []int           `json:"shape"` // of the activations
	Bytes    int64           `json:"bytes"`
	Skipped  records.Skipped `json:"skipped"`
	// Sparse says that the activations are those of each token's experts alone, which the tensor "experts" lists.
	Sparse bool `json:"sparse,omitempty"`
	// Start is the start token, if one came before each window or prompt. Models differ in it, and so do their
	// activations on the same text.
	Start []yat.Token `json:"start"`
}

func (r *Recorded) String() string {
	where := fmt.Sprint("layer ", r.Site.Layer)
	rows := fmt.Sprint("and their tokens, read in windows of ", r.Window)
	if len(r.Layers) > 1 {
		where = fmt.Sprint(len(r.Layers), " layers")
	}
	start := "no start token"
	for _, token := range r.Start {
		start = fmt.Sprintf("the start token %q (id %d)", token.Token, token.TokenID)
	}
	site := string(r.Site.Kind)
	if r.Sparse {
		site = "the chosen experts' slots"
	}
	return fmt.Sprintf("saved %s, %.1f MB: activations %v at %s of %s, %s, with %s%s", r.Out, float64(r.Bytes)/1e6,
		r.Shape, site, where, cmp.Or(positions[r.Position], rows), start, r.Skipped.Note())
}

// Record streams a site's activations to a safetensors file; see docs/formats.md. A text runs in consecutive windows,
// and gives a row for each token. A prompt gives one row, or one for each token. Memory does not grow with the file.
func Record(ctx context.Context, model *yat.Model, r RecordRequest) (*Recorded, error) {
	if (r.Text == nil) == (r.Prompts == nil) || r.Out == "" {
		return nil, errors.New("recording needs a file to write, and either a text or some prompts")
	}
	rec := recorder{Recorded: Recorded{Out: r.Out, Site: r.Site, Layers: r.Layers}, model: model}
	plan := r.planText
	if r.Prompts != nil {
		plan = r.planPrompts
	}
	rec.sites = []yat.Site{r.Site}
	if len(r.Layers) > 0 {
		rec.sites = yat.Sites(r.Layers, r.Site.Kind)
		rec.Site.Layer = r.Layers[0]
	}
	for _, site := range rec.sites {
		if err := model.CheckSite(site); err != nil {
			return nil, err
		}
	}
	if err := plan(&rec); err != nil {
		return nil, err
	}
	if err := outfile.WriteWith(r.Out, func(file *os.File) error { return rec.write(ctx, file) }); err != nil {
		return nil, fmt.Errorf("%s was not written: %w", r.Out, err)
	}
	return &rec.Recorded, nil
}

// A recorder writes rows, each a token's vector at every site.
type recorder struct {
	Recorded
	model    *yat.Model
	sites    []yat.Site
	metadata map[string]string
	lists    map[string][]int32
	// run passes each stretch of tokens to add, with a matrix for each site.
	run func(ctx context.Context, add func(tokens []int32, vectors []*yat.Tensor) error) error
}

// sparse reports whether only the chosen experts' slots are saved. A mean has every expert, and an added slot has none.
func (r *recorder) sparse() bool {
	config := r.model.Config()
	hasAdded := func(site yat.Site) bool { return r.model.Slots(site.Layer) > config.Slots }
	return r.Site.Kind == yat.Slots && config.ExpertOf(0) != nil && r.Position != MeanPosition &&
		!slices.ContainsFunc(r.sites, hasAdded)
}

// reduction is what the device does to each recorded vector. It is nil unless the recording is sparse.
func (r *recorder) reduction() *nn.Reduction {
	if !r.sparse() {
		return nil
	}
	return nn.FiringExperts(r.model.Config().Routing)
}

// vectorShape is that of one token at one site. It is the widest, as a layer may have added slots.
func (r *recorder) vectorShape() []int {
	var axes nn.Axes
	for _, site := range r.sites {
		if own := r.model.Axes(site, len(r.model.Start())+r.Window); own.Width() > axes.Width() {
			axes = own
		}
	}
	switch config := r.model.Config(); {
	case r.sparse():
		return []int{config.Routing.Chosen, config.ExpertSlots()}
	case r.Site.Kind == yat.Pattern:
		return []int{axes.Units, axes.Each}
	}
	return []int{axes.Width()}
}

func (r *recorder) write(ctx context.Context, file *os.File) error {
	rowShape := r.vectorShape()
	r.metadata["site"] = string(r.Site.Kind)
	if len(r.Layers) > 0 {
		rowShape = append([]int{len(r.Layers)}, rowShape...)
		r.metadata["layers"] = listed(r.Layers)
	} else {
		r.metadata["layer"] = strconv.Itoa(r.Site.Layer)
	}
	columns := []tensorfile.Column{{Name: "tokens"}}
	r.Sparse = r.sparse()
	if r.Sparse {
		columns = append(columns, tensorfile.Column{Name: "experts", RowShape: rowShape[:len(rowShape)-1]})
	}
	out, err := tensorfile.NewTokenWriter(file, rowShape, columns, r.metadata, r.lists)
	if err != nil {
		return err
	}
	defer out.Close()
	r.Shape = append([]int{0}, rowShape...)
	err = r.run(ctx, func(tokens []int32, vectors []*yat.Tensor) error {
		r.Shape[0] += len(tokens)
		activations, experts := r.byToken(len(tokens), vectors)
		return out.Add(activations, tokens, experts)
	})
	if err == nil {
		r.Bytes, err = out.Finish()
	}
	return err
}

// byToken takes a matrix for each site, and lays them out as the file's rows.
func (r *recorder) byToken(tokens int, matrices []*yat.Tensor) (activations []float32, experts []int32) {
	width, chosen := r.Shape[len(r.Shape)-1], r.model.Config().Routing.Chosen
	activations = make([]float32, 0, tokens*vec.Size(r.Shape[1:]))
	for position := range tokens {
		for _, matrix := range matrices {
			row, shape := matrix.Row(position), matrix.Shape()
			if !r.Sparse {
				activations = appendPadded(activations, row, shape[len(shape)-1], width)
				continue
			}
			activations = append(activations, row[:chosen*width]...)
			for _, expert := range row[chosen*width:] {
				experts = append(experts, int32(expert))
			}
		}
	}
	return activations, experts
}

// appendPadded lengthens each row of values with zeros.
func appendPadded(to, values []float32, length, padded int) []float32 {
	for row := range slices.Chunk(values, length) {
		to = append(append(to, row...), make([]float32, padded-length)...)
	}
	return to
}

func listed[T int | int32](numbers []T) string {
	encoded, _ := json.Marshal(append([]T{}, numbers...)) // Numbers can't fail.
	return string(encoded)
}

// CheckText returns an error if the request sets an option that applies only to a list of prompts.
func (r RecordRequest) CheckText() error {
	if r.Chat || r.System != "" || r.Position != "" && r.Position != AllPositions {
		return errors.New("a position and a chat are for a list of prompts; give that with --prompts")
	}
	return nil
}

func (r RecordRequest) planText(rec *recorder) error {
	model := rec.model
	rec.Window = cmp.Or(r.Window, model.TextWindow())
	rec.Start = yat.Spell(model, model.Start()...)
	rec.metadata = map[string]string{"window": strconv.Itoa(rec.Window), "start": listed(model.Start())}
	rec.run = func(ctx context.Context, add func([]int32, []*yat.Tensor) error) error {
		cutter := stream.Cutter{Model: model, Length: rec.Window, Width: vec.Size(rec.Shape[1:])}
		for windows, err := range cutter.Windows(ctx, r.Text) {
			if err == nil {
				err = rec.runWindows(ctx, windows, add)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return cmp.Or(r.CheckText(), bounds.Check("the window", rec.Window, 1, model.Span()))
}

// runWindows gives add each window's tokens, and a matrix of each site.
func (r *recorder) runWindows(ctx context.Context, windows [][]int32, add func([]int32, []*yat.Tensor) error) error {
	recording, err := yat.RunText(ctx, r.model, windows, r.sites)
	if err != nil {
		return err
	}
	for i, window := range windows {
		vectors := make([]*yat.Tensor, len(r.sites))
		for s, site := range r.sites {
			vectors[s] = recording[site][i]
			if r.Sparse {
				vectors[s], err = r.model.Reduce(ctx, vectors[s], nn.Activations, r.reduction())
			}
			if err != nil {
				return err
			}
		}
		if err := add(window, vectors); err != nil {
			return err
		}
	}
	return nil
}
