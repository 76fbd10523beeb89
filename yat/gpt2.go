package yat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/hub"
	"github.com/yatbox/yatbox/internal/tensorfile"
)

// gpt2Config is the part of transformers' config.json that bears on the maths.
type gpt2Config struct {
	ModelType     string  `json:"model_type"`
	Layers        int     `json:"n_layer"`
	Width         int     `json:"n_embd"`
	Heads         int     `json:"n_head"`
	Context       int     `json:"n_positions"`
	Slots         int     `json:"n_inner"`
	Epsilon       float64 `json:"layer_norm_epsilon"`
	Activation    string  `json:"activation_function"`
	Tied          bool    `json:"tie_word_embeddings"`
	Scaled        bool    `json:"scale_attn_weights"`
	ScaledByDepth bool    `json:"scale_attn_by_inverse_layer_idx"`
}

var gpt2Activations = map[string]Kind{"gelu_new": GELU, "gelu_pytorch_tanh": GELU, "relu": ReLU}

// gpt2Names turns our tensor names into GPT-2's. The layouts already agree.
var gpt2Names = strings.NewReplacer(
	"tokens", "wte.weight",
	"positions", "wpe.weight",
	"unembedding", "lm_head.weight",
	"final_norm", "ln_f",
	"layers", "h",
	"attention_norm", "ln_1",
	"qkv", "attn.c_attn",
	"mix", "attn.c_proj",
	"ffn_norm", "ln_2",
	"memories.0.keys", "mlp.c_fc.weight",
	"memories.0.key_bias", "mlp.c_fc.bias",
	"memories.0.values", "mlp.c_proj.weight",
	"memories.0.bias", "mlp.c_proj.bias",
	"gain", "weight",
)

func downloadGPT2(ctx context.Context, name string) (*Model, error) {
	// The config comes first, so that another architecture is refused before its weights are fetched.
	dir, err := hub.Fetch(ctx, name, "config.json")
	if err != nil {
		return nil, err
	}
	if _, err := readGPT2Config(dir); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if dir, err = hub.Fetch(ctx, name, "tokenizer.json", "model.safetensors"); err != nil {
		return nil, err
	}
	return loadGPT2(dir)
}

func readGPT2Config(dir string) (Config, error) {
	c := gpt2Config{Epsilon: 1e-5, Activation: "gelu_new", Tied: true, Scaled: true}
	if err := data.ReadJSON(filepath.Join(dir, "config.json"), &c); err != nil {
		return Config{}, err
	}
	kind, known := gpt2Activations[c.Activation]
	switch {
	case c.ModelType != "gpt2":
		return Config{}, fmt.Errorf("the architecture %q is not supported; use a GPT-2", c.ModelType)
	case !known:
		return Config{}, fmt.Errorf("activation_function %q is not supported; use gelu_new or relu", c.Activation)
	case !c.Scaled || c.ScaledByDepth:
		return Config{}, errors.New("only the defaults of scale_attn_weights and scale_attn_by_inverse_layer_idx are supported")
	}
	return Config{
		Layers: c.Layers, Width: c.Width, Heads: c.Heads, Context: c.Context,
		FFN: kind, Slots: cmp.Or(c.Slots, 4*c.Width), NormEpsilon: c.Epsilon, Tied: c.Tied,
	}, nil
}

func loadGPT2(dir string) (*Model, error) {
	config, err := readGPT2Config(dir)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	var (
		file      *tensorfile.File
		tokenizer data.Tokenizer
		reading   errgroup.Group
	)
	reading.Go(func() (err error) { file, err = tensorfile.Read(filepath.Join(dir, "model.safetensors")); return err })
	reading.Go(func() (err error) { tokenizer, err = data.LoadTokenizer(dir); return err })
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	names := file.Names()
	return New(config, tokenizer, func(name string, _ []int) (*Tensor, error) {
		name = gpt2Names.Replace(name)
		if slices.Contains(names, "transformer."+name) {
			name = "transformer." + name
		}
		return readTensor(file, name)
	})
}
