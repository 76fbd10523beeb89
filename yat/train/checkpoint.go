package train

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/yat"
)

// Attachment names the training state in a model file. A model saved without
// it is a third of the size, and can't be resumed.
const Attachment = "training"

// A checkpoint is a model with all that its next step depends on.
type checkpoint struct {
	Recipe Recipe `json:"recipe"`
	Seed   uint64 `json:"seed"`
	Step   int    `json:"step"`
	Corpus string `json:"corpus"` // a SHA-256 of the training tokens

	model   *yat.Model
	moments map[string]*yat.Tensor // nil before the first step
}

func momentName(group, moment int) string { return fmt.Sprintf("group%d.moment%d", group, moment) }

func (c checkpoint) moment(group, moment int, shape []int) *yat.Tensor {
	if c.moments == nil {
		return yat.Filled(0, shape...)
	}
	saved := c.moments[momentName(group, moment)]
	if saved == nil || !slices.Equal(saved.Shape(), shape) {
		panic(errors.New("the checkpoint's optimizer state does not fit its model; train again from the start"))
	}
	return saved
}

func fingerprint(corpus *data.Corpus) string {
	return fmt.Sprintf("%x", sha256.Sum256(tensorfile.Recast[byte](corpus.Train)))
}

func (c checkpoint) save(path string) error {
	encoded, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return c.model.WithAttachment(Attachment, &yat.Attachment{JSON: encoded, Tensors: c.moments, UntilEdit: true}).Save(path)
}

func loadCheckpoint(path string) (checkpoint, error) {
	model, err := yat.Load(path)
	if err != nil {
		return checkpoint{}, fmt.Errorf("can't resume: %w", err)
	}
	state, ok := model.Attachment(Attachment)
	c := checkpoint{model: model, moments: state.Tensors}
	if !ok || json.Unmarshal(state.JSON, &c) != nil || c.Step < 0 {
		return checkpoint{}, fmt.Errorf("can't resume: %s holds no training state; train again from the start", path)
	}
	return c, nil
}

// resumed is the checkpoint in Out, once it is known to be of the run that o asks for.
func (o Options) resumed(corpus *data.Corpus) (checkpoint, error) {
	c, err := loadCheckpoint(o.Out)
	if err != nil {
		return checkpoint{}, err
	}
	c.Recipe.Steps = cmp.Or(o.Steps, o.Recipe.Steps, c.Recipe.Steps)
	o.Recipe.Steps = c.Recipe.Steps
	differs := func(what string) (checkpoint, error) {
		return checkpoint{}, fmt.Errorf("can't resume: %s was trained with another %s; give the same one, or start a new file", o.Out, what)
	}
	switch {
	case c.Corpus != fingerprint(corpus):
		return differs("corpus")
	case o.Seed != 0 && o.Seed != c.Seed:
		return differs("seed")
	case o.Config != yat.Config{} && o.Config != c.model.Config():
		return differs("architecture")
	case o.Recipe != Recipe{Steps: c.Recipe.Steps} && o.Recipe != c.Recipe:
		return differs("recipe")
	case c.Step > c.Recipe.Steps:
		return checkpoint{}, fmt.Errorf("can't resume: %s is already at step %d; ask for at least that many", o.Out, c.Step)
	}
	return c, nil
}
