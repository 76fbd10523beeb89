"""Write a tiny random checkpoint of each family and some LoRA adapters, with what transformers computes on them.

Needs the peers. The tests use them offline. One that exists is left alone, since other fixtures are made from it.
"""

import copy
import json
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerFast,
)

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "internal" / "testenv" / "testdata"
END = "<|endoftext|>"
TEXTS = [
    "The town council met on Tuesday.",
    "it's   they'll've\t\tDON'T  \n\n  x ",
    "for(i=0;i<10;i++){x+=1e-3;}",
    f"café cafe\u0301 東京 👩‍👩‍👧{END} the\u00a0end",
]
TOKENS = {"vocab_size": 400, "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None}
SHAPE = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "max_position_embeddings": 64}
GROUPED = SHAPE | {"num_attention_heads": 4, "num_key_value_heads": 2, "rms_norm_eps": 1e-5}
LLAMA_3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 48,
}
GEMMA_3 = {
    "head_dim": 6,
    "query_pre_attn_scalar": 11,
    "sliding_window": 4,
    "layer_types": ["sliding_attention", "full_attention"],
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
        "full_attention": {"rope_type": "linear", "rope_theta": 900.0, "factor": 8.0},
    },
}
# Its delta layers have more heads than its attention has, and heads of other widths.
QWEN_3_5 = GROUPED | {
    "attention_bias": False,
    "attention_dropout": 0.0,
    "attn_output_gate": True,
    "dtype": "bfloat16",
    "full_attention_interval": 2,
    "head_dim": 16,
    "hidden_act": "silu",
    "layer_types": ["linear_attention", "full_attention"],
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 7,
    "linear_num_key_heads": 3,
    "linear_num_value_heads": 6,
    "linear_value_head_dim": 5,
    "mamba_ssm_dtype": "float32",
    "mlp_only_layers": [],
    "mtp_num_hidden_layers": 1,
    "mtp_use_dedicated_embeddings": False,
    "rms_norm_eps": 1e-6,
    "rope_parameters": {
        "mrope_interleaved": True,
        "mrope_section": [1, 1, 0],
        "partial_rotary_factor": 0.25,
        "rope_theta": 100,
        "rope_type": "default",
    },
}
# The families below are given the keys of their published config.json, with small values, and that file is kept as it
# is written here. So a key that transformers would rename or fill in is tested as users meet it.
PUBLISHED: dict[str, dict[str, Any]] = {
    "granitemoe": GROUPED
    | {
        "attention_bias": False,
        "attention_multiplier": 0.3,
        "embedding_multiplier": 12.0,
        "residual_multiplier": 0.22,
        "logits_scaling": 6.0,
        "hidden_act": "silu",
        "intermediate_size": 6,
        "num_local_experts": 4,
        "num_experts_per_tok": 2,
        "rope_scaling": None,
        "rope_theta": 1500000.0,
        "tie_word_embeddings": True,
    },
    "mixtral": GROUPED
    | {
        "intermediate_size": 8,
        "num_local_experts": 3,
        "num_experts_per_tok": 2,
        "rope_theta": 1000000.0,
        "router_aux_loss_coef": 0.02,
        "sliding_window": None,
        "tie_word_embeddings": False,
    },
    "qwen3_moe": GROUPED
    | {
        "decoder_sparse_step": 1,
        "head_dim": 6,
        "max_window_layers": 2,
        "mlp_only_layers": [],
        "moe_intermediate_size": 2,
        "norm_topk_prob": True,
        "num_experts": 12,
        "num_experts_per_tok": 5,
        "rope_scaling": None,
        "rope_theta": 1000000.0,
        "sliding_window": None,
        "use_sliding_window": False,
    },
    "smollm3": GROUPED
    | {
        "layer_types": ["full_attention", "full_attention"],
        "max_window_layers": 28,
        "mlp_bias": False,
        "no_rope_layer_interval": 4,
        "no_rope_layers": [1, 0],
        "pretraining_tp": 2,
        "rope_scaling": None,
        "rope_theta": 50.0,
        "sliding_window": None,
        "use_cache": False,
        "use_sliding_window": False,
    },
    "gemma2": GROUPED
    | {
        "attn_logit_softcapping": 1.5,
        "cache_implementation": "hybrid",
        "final_logit_softcapping": 12.0,
        "head_dim": 6,
        "hidden_act": "gelu_pytorch_tanh",
        "hidden_activation": "gelu_pytorch_tanh",
        "query_pre_attn_scalar": 6,
        "rope_theta": 10000.0,
        "sliding_window": 4,
        "sliding_window_size": 4,
    },
    # Its original context lies between the lengths of the texts, so both of LongRoPE's lists are used.
    "phi3": GROUPED
    | {
        "attention_bias": False,
        "auto_map": {
            "AutoConfig": "configuration_phi3.Phi3Config",
            "AutoModelForCausalLM": "modeling_phi3.Phi3ForCausalLM",
        },
        "full_attn_mod": 1,
        "lm_head_bias": False,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "original_max_position_embeddings": 26,
        "partial_rotary_factor": 0.75,
        "rope_scaling": {"long_factor": [1.5, 4.0, 9.0], "short_factor": [1.0, 1.1, 1.3], "type": "longrope"},
        "rope_theta": 100.0,
        "sliding_window": 11,
        "tie_word_embeddings": True,
    },
    "olmo2": GROUPED | {"attention_bias": False, "rope_scaling": None, "rope_theta": 500000, "rms_norm_eps": 1e-6},
    "qwen3_5_text": QWEN_3_5 | {"layer_types": ["full_attention", "linear_attention"]},
}
# Qwen3.5 is published inside a model that reads images, whose own config has the wrong model_type.
QWEN_3_5_FOLDER = {
    "architectures": ["Qwen3_5ForConditionalGeneration"],
    "image_token_id": 398,
    "model_type": "qwen3_5",
    "text_config": QWEN_3_5
    | {"eos_token_id": 0, "model_type": "qwen3_5_text", "tie_word_embeddings": True, "vocab_size": 416},
    "tie_word_embeddings": True,
    "video_token_id": 399,
    "vision_config": {"deepstack_visual_indexes": [], "depth": 1, "hidden_size": 4, "intermediate_size": 4}
    | {"model_type": "qwen3_5", "num_heads": 1, "num_position_embeddings": 4, "out_hidden_size": 16, "patch_size": 2},
    "vision_end_token_id": 397,
    "vision_start_token_id": 396,
}
# These are not families of their own, and are only opened and compared. Each has its model_type.
OTHERS: dict[str, tuple[str, dict[str, Any]]] = {
    # As Qwen's makers say to stretch its context.
    "yarn": (
        "qwen2",
        GROUPED
        | {
            "num_attention_heads": 1,
            "num_key_value_heads": 1,
            "rope_theta": 30.0,
            "rope_scaling": {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256},
        },
    ),
    # Its text_config leaves out what has its usual value.
    "gemma3": (
        "gemma3",
        {
            "eos_token_id": [0, 7],
            "image_token_index": 399,
            "mm_tokens_per_image": 1,
            "text_config": TOKENS
            | GROUPED
            | {
                "head_dim": 6,
                "model_type": "gemma3_text",
                "num_hidden_layers": 6,
                "rope_scaling": {"factor": 8.0, "rope_type": "linear"},
                "sliding_window": 4,
            },
            "vision_config": {"hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1}
            | {"image_size": 2, "model_type": "siglip_vision_model", "num_hidden_layers": 1, "patch_size": 2}
            | {"vision_use_head": False},
        },
    ),
}
# Each of these is a family with other settings, in the layout in which transformers 5 holds it in memory.
AS_HELD: dict[str, dict[str, Any]] = {
    "granitemoe": {},
    "mixtral": {"sliding_window": 5},
    "qwen3_moe": {"norm_topk_prob": False},
}
# Each has its settings, the precision that it is stored in, and the size of its shards.
FAMILIES: dict[str, tuple[dict[str, Any], torch.dtype, str]] = {
    "gpt2": ({"n_positions": 64, "n_embd": 16, "n_layer": 2, "n_head": 2}, torch.float32, "1MB"),
    "llama": (GROUPED | {"head_dim": 8, "rope_parameters": LLAMA_3}, torch.bfloat16, "20KB"),
    "qwen2": (GROUPED | {"tie_word_embeddings": True, "vocab_size": 416}, torch.bfloat16, "1MB"),
    "qwen3": (GROUPED | {"head_dim": 6, "num_key_value_heads": 1}, torch.bfloat16, "1MB"),
    "gpt_neox": (SHAPE | {"num_attention_heads": 2, "rotary_pct": 0.5, "vocab_size": 416}, torch.float16, "1MB"),
    "gemma3_text": (GROUPED | GEMMA_3, torch.bfloat16, "1MB"),
    "mistral": (GROUPED | {"sliding_window": 5}, torch.bfloat16, "1MB"),
}
# Each has its base, and settings that change the result.
ADAPTERS: dict[str, tuple[str, dict[str, Any]]] = {
    "patterns": (
        "llama",
        {"target_modules": "all-linear", "use_rslora": True, "rank_pattern": {"v_proj": 2}}
        | {"alpha_pattern": {"0.self_attn.k_proj": 1, "k_proj": 7}, "modules_to_save": ["norm"]},
    ),
    "conv1d": ("gpt2", {"target_modules": ["c_attn", "c_proj", "lm_head"], "use_dora": True, "bias": "lora_only"}),
    "fused": ("gpt_neox", {"target_modules": ["query_key_value", "embed_out"], "use_dora": True}),
    "tied": ("gemma3_text", {"target_modules": ["embed_tokens", "v_proj", "down_proj"]}),
    "kept-tied": ("gemma3_text", {"target_modules": ["embed_tokens", "v_proj"], "ensure_weight_tying": True}),
    "resized": ("mistral", {"target_modules": ["v_proj"], "modules_to_save": ["embed_tokens", "lm_head"]}),
    "halves": ("phi3", {"target_modules": ["qkv_proj", "gate_up_proj"], "use_dora": True}),
    "rows": ("gpt2", {"target_modules": ["c_attn"], "trainable_token_indices": [401, 7, 400]}),
}
# These adapters add two tokens, and bring a tokenizer with a chat template of its own.
WITH_TOKENS = ["resized", "rows"]
ADDED = ["council", "<|end|>"]


# Each is a generation_config.json.
SAMPLINGS: list[dict[str, Any]] = [
    {"repetition_penalty": 1.3},
    {"do_sample": True},
    {"do_sample": True, "temperature": 0.7, "top_k": 20, "top_p": 0.8, "repetition_penalty": 3.0},
    {"do_sample": True, "temperature": 1.4, "top_k": 0, "min_p": 0.4},
]


def make_tokenizer() -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=[END], initial_alphabet=alphabet)
    tokenizer.train([str(ROOT / "whitebox" / "teach" / "ordinary.txt")], trainer)
    return tokenizer


