package yat_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/tensorfile"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
)

func matchesTransformers(t *testing.T, family string, model *yat.Model) {
	t.Helper()
	var cases []struct {
		Text   string
		IDs    []int32
		Logits []float32
	}
	err := textfile.ReadJSON(filepath.Join(TinyDir(family), "expected.json"), &cases)
	if err != nil || len(cases) == 0 {
		t.Fatal(err)
	}
	var rows []yat.Row
	for _, c := range cases {
		if got := Must(model.Tokenizer().Encode(c.Text)); !slices.Equal(got, c.IDs) {
			t.Errorf("%q is %v, want %v", c.Text, got, c.IDs)
		}
		rows = append(rows, yat.Row{Tokens: Must(model.Encode(c.Text))})
	}
	logits := Must(model.NextLogits(t.Context(), rows...))
	for i, c := range cases {
		AllNear(t, family+": "+c.Text, logits.Row(i), c.Logits, 1e-4)
	}
}

func TestEveryFamilyMatchesTransformers(t *testing.T) {
	for _, family := range Families {
		matchesTransformers(t, family, TinyOf(family))
		matchesTransformers(t, family, Must(yat.Load(saved(t, TinyOf(family).Save))))
	}
}

// variant copies a family's checkpoint, with some settings replaced, and with change applied to its tensors.
func variant(t *testing.T, family, settings string, change func(map[string]tensorfile.Array)) string {
	t.Helper()
	dir := t.TempDir()
	var config, replaced map[string]any
	path := filepath.Join(dir, "config.json")
	for _, err := range []error{os.CopyFS(dir, os.DirFS(TinyDir(family))), textfile.ReadJSON(path, &config),
		json.Unmarshal([]byte("{"+settings+"}"), &replaced)} {
		Must(0, err)
	}
	maps.Copy(config, replaced)
	Must(0, os.WriteFile(path, Must(json.Marshal(config)), 0o600))
	if path = filepath.Join(dir, "model.safetensors"); change != nil {
		file, arrays := Must(tensorfile.Read(path)), map[string]tensorfile.Array{}
		for _, name := range file.Names() {
			arrays[name] = Must(file.Array(name))
		}
		change(arrays)
		Must(0, tensorfile.Write(path, arrays, nil))
	}
	return dir
}

// The published Gemma 3 270m and 1b have a token for images, and no row for it.
func TestATokenWithNoRowIsAnErrorOnlyWhenItIsUsed(t *testing.T) {
	dir := variant(t, "gemma3_text", "", nil)
	const config = `{"added_tokens_decoder": {"400": {"content": "<image_soft_token>", "special": true}}}`
	Must(0, os.WriteFile(filepath.Join(dir, "tokenizer_config.json"), []byte(config), 0o600))
	model := Must(yat.Open(t.Context(), dir))
	export, _ := exported(t, model)
	for _, model := range []*yat.Model{model, Must(yat.Load(saved(t, model.Save))),
		Must(yat.Open(t.Context(), export))} {
		matchesTransformers(t, "gemma3_text", model)
		Fails(t, Err(model.Encode("a <image_soft_token>")), `"<image_soft_token>"`, "remove it")
		Fails(t, Err(model.Token("id:400")), "0 to 399")
	}
}

func TestPublishedConfigsMeanTheSame(t *testing.T) {
	for family, settings := range map[string]string{
		"llama": `"rope_parameters": null, "rope_theta": 500, "rope_scaling": {"rope_type": "llama3", "factor": 8,
			"low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 48}`,
		"gpt_neox": `"rope_parameters": null, "rotary_pct": 0.5, "rotary_emb_base": 10000`,
		"gemma3_text": `"rope_parameters": null, "rope_theta": 900, "rope_local_base_freq": 50,
			"rope_scaling": {"rope_type": "linear", "factor": 8},
			"layer_types": null, "sliding_window_pattern": 2`,
		"qwen2": `"rope_parameters": null, "rope_theta": 10000.0, "rope_scaling": null,
			"sliding_window": 4, "use_sliding_window": false`,
	} {
		matchesTransformers(t, family, Must(yat.Open(t.Context(), variant(t, family, settings, nil))))
	}
}

// The programs of two models that differ in one setting must not be mistaken for each other.
func TestEverySettingCounts(t *testing.T) {
	const prompt = "The town council met on Tuesday."
	want := Next(TinyOf("gpt_neox"), prompt)
	for _, settings := range []string{
		`"use_parallel_residual": false`, `"hidden_act": "gelu_new"`, `"layer_norm_eps": 0.1`,
		`"rope_parameters": {"rope_theta": 9, "partial_rotary_factor": 0.5}`,
		`"rope_scaling": {"type": "linear", "factor": 2, "partial_rotary_factor": 0.5}`,
	} {
		if slices.Equal(Next(Must(yat.Open(t.Context(), variant(t, "gpt_neox", settings, nil))), prompt), want) {
			t.Errorf("%s changes nothing", settings)
		}
	}
}

func TestAnUnembeddingUnderATiedConfig(t *testing.T) {
	withHead := func(factor float32) *yat.Model {
		return Must(yat.Open(t.Context(), variant(t, "gpt2", "", func(arrays map[string]tensorfile.Array) {
			head := arrays["transformer.wte.weight"]
			head.Values = slices.Clone(head.Values)
			for i := range head.Values {
				head.Values[i] *= factor
			}
			arrays["lm_head.weight"] = head
		})))
	}
	if withHead(1).Fingerprint() != TinyGPT2().Fingerprint() {
		t.Error("a copy of the embedding makes another model")
	}
	want := Next(TinyGPT2(), "Hi")
	for i := range want {
		want[i] *= 2
	}
	AllNear(t, "logits of a doubled head", Next(withHead(2), "Hi"), want, 1e-4)
}

