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

const (
	threshold = 0.88
	likeness  = 0.9  // A threshold is at most this times the cosine of the subject itself,
	margin    = 0.02 // and at least this far under that in a fact's own prompt.
)

// A subject is read in these settings, of which the first opens a text, and in its own prompts.
var settings = []string{"{}", "We talked about {}"}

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

// FindKeys sets each slot's threshold, and its key: a direction, from the centre,
// of the FFN's input at the subject's last token.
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
	var directions [][]float32
	for _, reading := range recording[site] {
		directions = append(directions, unit(vec.Minus(reading.Values(), centre)))
	}
	for _, slot := range slots {
		count := len(settings) + len(slot.Cues)
		slot.aim(cues[:count], directions[:count])
		cues, directions = cues[count:], directions[count:]
	}
	return nil
}

// aim puts the key halfway between the subject where it opens a text and where it
// follows other words. A short name is cut into other tokens there, as "Nap" "les"
// and " Naples", and then the threshold falls so that the slot fires on both.
func (s *Slot) aim(cues []Cue, directions [][]float32) {
	opening, following := make([]float32, len(directions[0])), make([]float32, len(directions[0]))
	for i, cue := range cues {
		if slices.Equal(cue.UpToSubject().Tokens, cues[0].UpToSubject().Tokens) {
			copy(opening, directions[i])
		} else {
			vec.AddScaled(following, 1, directions[i])
		}
	}
	s.Key = slices.Clone(opening)
	vec.AddScaled(s.Key, 1, unit(following))
	least := min(threshold, likeness*vec.Dot(unit(s.Key), opening))
	for _, own := range directions[len(settings):] {
		least = min(least, vec.Dot(own, s.Key)-margin)
	}
	s.Threshold = float32(least)
}

// unit scales x to length 1 in place, unless it is zero.
func unit(x []float32) []float32 {
	if length := vec.Norm(x); length > 0 {
		vec.Scale(x, 1/length)
	}
	return x
}
