package yat_test

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/internal/tensorfile"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// exported exports a model and opens the folder, which must hold the same numbers.
func exported(t *testing.T, model *yat.Model) (dir string, result yat.Exported) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "out")
	result = Must(model.Export(t.Context(), dir))
	again := Must(yat.Open(t.Context(), dir))
	for i, p := range model.Parameters() {
		AllNear(t, p.Name, again.Parameters()[i].Values(), p.Values(), 0)
	}
	AllNear(t, "logits", Next(again, "The town council met on Tuesday."),
		Next(model, "The town council met on Tuesday."), 1e-4)
	if got, want := again.Tokenizer().Special(), model.Tokenizer().Special(); !reflect.DeepEqual(got, want) {
		t.Errorf("the start and end tokens are %v, want %v", got, want)
	}
	return dir, result
}

func tensorsIn(dir string) map[string]tensorfile.Array {
	all := map[string]tensorfile.Array{}
	for _, path := range Must(filepath.Glob(filepath.Join(dir, "*.safetensors"))) {
		file := Must(tensorfile.Read(path))
		for _, name := range file.Names() {
			all[name] = Must(file.Array(name))
		}
	}
	return all
}

func TestAnExportHasTheTensorsThatTransformersSaved(t *testing.T) {
	for _, family := range Families {
		dir, result := exported(t, TinyOf(family))
		var config struct {
			DType     string
			Published string `json:"torch_dtype"`
		}
		Must(0, textfile.ReadJSON(filepath.Join(TinyDir(family), "config.json"), &config))
		if result.Architecture != family || result.DType != cmp.Or(config.DType, config.Published) {
			t.Errorf("%s in %s is exported as %+v", family, config.DType, result)
		}
		if got, want := tensorsIn(dir), tensorsIn(TinyDir(family)); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: the tensors differ; there are %v", family, slices.Sorted(maps.Keys(got)))
		}
	}
}

func TestAnExportsTokenizerAddsTheStartTokenIfTheModelDoes(t *testing.T) {
	for _, adds := range []bool{true, false} {
		dir := filepath.Join(t.TempDir(), "out")
		Must(TinyGPT2().WithStartToken(adds).Export(t.Context(), dir))
		var file struct {
			Processor struct {
				Single []struct{ SpecialToken struct{ ID string } }
			} `json:"post_processor"`
		}
		Must(0, json.Unmarshal(Must(os.ReadFile(filepath.Join(dir, "tokenizer.json"))), &file))
		steps := file.Processor.Single
		if got := len(steps) == 2 && steps[0].SpecialToken.ID == "<|endoftext|>"; got != adds {
			t.Errorf("with the start token %t, the post-processor is %+v", adds, steps)
		}
	}
}

func TestAnExportRoundsNoEdit(t *testing.T) {
	model, rng := TinyOf("llama"), rand.New(rand.NewPCG(1, 1))
	slight := yat.Update{Name: "layers.1.memories.0.values", Left: Random(rng, 0.01, 1, 24),
		Right: Random(rng, 0.01, 1, 16)}
	_, result := exported(t, Must(model.WithUpdates(slight)))
	if result.DType != "float32" || result.Tensors["F32"] != 1 {
		t.Errorf("with one matrix edited, it is %+v", result)
	}
}

func TestAnExportReplacesOnlyAnExportAndOnlyWhenItIsWhole(t *testing.T) {
	dir, _ := exported(t, TinyOf("llama"))
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for _, into := range []string{dir, filepath.Join(dir, "new")} {
		Fails(t, Err(TinyGPT2().Export(stopped, into)), "canceled")
	}
	if matchesTransformers(t, "llama", Must(yat.Open(t.Context(), dir))); len(Must(os.ReadDir(dir))) != 5 {
		t.Errorf("the folder holds %v", Must(os.ReadDir(dir)))
	}
	Must(TinyGPT2().Export(t.Context(), dir))
	matchesTransformers(t, "gpt2", Must(yat.Open(t.Context(), dir)))

	source := variant(t, "qwen2", "", nil)
	Fails(t, Err(Must(yat.Open(t.Context(), source)).Export(t.Context(), source)), "another model's", "new folder")
}

func TestWhatAnExportCannotHoldIsRefusedByName(t *testing.T) {
	added := yat.Memory{Kind: yat.ReLU, Splice: nn.BesideFFN, Keys: yat.Filled(1, 16, 3), KeyBias: yat.Filled(0, 3),
		Values: yat.Filled(1, 3, 16), Bias: yat.Filled(0, 16)}
	Fails(t, Err(Must(TinyOf("llama").WithMemory(1, added)).Export(t.Context(), "")), "1:24 to 1:26", "rome")
	Fails(t, Err(Tiny(yat.Yat, 1).Export(t.Context(), "")), "kind yat")
	Fails(t, Err(Tiny(yat.GELU, 1).Export(t.Context(), "")), "characters")
}

func TestAnExportHasItsAdapterMerged(t *testing.T) {
	t.Chdir(filepath.Dir(TinyDir("")))
	for _, name := range adapters {
		dir, _ := exported(t, TinyOf(name))
		matchesTransformers(t, name, Must(yat.Open(t.Context(), dir)))
	}
}
