package sae

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/yat"
)

// A config is what cfg.json says about the maths.
type config struct {
	kind              yat.Kind
	site              yat.Site
	width, latents, k int
	subtractBias      bool // from the input, before encoding
	rescale           bool // each latent by its value's length
	centred           bool // TransformerLens took the mean out of the activations
}

// settings is a JSON object whose entries are removed as they are understood.
type settings map[string]json.RawMessage

func take[T any](s settings, key string, fallback T) T {
	if encoded, ok := s[key]; ok {
		delete(s, key)
		if json.Unmarshal(encoded, &fallback) != nil {
			panic(refusal(key, string(encoded)))
		}
	}
	return fallback
}

func refusal(key string, value any) error {
	return fmt.Errorf("the setting %q = %.60q is not implemented; see docs/formats.md", key, fmt.Sprint(value))
}

// harmless settings describe where an SAE came from, or how it was trained.
var harmless = strings.Fields(`device model_name model_class_name model_kwargs hook_layer hook_point_layer context_size
	dataset_path dataset_trust_remote_code prepend_bos neuronpedia_id sae_lens_training_version seqpos_slice exclude_special_tokens
	decoder_init_norm aux_loss_coefficient use_sparse_activations l1_coefficient l1_warm_up_steps lp_norm l0_coefficient l0_warm_up_steps`)

var hookName = regexp.MustCompile(`^blocks\.(\d{1,4})\.(\w+)$`)

func parseConfig(s settings) (c config, err error) {
	defer device.Catch(&err)
	// Before version 6, the metadata lay among the settings, and TopK was an activation function.
	metadata := take(s, "metadata", settings(nil))
	if metadata == nil {
		metadata = s
	}
	take(s, "sae_lens_version", "")
	architecture := take(s, "architecture", "standard")
	arguments := take(s, "activation_fn_kwargs", settings(nil))
	switch function := take(s, "activation_fn_str", take(s, "activation_fn", "relu")); function {
	case "topk":
		architecture, c.k = "topk", take(arguments, "k", 0)
	case "relu":
	default:
		return c, refusal("activation_fn_str", function)
	}
	if c.kind = architectures[architecture]; c.kind == "" {
		return c, refusal("architecture", architecture)
	}
	c.width, c.latents, c.subtractBias = take(s, "d_in", 0), take(s, "d_sae", 0), take(s, "apply_b_dec_to_input", true)
	if c.kind == yat.Sparse {
		c.k, c.rescale = take(s, "k", c.k), take(s, "rescale_acts_by_decoder_norm", false)
		if c.k < 1 || c.k > c.latents {
			return c, fmt.Errorf("k is %d; it must be from 1 to d_sae, %d", c.k, c.latents)
		}
	}
	c.site = siteOf(take(metadata, "hook_name", take(metadata, "hook_point", "")))
	c.centred = take(take(metadata, "model_from_pretrained_kwargs", settings{}), "center_writing_weights", false)

	only := func(s settings, key string, allowed ...string) {
		if value := take[any](s, key, nil); value != nil && !slices.Contains(allowed, fmt.Sprint(value)) {
			panic(refusal(key, value))
		}
	}
	only(s, "normalize_activations", "none", "false")
	only(s, "reshape_activations", "none")
	only(s, "finetuning_scaling_factor", "false")
	only(s, "dtype", "float32", "torch.float32")
	only(metadata, "hook_head_index")
	only(metadata, "hook_point_head_index")
	rest := settings{}
	maps.Copy(rest, s)
	maps.Copy(rest, arguments)
	for _, key := range slices.Sorted(maps.Keys(rest)) {
		if !slices.Contains(harmless, key) {
			return c, refusal(key, string(rest[key]))
		}
	}
	return c, nil
}

func siteOf(hook string) yat.Site {
	if match := hookName.FindStringSubmatch(hook); match != nil {
		layer, _ := strconv.Atoi(match[1])
		if kind, ok := hooks[match[2]]; ok {
			return kind.At(layer)
		}
		if match[2] == "hook_resid_pre" && layer > 0 {
			return yat.Residual.At(layer - 1)
		}
	}
	panic(fmt.Errorf("hook_name is %.60q; it must be blocks.N.hook_mlp_out, hook_resid_post, or after block 0 hook_resid_pre", hook))
}