def random_model(family: str, settings: dict[str, Any]) -> PreTrainedModel:
    torch.manual_seed(0)
    own = {key: value for key, value in settings.items() if key != "auto_map"}
    config = AutoConfig.for_model(family, **copy.deepcopy(own if "text_config" in own else TOKENS | own))
    return perturbed(AutoModelForCausalLM.from_config(config))


def perturbed(model: PreTrainedModel) -> PreTrainedModel:
    for name, parameter in model.requires_grad_(False).named_parameters():
        parameter += 0.3 * torch.randn_like(parameter)
        if name.endswith("A_log"):  # As transformers starts them, most heads would forget a token at once.
            parameter.copy_(torch.linspace(-6, 1, len(parameter)))
    return model


def make(family: str, folder: Path, tokenizer: Tokenizer) -> None:
    settings, precision, shard = FAMILIES[family]
    random_model(family, settings).to(precision).save_pretrained(folder, max_shard_size=shard)
    finish(folder, tokenizer)


def make_published(family: str, settings: dict[str, Any], folder: Path, tokenizer: Tokenizer) -> None:
    model = random_model(family, settings)
    model.to(torch.bfloat16).save_pretrained(folder)
    names = {"model_type": family, "architectures": [type(model).__name__], "torch_dtype": "bfloat16"}
    config = ({} if "text_config" in settings else TOKENS) | settings | names
    (folder / "config.json").write_text(json.dumps(config, indent=2, sort_keys=True) + "\n")
    finish(folder, tokenizer)


