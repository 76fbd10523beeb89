package yat_test

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"testing"

	"github.com/gomlx/go-huggingface/models/gguf"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A rawTensor is one of a GGUF file, as another library reads it.
type rawTensor struct {
	kind  gguf.TensorType
	shape []uint64
	bytes []byte
}

func readRawGGUF(path string) (metadata map[string]any, tensors map[string]rawTensor) {
	file, content := Must(gguf.Open(path)), Must(os.ReadFile(path))
	metadata, tensors = map[string]any{}, map[string]rawTensor{}
	for _, pair := range file.KeyValues {
		metadata[pair.Key] = pair.Raw()
	}
	for _, info := range file.TensorInfos {
		own := content[file.DataOffset()+int64(info.Offset):][:info.NumBytes()]
		tensors[info.Name] = rawTensor{info.Type, info.Shape, own}
	}
	return metadata, tensors
}

func exportedGGUF(t *testing.T, model *yat.Model, kind string) (path string, result yat.Exported) {
	path = filepath.Join(t.TempDir(), "out.gguf")
	return path, Must(model.ExportGGUF(t.Context(), path, kind))
}

func withRandomUpdate(model *yat.Model, name string, rank int) *yat.Model {
	rng, parameters := rand.New(rand.NewPCG(1, 2)), model.Parameters()
	shape := parameters[slices.IndexFunc(parameters, func(p yat.Parameter) bool { return p.Name == name })].Shape()
	update := yat.Update{Name: name, Left: Random(rng, 0.2, rank, shape[0]), Right: Random(rng, 0.2, rank, shape[1])}
	return Must(model.WithUpdates(update))
}

// unused matches the settings that make no difference to llama.cpp.
var unused = regexp.MustCompile(`^general\.(name|type|size_label)$|vocab_size$|^qwen3moe\.feed_forward_length$`)

func TestAGGUFExportIsWhatLlamaCppsConverterWrote(t *testing.T) {
	for _, family := range append(slices.DeleteFunc(slices.Clone(Families), func(f string) bool {
		return f == "gemma3_text" || f == "qwen3_5_text" || f == "gpt_neox" // Two have no such file, and one is in F16.
	}), "yarn") {
		kind := map[bool]string{true: "F32", false: "BF16"}[family == "gpt2"]
		path, _ := exportedGGUF(t, TinyOf(family), kind)
		metadata, tensors := readRawGGUF(path)
		wantMetadata, wantTensors := readRawGGUF(TinyGGUF(family))
		for key, want := range wantMetadata {
			if !unused.MatchString(key) && !reflect.DeepEqual(metadata[key], want) {
				t.Errorf("%s: %s is %v, want %v", family, key, metadata[key], want)
			}
		}
		if got := slices.Sorted(maps.Keys(tensors)); !slices.Equal(got, slices.Sorted(maps.Keys(wantTensors))) {
			t.Errorf("%s has the tensors %v", family, got)
		}
		for name, want := range wantTensors {
			if name != "rope_freqs.weight" && !reflect.DeepEqual(tensors[name], want) { // Logits check that one.
				t.Errorf("%s: %s differs", family, name)
			}
		}
		matchesTransformers(t, family, Must(yat.Open(t.Context(), path)))
	}
	path, _ := exportedGGUF(t, TinyOf("gpt_neox"), "F32")
	matchesTransformers(t, "gpt_neox", Must(yat.Open(t.Context(), path)))
	Fails(t, Err(TinyOf("gemma3_text").ExportGGUF(t.Context(), "", "")), "gemma3_text", "no place")
	Fails(t, Err(TinyOf("llama").ExportGGUF(t.Context(), "", "Q4_K_M")), "Q4_K_M", "llama-quantize")
}

// The fixture's Q8_0 is llama.cpp's, and quantizing its numbers again must give the same blocks.
func TestQ8IsEncodedAsLlamaCppDoes(t *testing.T) {
	path, _ := exportedGGUF(t, TinyOf("quantized-experts"), "q8_0")
	_, got := readRawGGUF(path)
	if _, want := readRawGGUF(TinyGGUF("quantized-experts")); !reflect.DeepEqual(got, want) {
		t.Error("the tensors differ")
	}
}

