package verbs

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/index"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/whitebox/plot"
	"github.com/yatbox/yatbox/yat"
)

type readRequest struct {
	lens.Request
	Corpus
}

func read(ctx context.Context, model *yat.Model, r readRequest) (*lens.Reading, error) {
	model, err := r.fitted(ctx, model)
	if err != nil {
		return nil, err
	}
	whole := len(r.Slots) == 0 && r.Writes == ""
	if whole && len(r.Experts) == 0 { // A layer of experts has too many slots to list.
		r.Experts = lens.AllExperts(model)
	}
	reading, err := lens.Read(ctx, model, r.Request)
	if err == nil && whole {
		reading.Brief()
	}
	return reading, err
}

type lensRequest struct {
	whitebox.LensRequest
	Corpus
}

func logitLens(ctx context.Context, model *yat.Model, r lensRequest) (*whitebox.Guesses, error) {
	model, err := r.fitted(ctx, model)
	if err != nil {
		return nil, err
	}
	return whitebox.LogitLensAt(ctx, model, r.LensRequest)
}

type lensesRequest struct {
	lens.CompareRequest
	Corpus
	Test Path `json:"-" placeholder:"F" doc:"The text to add the values on. Default: text that the model samples."`
	Figure
}

func compareLenses(ctx context.Context, model *yat.Model, r lensesRequest) (*lens.Comparison, error) {
	model, err := r.fitted(ctx, model)
	if err == nil && r.Test != "" {
		r.Text, err = Corpus{Paths: []Path{r.Test}, Fields: r.Fields, Plain: r.Plain}.start(ctx, model)
	}
	if err != nil {
		return nil, err
	}
	return drawing(r.Figure, plot.Lenses)(lens.Compare(ctx, model, r.CompareRequest))
}

type contextsRequest struct {
	Layer
	Corpus
	index.CardOptions
	HTML Output `json:"-" placeholder:"FILE" doc:"Save a page in which to browse and search the slots."`
}

func contexts(ctx context.Context, model *yat.Model, r contextsRequest) (*index.Catalogue, error) {
	text, counted, err := r.stream(ctx, model)
	if err == nil { // Bad options are refused before the long search for prototypes.
		options := index.Options{Layers: []int{r.in(model)}, Slots: r.Slots, Top: r.Top, LossTokens: r.LossTokens}
		_, err = index.New(model, options)
	}
	if err == nil {
		model, err = WithPrototypes(ctx, model, text)
	}
	if err == nil && r.Given() {
		var start string
		start, err = peek(text)
		model = lens.FittedOn(model, start)
	}
	if err != nil {
		return nil, err
	}
	catalogue, err := index.Contexts(ctx, model, r.in(model), text, r.CardOptions)
	if err != nil {
		return nil, err
	}
	counted(catalogue.Tokens)
	return catalogue, r.savePage(frontOf(ctx), catalogue)
}

// savePage writes the catalogue as HTML, if that is wanted.
func (r contextsRequest) savePage(front *Front, catalogue *index.Catalogue) error {
	if r.HTML == "" {
		return nil
	}
	corpusName := "tinyshakespeare"
	if r.Given() {
		corpusName = cmp.Or(r.Name(), "the given text")
	}
	if err := r.HTML.write(front.Page(catalogue, front.Model, corpusName)); err != nil || !front.Person {
		return err
	}
	return front.Emit(saved{r.HTML})
}

type activationsRequest struct {
	yat.Text
	Layer
	Slots []int `json:"slots" name:"slot" required:"true" placeholder:"U" minItems:"1" maxItems:"256" doc:"To show."`
}

type firing struct {
	Tokens      []yat.Token `json:"tokens"`
	Activations [][]float32 `json:"activations"` // by token, then by slot
}

func (f *firing) String() string {
	lines := make([]string, len(f.Tokens))
	for i, token := range f.Tokens {
		lines[i] = fmt.Sprintf("%-16q %s", token.Token, strings.Trim(fmt.Sprintf("%8.3f", f.Activations[i]), "[]"))
	}
	return strings.Join(lines, "\n")
}

func activations(ctx context.Context, model *yat.Model, r activationsRequest) (*firing, error) {
	row, _, err := whitebox.Query{Text: r.Text}.Row(model)
	slots, slotsErr := yat.SlotsOrAll(model, r.in(model), r.Slots)
	if err := cmp.Or(err, slotsErr); err != nil {
		return nil, err
	}
	site := yat.Slots.At(r.in(model))
	recording, err := model.Run(ctx, yat.Pass{Rows: []yat.Row{row}, Record: []yat.Site{site}})
	if err != nil {
		return nil, err
	}
	var columns [][]float32
	for _, slot := range slots {
		columns = append(columns, recording[site][0].Column(slot))
	}
	return &firing{whitebox.Legible(model, row.Tokens), yat.Matrix(columns...).Transposed().AllRows()}, nil
}

type attentionRequest struct {
	whitebox.AttentionRequest
	Figure
}

// Size counts the weights in the answer.
func (r attentionRequest) Size(model *yat.Model) (count, limit int, things string) {
	row, _, _ := r.Row(model) // The verb reports the error.
	weights := len(row.Tokens) * len(row.Tokens)
	if r.Layer == nil {
		weights *= model.Config().Layers
	}
	if r.Head == nil {
		weights *= model.Config().MostHeads()
	}
	return weights, 1 << 22, "attention weights"
}

func attention(ctx context.Context, model *yat.Model, r attentionRequest) (*whitebox.AttentionPatterns, error) {
	return drawing(r.Figure, plot.Attention)(whitebox.Attention(ctx, model, r.AttentionRequest))
}
