package yat_test

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

func TestYaRNAndTheTextModelOfAVisionModelMatchTransformers(t *testing.T) {
	for name, family := range map[string]string{"yarn": "qwen2", "gemma3": "gemma3_text", "qwen3_5": "qwen3_5_text"} {
		matchesTransformers(t, name, TinyOf(name))
		matchesTransformers(t, name, Must(yat.Load(saved(t, TinyOf(name).Save))))
		if _, result := exported(t, TinyOf(name)); result.Architecture != family {
			t.Errorf("%s is exported as %s", name, result.Architecture)
		}
	}
}

// With LongRoPE, a row that outgrows the original context of 26 tokens turns all of its positions otherwise.
func TestLongRoPEGoesByEachRowsLength(t *testing.T) {
	model := TinyOf("phi3")
	tokens := Must(model.Encode(data.Soliloquy))[:40]
	rows := append(slices.Repeat(yat.Rows(tokens[:26]), 20), yat.Rows(tokens[:27], tokens)...)
	logits := Must(model.NextLogits(t.Context(), rows...))
	for _, i := range []int{0, 20, 21} {
		length := len(rows[i].Tokens)
		want := wholePass(model, tokens[:length]).Row(length - 1)
		AllNear(t, fmt.Sprint("a row of ", length), logits.Row(i), want, 1e-4)
	}

	row := yat.Row{Tokens: tokens[:22]}
	for piece, err := range model.Write(t.Context(), row, yat.Sampling{Tokens: 8, Endless: true}) {
		for _, drawn := range Must(piece, err).Tokens {
			next := Must(model.NextLogits(t.Context(), row)).Row(0)
			Near(t, "the drawn token's logit", float64(next[drawn.TokenID]), float64(slices.Max(next)), 1e-4)
			row.Tokens = append(slices.Clip(row.Tokens), drawn.TokenID)
		}
	}
}

func TestAttributionIsOfTheLogitBeforeItsCap(t *testing.T) {
	const prompt = "The town council met on Tuesday."
	model := TinyOf("gemma2")
	a := Must(whitebox.Attribute(model, prompt))
	capped := float64(Next(model, prompt)[a.TokenID])
	Near(t, "the logit", a.Logit, float64(Next(yat.Uncapped(model), prompt)[a.TokenID]), 1e-4)
	if a.Logit < capped+0.01 || !strings.Contains(a.String(), "before the soft cap of 12") {
		t.Errorf("the capped logit is %g, and the attribution is %s", capped, a)
	}
}

func TestOllamasFilesOpen(t *testing.T) {
	gemma := Must(yat.Open(t.Context(), filepath.Join(TinyDir("gemma3_gguf"), "ollama.gguf")))
	matchesTransformers(t, "gemma3_gguf", gemma)
	messages := []data.Message{{Role: "user", Content: "Hi "}, {Role: "assistant", Content: "Yes?"}}
	chat, _ := gemma.Tokenize(yat.Text{System: "Sh.", Messages: messages, Prompt: "No"}) // It is past the context.
	want := "<|endoftext|><start_of_turn>user\nSh.\n\nHi<end_of_turn>\n<start_of_turn>model\nYes?<end_of_turn>\n" +
		"<start_of_turn>user\nNo<end_of_turn>\n<start_of_turn>model\n"
	if chat.Text != want {
		t.Errorf("the chat is %q", chat.Text)
	}

	// Its first Llama 3 files don't say how words are cut, and have no extension.
	content := string(Must(os.ReadFile(TinyGGUF("llama"))))
	content = strings.Replace(content, "tokenizer.ggml.pre", "tokenizer.ggml.xxx", 1)
	Fails(t, Err(yat.Open(t.Context(), File(t, "sha256-0", content))), "tokenizer.ggml.pre")
	const old, now = "\x0d\x00\x00\x00\x00\x00\x00\x00<|endoftext|>", "\x0a\x00\x00\x00\x00\x00\x00\x00<|eot_id|>"
	content = strings.NewReplacer(old, now, "\x12\x00\x00\x00\x00\x00\x00\x00tokenizer.ggml.xxx",
		"\x15\x00\x00\x00\x00\x00\x00\x00tokenizer.ggml.xxxxxx").Replace(content)
	llama := Must(yat.Open(t.Context(), File(t, "sha256-1", content)))
	AllNear(t, "logits", Next(llama, "The town"), Next(TinyOf("llama"), "The town"), 1e-4)
}

// hubOf serves each folder as acme/NAME, and returns the cache that it is downloaded into.
func hubOf(t *testing.T, folders map[string]string) string {
	return Hub(t, func(repository, file string) string {
		return filepath.Join(folders[path.Base(repository)], file)
	}, "bad.gguf")
}

func TestAModelIsRefusedBeforeItsWeightsAreFetched(t *testing.T) {
	otherGGUF := strings.ReplaceAll(string(Must(os.ReadFile(TinyGGUF("gemma2")))), "gemma2", "gemma4")
	cache := hubOf(t, map[string]string{
		"experts":   variant(t, "mixtral", `"model_type": "olmoe"`, nil),
		"qwen":      variant(t, "mixtral", `"model_type": "qwen2_moe"`, nil),
		"phi":       variant(t, "llama", `"model_type": "phi"`, nil),
		"awq":       variant(t, "qwen3", `"quantization_config": {"quant_method": "awq"}`, nil),
		"tensors":   variant(t, "qwen3", `"model_type": "llama"`, nil),
		"shards":    variant(t, "llama", `"intermediate_size": 25`, nil),
		"gguf":      filepath.Dir(File(t, "bad.gguf", otherGGUF)),
		"gguf-type": filepath.Dir(overwritten(t, "quantized", "blk.1.ffn_down.weight", 20, uint32(23))),
		"sound":     TinyDir("llama"),
	})
	for name, words := range map[string][]string{
		"experts":            {`"olmoe"`, "ibm-granite/"},
		"qwen":               {"nearest that opens is qwen3_moe"},
		"phi":                {"nearest that opens is phi3"},
		"awq":                {"quantization_config", "GGUF", "Qwen/Qwen3-0.6B"},
		"tensors":            {"k_norm", "no place"},
		"shards":             {"up_proj", "shape"},
		"gguf:bad.gguf":      {`"gemma4"`, "nearest that opens is gemma3"},
		"gguf-type:bad.gguf": {"IQ4_XS", "Q4_K_M"},
	} {
		Fails(t, Err(yat.Open(t.Context(), "acme/"+name)), words...)
	}
	for _, file := range Must(filepath.Glob(filepath.Join(cache, "*", "snapshots", "*", "*"))) {
		if filepath.Ext(file) != ".json" {
			t.Errorf("%s was fetched", file)
		}
	}
	matchesTransformers(t, "llama", Must(yat.Open(t.Context(), "acme/sound")))
}
