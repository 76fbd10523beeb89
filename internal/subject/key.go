package subject

import (
	"context"
	"slices"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A Slot holds the facts about one subject.
type Slot struct {
	Subject    string
	Cues       []Cue
	Key, Value []float32
	Threshold  float32 // the cosine with Key above which it fires
}

// The threshold is lowered where a fact's own prompt would not clear it by the margin.
const threshold, margin = 0.88, 0.02

// A subject is read in these settings, and in its own prompts.
var settings = []string{"{}", "I read this yesterday. {}"}

// everyday is the text whose mean state is the centre. A language model wrote it.
const everyday = `The bus was late again, so we walked along the river and talked about the election. ` +
	`Prices have risen by three percent since March, according to a report published on Monday. ` +
	`"I never thought it would work," she said, "but the students loved it." ` +
	`Mix the butter with the sugar, add two eggs, and bake until the top is brown. ` +
	`The bridge, which opened in 1932, carries a road and a railway across the harbour. ` +
	`Researchers at the university found that the drug had little effect on older patients. ` +
	`He scored in the last minute, and the crowd went home happy. ` +
	`To change your password, open the settings page and follow the instructions. ` +
	`After the war the family moved north, where Peter found work in a factory and later opened a shop. ` +
	`The film is too long, but its music is beautiful and the ending will surprise you. ` +
	`Officials in Canada and Brazil have not yet agreed on who should pay for the damage.`

// Centre is the mean input of a layer's FFN on everyday text. All inputs share a
// large part, and cosines tell subjects apart only without it.
func Centre(ctx context.Context, model *yat.Model, layer int) ([]float32, error) {
	tokens, err := model.Tokenizer().Encode(data.DropUnknown(model.Tokenizer(), everyday))
	if err != nil {
		return nil, err
	}
	centre := make([]float32, model.Config().Width)
	windows := slices.Chunk(tokens, min(model.Span(), 64))
	err = model.Stream(ctx, yat.FFNInput.At(layer), windows, func(_ []int32, inputs *yat.Tensor) {
		for position := range inputs.Rows() {
			vec.AddScaled(centre, 1/float64(len(tokens)), inputs.Row(position))
		}
	})
	return centre, err
}

// FindKeys sets each slot's threshold, and its key: the mean direction, from the
// centre, of the FFN's input at the subject's last token.
func FindKeys(ctx context.Context, model *yat.Model, layer int, centre []float32, slots []*Slot) error {
	var cues []Cue
	for _, slot := range slots {
		for _, setting := range settings {
			cues = append(cues, Within(model, setting, slot.Subject, slot.Cues[0]))
		}
		cues = append(cues, slot.Cues...)
	}
	site := yat.FFNInput.At(layer)
	recording, err := Read(ctx, model, cues, site)
	if err != nil {
		return err
	}
	readings := recording[site]
	for _, slot := range slots {
		directions := make([][]float32, len(settings)+len(slot.Cues))
		slot.Key, slot.Threshold = make([]float32, len(centre)), threshold
		for i := range directions {
			directions[i] = unit(vec.Minus(readings[i].Values(), centre))
			vec.AddScaled(slot.Key, 1, directions[i])
		}
		unit(slot.Key)
		for _, own := range directions[len(settings):] {
			slot.Threshold = min(slot.Threshold, float32(vec.Dot(own, slot.Key)-margin))
		}
		readings = readings[len(directions):]
	}
	return nil
}

// unit scales x to length 1 in place, unless it is zero.
func unit(x []float32) []float32 {
	if length := vec.Norm(x); length > 0 {
		vec.Scale(x, 1/length)
	}
	return x
}