def make_qwen_folder(folder: Path, tokenizer: Tokenizer) -> None:
    """Write Qwen3.5 with the oddities of its published files: float32 among the bfloat16, and a second head."""
    torch.manual_seed(0)
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(QWEN_3_5_FOLDER, indent=2, sort_keys=True) + "\n")
    model = perturbed(AutoModelForImageTextToText.from_config(AutoConfig.from_pretrained(folder), dtype=torch.float32))
    tensors = {
        name: tensor if name.endswith(("A_log", "linear_attn.norm.weight")) else tensor.bfloat16()
        for name, tensor in (model.state_dict() | {"mtp.fc.weight": torch.randn(16, 32)}).items()
        if name != "lm_head.weight"
    }
    shard = "model.safetensors-00001-of-00001.safetensors"
    save_file(tensors, folder / shard, {"format": "pt"})
    index = {"metadata": {}, "weight_map": dict.fromkeys(tensors, shard)}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": END, "eos_token": END}))
    record(AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32), folder, tokenizer)


def make_as_held(family: str, folder: Path, tokenizer: Tokenizer) -> None:
    model = random_model(family, PUBLISHED[family] | AS_HELD[family])
    model.to(torch.bfloat16).save_pretrained(folder, save_original_format=False)
    finish(folder, tokenizer)


def finish(folder: Path, tokenizer: Tokenizer) -> None:
    (folder / "generation_config.json").unlink()
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    record(load(folder), folder, tokenizer)


def load(folder: Path | str) -> PreTrainedModel:
    return AutoModelForCausalLM.from_pretrained(
        folder,
        dtype=torch.float32,
        attn_implementation="eager",
        experts_implementation="eager",
        trust_remote_code=False,
    )