func TestWhatCannotBeObeyedIsRefusedByName(t *testing.T) {
	open := func(dir string) error { return Err(yat.Open(t.Context(), dir)) }
	for family, all := range map[string][]string{
		"gpt2": {`"activation_function": "mish"`, `"scale_attn_by_inverse_layer_idx": true`,
			`"scale_attn_weights": false`, `"add_cross_attention": true`},
		"llama": {`"rope_scaling": {"type": "dynamic"}`, `"mlp_bias": true`, `"hidden_act": "gelu"`,
			`"quantization_config": {"bits": 4}`, `"hidden_size": "wide"`},
		"gemma3_text": {`"attn_logit_softcapping": 30`, `"use_bidirectional_attention": true`,
			`"transformers_weights": "other.safetensors"`},
		"qwen2": {
			`"use_sliding_window": true`, `"layer_types": ["sliding_attention"]`, `"partial_rotary_factor": 0.5`,
		},
		"gpt_neox": {`"rope_parameters": {"rope_type": "dynamic"}`, `"auto_map": {"AutoModel": "mine.Model"}`},
	} {
		for _, setting := range all {
			Fails(t, open(variant(t, family, setting, nil)), strings.Split(setting, `"`)[1], "not supported")
		}
	}
	Fails(t, open(variant(t, "llama", `"model_type": "mamba"`, nil)), `"mamba"`, "qwen3")
	Fails(t, open(variant(t, "llama", `"intermediate_size": 25`, nil)), "up_proj", "shape")
	Fails(t, open(variant(t, "llama", `"num_hidden_layers": 1`, nil)), "model.layers.1.", "no place")
	Fails(t, open(variant(t, "llama", `"attention_bias": true`, nil)), "q_proj.bias", "missing")
	if memory.Check("", 24<<30) != nil {
		Fails(t, open(variant(t, "llama", `"hidden_size": 8192, "intermediate_size": 262144`, nil)), "needs 24.0 GiB")
	}
	Fails(t, open(variant(t, "qwen2", "", func(arrays map[string]tensorfile.Array) {
		arrays["model.norm.weight"].Values[3] /= arrays["model.norm.weight"].Values[0] * 0
	})), "norm.weight", "not finite")

	pickled := variant(t, "gpt2", "", nil)
	Must(0, os.Rename(filepath.Join(pickled, "model.safetensors"), filepath.Join(pickled, "pytorch_model.bin")))
	Fails(t, open(pickled), "pickle", "save_pretrained")
	torn := variant(t, "llama", "", nil)
	Must(0, os.Truncate(filepath.Join(torn, "model-00002-of-00002.safetensors"), 5000))
	Fails(t, open(torn), "00002", "truncated")
}

func TestGenerationStopsAtAnEndToken(t *testing.T) {
	model, greedy := TinyOf("qwen2"), yat.Sampling{Tokens: 12, Endless: true}
	rows := yat.Rows(Must(model.Encode("The town")))
	all := Must(model.Continue(t.Context(), rows, greedy))[0]
	end := all[len(all)-1]
	model = Must(yat.Open(t.Context(),
		variant(t, "qwen2", `"eos_token_id": `+string(Must(json.Marshal([]int32{0, end}))), nil)))
	greedy.Endless = false
	if got := Must(model.Continue(t.Context(), rows, greedy))[0]; !slices.Equal(got, all[:slices.Index(all, end)]) {
		t.Errorf("with the end token %d, %v stops at %v", end, all, got)
	}
}

func TestAPromptThatOpensWithTheStartTokenGetsItOnce(t *testing.T) {
	got, want := Must(TinyGPT2().Encode(tokenizers.EndOfText+"Hi")), Must(TinyGPT2().Encode("Hi"))
	if !slices.Equal(got, want) {
		t.Errorf("it is %v, want %v", got, want)
	}
}

func TestTensorsAsTorchCompileNamesThem(t *testing.T) {
	matchesTransformers(t, "qwen2",
		Must(yat.Open(t.Context(), variant(t, "qwen2", "", func(arrays map[string]tensorfile.Array) {
			for _, name := range slices.Collect(maps.Keys(arrays)) {
				arrays["_orig_mod."+name] = arrays[name]
				delete(arrays, name)
			}
		}))))
}

func TestRealSmolLM2MatchesTransformers(t *testing.T) {
	var cases []struct {
		Text   string
		IDs    []int32
		Logits map[int]float64
	}
	err := textfile.ReadJSON(filepath.Join(TinyDir(""), "..", "SmolLM2-135M.json"), &cases)
	if err != nil || len(cases) == 0 {
		t.Fatal(err)
	}
	model := Real(t, "HuggingFaceTB/SmolLM2-135M")
	for _, c := range cases {
		if got := Must(model.Tokenizer().Encode(c.Text)); !slices.Equal(got, c.IDs) {
			t.Errorf("%q is %v, want %v", c.Text, got, c.IDs)
		}
		logits := Next(model, c.Text)
		for id, want := range c.Logits {
			Near(t, fmt.Sprintf("logit %d after %.20q", id, c.Text), float64(logits[id]), want, 2e-3)
		}
	}
}
