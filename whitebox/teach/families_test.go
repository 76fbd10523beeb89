package teach_test

import (
	"path/filepath"
	"testing"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/memory"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

func TestAnEditOfWeightsWorksWithExpertsAndOutputNorms(t *testing.T) {
	facts := []teach.Fact{{Prompt: "We met in the {}", Subject: "town", New: "of"}}
	for _, family := range []string{"granitemoe", "mixtral", "qwen3_moe", "quantized-experts", "gemma2", "olmo2"} {
		for _, method := range []teach.Method{teach.ROME, teach.MEMIT} {
			model, dir := TinyOf(family), filepath.Join(t.TempDir(), "exported")
			options := teach.Options{Method: method, Layers: []int{0}, Text: data.Soliloquy}
			edited := Must(teach.Edit(t.Context(), model, facts, options)).Model
			if was, is := answerLoss(model, facts[0]), answerLoss(edited, facts[0]); !(is < was) {
				t.Errorf("%s, %s: the new answer's loss went from %.4f to %.4f", family, method, was, is)
			}
			Must(edited.Export(t.Context(), dir))
			prompt := facts[0].Text()
			AllNear(t, family+"'s export", Next(Must(yat.Open(t.Context(), dir)), prompt), Next(edited, prompt), 1e-4)
		}
	}
}

func TestACovarianceThatDoesNotFitIsRefused(t *testing.T) {
	config := TinyConfig(yat.ReLU)
	config.Slots = 1 << 18
	if memory.Check("", 4*config.Slots*config.Slots) == nil {
		t.Skip("this machine might hold it")
	}
	ones := func(_ yat.Parameter, shape []int) (*yat.Tensor, error) { return yat.Filled(1, shape...), nil }
	model := Must(yat.New(config, data.CharsOf(data.Soliloquy), ones))
	facts := []teach.Fact{{Prompt: "To {} or", Subject: "be", New: "not"}}
	Fails(t, Err(teach.Edit(t.Context(), model, facts, teach.Options{})), "covariance of 262144 keys", "slots")
}