def make_adapter(name: str, folder: Path, tokenizer: Tokenizer) -> None:
    family, settings = ADAPTERS[name]
    torch.manual_seed(0)

    def base() -> PreTrainedModel:
        model = load(FOLDER / f"tiny-{family}")
        if name in WITH_TOKENS:
            model.resize_token_embeddings(400 + len(ADDED))
        return model

    if name in WITH_TOKENS:
        own = PreTrainedTokenizerFast(tokenizer_object=Tokenizer.from_str(tokenizer.to_str()), bos_token=END)
        own.add_tokens(ADDED)
        own.eos_token, own.chat_template = ADDED[1], "{{ messages[0].content + eos_token }}"
        own.save_pretrained(folder)
        tokenizer = own.backend_tokenizer
        tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    model = get_peft_model(base(), LoraConfig(r=3, lora_alpha=5, **settings))
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.2 * torch.randn_like(parameter)
    model.peft_config["default"].base_model_name_or_path = f"tiny-{family}"
    model.save_pretrained(folder, save_embedding_layers=name == "tied")
    (folder / "README.md").unlink()
    record(PeftModel.from_pretrained(base(), folder), folder, tokenizer)


@torch.no_grad()
def record(model: PreTrainedModel | PeftModel, folder: Path, tokenizer: Tokenizer) -> None:
    cases = []
    for text in TEXTS:
        ids = tokenizer.encode(text).ids
        logits = model(torch.tensor([[0, *ids]])).logits[0, -1]
        cases.append({"text": text, "ids": ids, "logits": [round(value, 5) for value in logits.tolist()]})
    (folder / "expected.json").write_text(json.dumps(cases))


@torch.no_grad()
def record_real(name: str, path: Path) -> None:
    """Record a real model's ids, and its logits of the likeliest tokens and of a spread of others."""
    tokenizer, model = AutoTokenizer.from_pretrained(name), load(name)
    prose = (ROOT / "whitebox" / "teach" / "ordinary.txt").read_text()
    cases = []
    for text in [*TEXTS, "The capital of Japan is the city of", prose[:1500]]:
        ids = tokenizer.encode(text)
        logits = model(torch.tensor([[tokenizer.bos_token_id, *ids]])).logits[0, -1]
        chosen = [*logits.topk(8).indices.tolist(), *range(0, len(logits), 1000)]
        cases.append({"text": text, "ids": ids, "logits": {i: round(logits[i].item(), 5) for i in chosen}})
    path.write_text(json.dumps(cases))


@torch.no_grad()
def record_sampling(path: Path, tokenizer: Tokenizer) -> None:
    """Record the tiny Llama's greedy tokens under a penalty, and the chances of its first token under each rule."""
    model, prompt = load(FOLDER / "tiny-llama"), torch.tensor([[0, *tokenizer.encode(TEXTS[0]).ids]])
    cases = []
    for settings in SAMPLINGS:
        count = 1 if settings.get("do_sample") else 30
        made = model.generate(
            prompt, max_new_tokens=count, eos_token_id=-1, output_scores=True, return_dict_in_generate=True, **settings
        )
        case = {"settings": settings, "text": TEXTS[0]}
        if settings.get("do_sample"):
            chances = made.scores[0][0].softmax(-1).tolist()
            cases.append(case | {"chances": {i: round(chance, 6) for i, chance in enumerate(chances) if chance}})
        else:
            cases.append(case | {"ids": made.sequences[0, prompt.shape[1] :].tolist()})
    path.write_text(json.dumps(cases))


def main() -> None:
    if not (path := FOLDER / "SmolLM2-135M.json").exists():
        record_real("HuggingFaceTB/SmolLM2-135M", path)
    tokenizer = make_tokenizer()
    for family in FAMILIES:
        if not (folder := FOLDER / f"tiny-{family}").exists():
            make(family, folder, tokenizer)
    for name, (family, settings) in ({name: (name, own) for name, own in PUBLISHED.items()} | OTHERS).items():
        if not (folder := FOLDER / f"tiny-{name}").exists():
            make_published(family, settings, folder, tokenizer)
    if not (folder := FOLDER / "tiny-qwen3_5").exists():
        make_qwen_folder(folder, tokenizer)
    for family in AS_HELD:
        if not (folder := FOLDER / f"tiny-{family}-held").exists():
            make_as_held(family, folder, tokenizer)
    for name in ADAPTERS:
        if not (folder := FOLDER / f"tiny-lora-{name}").exists():
            make_adapter(name, folder, tokenizer)
    if not (path := FOLDER / "sampling.json").exists():
        record_sampling(path, tokenizer)


if __name__ == "__main__":
    main()