func TestOnlyAGGUFsChangedTensorsAreRewritten(t *testing.T) {
	const changed = "blk.1.ffn_down.weight"
	model := withRandomUpdate(TinyOf("quantized"), "layers.1.memories.0.values", 1)
	path, result := exportedGGUF(t, model, "")
	metadata, tensors := readRawGGUF(path)
	wantMetadata, wantTensors := readRawGGUF(TinyGGUF("quantized"))
	if !slices.Equal(result.Rewritten, []string{changed}) || tensors[changed].kind != gguf.TensorTypeQ8_0 {
		t.Errorf("the result is %+v", result)
	}
	wantTensors[changed] = tensors[changed]
	if !reflect.DeepEqual(tensors, wantTensors) || !reflect.DeepEqual(metadata, wantMetadata) {
		t.Error("more than that tensor has changed")
	}
	values := func(m *yat.Model) []float32 { return m.Weights().Blocks[1].Memories[0].Values.Values() }
	halfStep := max(slices.Max(values(model)), -slices.Min(values(model))) / 254
	AllNear(t, changed, values(Must(yat.Open(t.Context(), path))), values(model), 1.1*float64(halfStep))
}

func TestATiedGGUFGetsAnUnembeddingWhenADirectionIsRemoved(t *testing.T) {
	for _, source := range []string{TinyGGUF("gpt2"), filepath.Join(TinyDir("qwen2"), "split-00002-of-00002.gguf")} {
		model := Must(yat.Open(t.Context(), source))
		model = Must(model.WithoutDirections(randomDirection(model, 1)))
		path, _ := exportedGGUF(t, model, "")
		_, tensors := readRawGGUF(path)
		_, original := readRawGGUF(filepath.Join(filepath.Dir(source), "model.gguf"))
		if !bytes.Equal(tensors["output.weight"].bytes, original["token_embd.weight"].bytes) {
			t.Errorf("%s: the unembedding is not the old embedding", source)
		}
		got, want := Next(Must(yat.Open(t.Context(), path)), "The town"), Next(model, "The town")
		Near(t, "the logits' relative error", vec.Norm(vec.Minus(got, want))/vec.Norm(want), 0, 0.02)
	}
	gemma := TinyOf("gemma2")
	Fails(t, Err(Must(gemma.WithoutDirections(randomDirection(gemma, 1))).Export(t.Context(), "")), "removed", "gemma2")
}

func TestAnAdapterHoldsALowRankChange(t *testing.T) {
	for _, family := range []string{"gpt2", "llama", "qwen2", "gpt_neox", "phi3"} {
		base, dir := TinyOf(family), filepath.Join(t.TempDir(), "adapter")
		model := withRandomUpdate(base, "layers.1.memories.0.values", 2)
		model = withRandomUpdate(withRandomUpdate(model, "layers.0.qkv.weight", 1), "layers.0.memories.0.keys", 1)
		model = Must(model.WithoutDirections(randomDirection(model, 1)))
		for range 2 { // An adapter may replace an earlier one.
			if result := Must(model.ExportAdapter(t.Context(), dir)); result.Rank != 3 {
				t.Errorf("%s: the rank is %d, want 3", family, result.Rank)
			}
		}
		merged := Must(yat.Open(t.Context(), dir))
		for i, p := range model.Parameters() {
			AllNear(t, family+" "+p.Name, merged.Parameters()[i].Values(), p.Values(), 1e-5)
		}
		Fails(t, Err(model.Export(t.Context(), dir)), "another model's")
		Fails(t, Err(merged.ExportAdapter(t.Context(), "")), "another adapter")
	}
	refused := func(model *yat.Model, words ...string) {
		t.Helper()
		Fails(t, Err(model.ExportAdapter(t.Context(), "")), words...)
	}
	refused(TinyOf("llama"), "no matrix differs")
	refused(withRandomUpdate(TinyOf("llama"), "layers.1.memories.0.values", 16), "down_proj", "rank over 9")
	refused(withRandomUpdate(TinyOf("mixtral"), "layers.1.memories.0.values", 1), "experts")
	refused(TinyOf("quantized"), "GGUF")
}
