package train

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// Attachment names the training state in a model file. A model saved without
// it is a third of the size, and can't be resumed.
const Attachment = yat.TrainingAttachment

// A checkpoint is a model with all that its next step depends on.
type checkpoint struct {
	Recipe Recipe `json:"recipe"`
	Seed   uint64 `json:"seed"`
	Step   int    `json:"step"`
	Corpus string `json:"corpus"` // a SHA-256 of the training tokens
	// Precision is set if one was asked for.
	Precision Precision `json:"precision,omitempty"`
	// Replaces is the SHA-256 of the finished model file that the run will replace, if there is one.
	Replaces string `json:"replaces,omitempty"`

	model   *yat.Model
	moments map[string]*yat.Tensor // nil before the first step
	losses  []float32              // of the last steps
	saved   bool                   // whether a file holds this state
}

const lossesName = "losses"

func momentName(group, moment int) string { return fmt.Sprintf("group%d.moment%d", group, moment) }

func (c checkpoint) moment(group, moment int, shape []int) (*yat.Tensor, error) {
	if c.moments == nil {
		return yat.Filled(0, shape...), nil
	}
	saved := c.moments[momentName(group, moment)]
	if saved == nil || !slices.Equal(saved.Shape(), shape) {
		return nil, errors.New("the checkpoint's optimizer state does not fit its model; train again from the start")
	}
	return saved, nil
}

// attached is the model with its training state.
func (c checkpoint) attached() (*yat.Model, error) {
	encoded, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	tensors := map[string]*yat.Tensor{}
	maps.Copy(tensors, c.moments)
	if len(c.losses) > 0 {
		tensors[lossesName] = nn.NewTensor(c.losses, len(c.losses))
	}
	return c.model.WithAttachment(Attachment, &yat.Attachment{JSON: encoded, Tensors: tensors, UntilEdit: true}), nil
}

// Finished reports false only for the checkpoint of a run that stopped early.
func Finished(model *yat.Model) bool { return yat.Unfinished(model) == "" }

// withSource records the corpus in the model.
func withSource(model *yat.Model, corpus *data.Corpus) (*yat.Model, error) {
	encoded, err := json.Marshal(corpus.Source)
	if err != nil {
		return nil, err
	}
	return model.WithAttachment(yat.CorpusAttachment, &yat.Attachment{JSON: encoded}), nil
}

// Checkpoint returns the model that a run with this Out would resume from.
func Checkpoint(out string) (*yat.Model, error) {
	c, err := loadCheckpoint(out)
	return c.model, err
}

func loadCheckpoint(out string) (checkpoint, error) {
	model, err := yat.Load(latest(out))
	if err != nil {
		return checkpoint{}, fmt.Errorf("can't resume: %w", err)
	}
	for _, block := range model.Weights().Blocks {
		if len(block.Memories) > 1 {
			return checkpoint{}, fmt.Errorf(
				"can't resume: %s has slots that were added after training; forget its memories first", out)
		}
	}
	state, ok := model.Attachment(Attachment)
	c := checkpoint{model: model, moments: state.Tensors}
	if !ok || json.Unmarshal(state.JSON, &c) != nil || c.Step < 0 {
		return checkpoint{}, fmt.Errorf("can't resume: %s holds no training state; train again from the start", out)
	}
	if losses := state.Tensors[lossesName]; losses != nil && losses.Size() <= c.Step {
		c.losses = losses.Values()
	}
	err = c.checkReplaced(out)
	c.Replaces = ""
	return c, err
}

// resumed loads the checkpoint in Out and checks that it belongs to the run that o asks for.
// It also returns the corpus as that run split it.
func (o Options) resumed(corpus Corpus) (checkpoint, Corpus, error) {
	c, err := loadCheckpoint(o.Out)
	if inMemory, ok := corpus.(*data.Corpus); ok && err == nil {
		corpus, err = yat.AsTrained(c.model, inMemory)
	}
	if err != nil {
		return c, nil, err
	}
	c.Recipe.Steps = cmp.Or(o.Steps, o.Recipe.Steps, c.Recipe.Steps)
	o.Recipe.Steps = c.Recipe.Steps
	o.Recipe.Batch = cmp.Or(o.Batch, o.Recipe.Batch, c.Recipe.Batch)
	differs := func(what string) error {
		return fmt.Errorf("can't resume: %s was trained with another %s; give the same one, or start a new file",
			o.Out, what)
	}
	switch {
	case c.Corpus != corpus.Fingerprint():
		err = differs("corpus")
	case o.Seed != 0 && o.Seed != c.Seed:
		err = differs("seed")
	case o.Config != yat.Config{} && o.Config != c.model.Config():
		err = differs("architecture")
	case o.Batch != 0 && o.Batch != c.Recipe.Batch:
		err = differs("batch")
	case o.Recipe != Recipe{Steps: c.Recipe.Steps, Batch: c.Recipe.Batch} && o.Recipe != c.Recipe:
		err = differs("recipe")
	case c.Step > c.Recipe.Steps:
		err = fmt.Errorf("can't resume: %s is already at step %d; ask for at least that many", o.Out, c.Step)
	default:
		c.model, err = withSource(c.model, corpus.Sample())
	}
	return c, corpus, cmp.Or(err, c.Precision.check(), c.Recipe.validate(c.model.Config()))
}
