package sae

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A config is what a folder's settings say about the maths.
type config struct {
	SAE               // without its memory
	kind              yat.Kind
	width, latents, k int
	subtractBias      bool // from the input, before encoding
	rescale           bool // each latent by its value's length
	centred           bool // TransformerLens took the mean out of the activations
	transcodes, skips bool
	standardised      bool              // each input is centred and scaled, and the output scaled back
	renamed           map[string]string // the tensors that don't have SAELens's names
	file              string            // of the weights
	keysAreRows       bool              // of the encoder, where SAELens has columns
	published         bool              // only the tensors tell its kind and its size
}

// An object is JSON whose entries are removed as they are understood.
type object map[string]json.RawMessage

// A parser keeps the first setting that it had to refuse.
type parser struct{ err error }

func (p *parser) refuse(key string, value any) {
	if p.err == nil {
		p.err = fmt.Errorf("the setting %q = %.60q is not implemented; see docs/formats.md", key, fmt.Sprint(value))
	}
}

func take[T any](p *parser, o object, key string, fallback T) T {
	if encoded, ok := o[key]; ok {
		delete(o, key)
		if json.Unmarshal(encoded, &fallback) != nil {
			p.refuse(key, string(encoded))
		}
	}
	return fallback
}

// only takes a setting that must be absent, null or one of those allowed.
func (p *parser) only(o object, key string, allowed ...string) string {
	value := take[any](p, o, key, nil)
	if value != nil && !slices.Contains(allowed, fmt.Sprint(value)) {
		p.refuse(key, value)
	}
	return fmt.Sprint(value)
}

// refuseRest refuses the settings that were not taken, unless they are harmless.
func (p *parser) refuseRest(o object) {
	for _, key := range slices.Sorted(maps.Keys(o)) {
		if !harmless.MatchString(key) {
			p.refuse(key, string(o[key]))
		}
	}
}

// harmless settings describe where an SAE came from, or how it was trained. Before version 6,
// SAELens often saved its training runner's whole configuration.
var harmless = regexp.MustCompile(`^(` + strings.Join(strings.Fields(`
	device act_store_device seed verbose resume run_name from_pretrained_path neuronpedia_id
	sae_lens_(training_)?version model_(class_name|kwargs) hf_hook_name(_out)? hook_(point_)?(layer|eval)(_out)?
	context_size prepend_bos seqpos_slice exclude_special_tokens
	dataset_(path|trust_remote_code) is_dataset_tokenized streaming use_cached_activations cached_activations_path
	n_batches_in_buffer tokens_per_buffer (store|train|eval)_batch_size\w* (total_)?training_tokens
	finetuning_(tokens|method) expansion_factor b_dec_init_method decoder_(init_norm|orthogonal_init|heuristic_init\w*)
	init_encoder_as_decoder_transpose normalize_(sae_)?decoder multi_topk scale_sparsity_penalty_by_decoder_norm
	mse_loss_normalization lp_norm noise_scale use_ghost_grads
	l[01]_(coefficient|warm_up_steps) aux_loss_coefficient use_sparse_activations jumprelu_(init_threshold|bandwidth)
	lr lr_\w+ adam_beta[12] n_restart_cycles autocast(_lm)? compile_(llm|sae) (llm|sae)_compilation_mode
	feature_(sampling_\w+|reinit_scale) resample_batches dead_feature_\w+ n_eval_\w+ eval_every_n_wandb_logs
	log_\w*to_wandb wandb_\w+ n_checkpoints checkpoint_path`), "|") + `)$`)

func parseSAELens(o object) (c config, err error) {
	p := &parser{}
	fromOldRunner := o["metadata"] == nil && (o["hook_point"] != nil || o["lr"] != nil)
	// Before version 6, the metadata lay among the settings, and TopK was an activation function.
	metadata := take(p, o, "metadata", object(nil))
	if metadata == nil {
		metadata = o
	}
	architecture := take(p, o, "architecture", "standard")
	arguments := take(p, o, "activation_fn_kwargs", object(nil))
	switch function := take(p, o, "activation_fn_str", take(p, o, "activation_fn", "relu")); function {
	case "topk":
		architecture = "topk"
		c.k = take(p, arguments, "k", 0)
	case "relu":
	default:
		p.refuse("activation_fn_str", function)
	}
	if kind := transcoderName.FindStringSubmatch(architecture); kind != nil {
		architecture = cmp.Or(kind[1], "standard")
		c.transcodes = true
		c.skips = kind[2] != ""
	}
	c.kind = architectures[architecture]
	if c.kind == "" {
		p.refuse("architecture", architecture)
	}
	c.width = take(p, o, "d_in", 0)
	c.latents = take(p, o, "d_sae", 0)
	c.subtractBias = take(p, o, "apply_b_dec_to_input", !c.transcodes)
	if c.kind == nn.Sparse {
		c.k = take(p, o, "k", c.k)
		c.rescale = take(p, o, "rescale_acts_by_decoder_norm", false)
	}
	c.Origin = Origin{take(p, metadata, "model_name", ""), take(p, metadata, "model_embeddings", "")}
	// Old runners took TransformerLens's default, which centres every model that has a LayerNorm.
	c.centred = fromOldRunner && !rmsNormModel.MatchString(c.Origin.Name)
	loading := take(p, metadata, "model_from_pretrained_kwargs", object{})
	c.centred = take(p, loading, "center_writing_weights", c.centred)
	c.standardised = p.only(o, "normalize_activations", "none", "false", "layer_norm") == "layer_norm"
	hook := take(p, metadata, "hook_name", take(p, metadata, "hook_point", ""))
	var hookOut string
	if c.transcodes {
		hookOut = take(p, metadata, "hook_name_out", "")
		p.only(o, "d_out", fmt.Sprint(c.width))
		p.only(metadata, "hook_head_index_out")
		if c.standardised {
			p.refuse("normalize_activations", "layer_norm")
		}
	}

	p.only(o, "reshape_activations", "none")
	p.only(o, "finetuning_scaling_factor", "false")
	p.only(o, "dtype", "float32", "torch.float32", "bfloat16", "torch.bfloat16", "float16", "torch.float16")
	p.only(metadata, "hook_head_index")
	p.only(metadata, "hook_point_head_index")
	p.refuseRest(o)
	p.refuseRest(arguments)
	if c.transcodes {
		return c, cmp.Or(p.err, c.setHooks(hook, hookOut))
	}
	if err := c.setHook(hook); err != nil {
		return c, cmp.Or(p.err, fmt.Errorf("hook_name %w", err))
	}
	return c, p.err
}

var transcoderName = regexp.MustCompile(`^(?:(topk|jumprelu)_)?(skip_)?transcoder$`)

var rmsNormModel = regexp.MustCompile(`(?i)llama|smollm|qwen|mistral|gemma`)
