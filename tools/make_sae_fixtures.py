"""Make the SAE folders in whitebox/sae/testdata, with what SAELens or sparsify gives for them on the tiny GPT-2.

Run it with the peers' Python. The folder release-1 is only read.
"""

import json
from pathlib import Path
from typing import Any

import torch
from sae_lens import SAE, StandardSAE, StandardSAEConfig
from safetensors.torch import save_file
from sparsify import SparseCoder, SparseCoderConfig
from sparsify.__main__ import RunConfig
from transformer_lens.model_bridge import TransformerBridge
from transformers import AutoModelForCausalLM, AutoTokenizer

ROOT = Path(__file__).resolve().parent.parent
MODEL = ROOT / "internal" / "testenv" / "testdata" / "tiny-gpt2"
FOLDERS = ROOT / "whitebox" / "sae" / "testdata"
WIDTH, LATENTS, TOKENS = 16, 12, [5, 40, 77, 3]

SHAPES = {"W_enc": [WIDTH, LATENTS], "b_enc": [LATENTS], "W_dec": [LATENTS, WIDTH], "b_dec": [WIDTH]}
METADATA = {"sae_lens_version": "6.0.0", "hook_name": "blocks.0.hook_resid_post"}
CONFIGS: dict[str, dict[str, Any]] = {
    "old-runner": {
        "model_name": "gpt2-small",
        "hook_point": "blocks.1.hook_resid_pre",
        "lr": 0.001,
        "lr_scheduler_name": "constant",
        "use_ghost_grads": True,
        "dead_feature_window": 100,
        "log_to_wandb": False,
    },
    "layer-norm": {"architecture": "topk", "k": 3, "normalize_activations": "layer_norm", "metadata": METADATA},
    "jumprelu": {"architecture": "jumprelu", "metadata": METADATA},
}
# SAELens saves these itself.
SAVED: dict[str, dict[str, Any]] = {
    "bfloat16": {"hook_name": "blocks.0.hook_out", "model_name": "gpt2"},
    "attn-out": {"hook_name": "blocks.1.hook_attn_out"},
    "centred-attn-out": {
        "hook_name": "blocks.1.hook_attn_out",
        "model_from_pretrained_kwargs": {"center_writing_weights": True},
    },
    "resid-mid": {"hook_name": "blocks.0.hook_resid_mid"},
    "lens-4-in": {"hook_name": "blocks.1.hook_in"},
    "lens-4-attn": {"hook_name": "blocks.0.attn.hook_out"},
    "lens-4-middle": {"hook_name": "blocks.1.ln2.hook_in"},
    "lens-4-mlp": {"hook_name": "blocks.0.mlp.hook_out"},
}
SPARSIFY = {"h.0": {"num_latents": LATENTS}, "h.1.mlp": {"expansion_factor": 1}, "h.1.attn/seed1": {"num_latents": 8}}
SPARSIFY_TRANSCODER = "h.0.mlp"
# Each has its architecture, the hook that it reads, and its settings.
TRANSCODERS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "transcoder": ("transcoder", "ln2.hook_normalized", {}),
    "skip-transcoder": ("topk_skip_transcoder", "mlp.hook_in", {"k": 3, "rescale_acts_by_decoder_norm": True}),
    "jumprelu-transcoder": ("jumprelu_skip_transcoder", "ln2.hook_normalized", {}),
    "mid-transcoder": ("skip_transcoder", "hook_resid_mid", {}),
}
EXTRAS = {"old-runner": {"scaling_factor": torch.ones(LATENTS)}, "jumprelu": {"threshold": torch.ones(LATENTS) / 2}}


def activations(hook: str, centred: bool, folder: Path = MODEL) -> torch.Tensor:
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    bridge = TransformerBridge.boot_transformers(str(folder), hf_model=model, tokenizer=tokenizer)
    bridge.enable_compatibility_mode(no_processing=not centred)
    return bridge.run_with_cache(torch.tensor([TOKENS]))[1][hook][0]


def output_of(module: str) -> torch.Tensor:
    """What sparsify's trainer reads."""
    model, seen = AutoModelForCausalLM.from_pretrained(MODEL).base_model, []
    model.get_submodule(module).register_forward_hook(lambda _, __, output: seen.append(output))
    model(torch.tensor([TOKENS]))
    return (seen[0][0] if isinstance(seen[0], tuple) else seen[0])[0]


def randomised(sae: torch.nn.Module) -> torch.nn.Module:
    for parameter in sae.parameters():
        parameter.data.normal_(std=0.5)
    return sae


def expect(folder: Path, latents: torch.Tensor, rebuilt: torch.Tensor) -> None:
    expected = {"tokens": TOKENS, "latents": latents.tolist(), "rebuilt": rebuilt.tolist()}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def transcoders() -> None:
    torch.manual_seed(1)
    for name, (architecture, hook, settings) in TRANSCODERS.items():
        metadata = METADATA | {"hook_name": f"blocks.1.{hook}", "hook_name_out": "blocks.1.hook_mlp_out"}
        shape = {"d_in": WIDTH, "d_out": WIDTH, "d_sae": LATENTS, "apply_b_dec_to_input": False}
        config = {"architecture": architecture, "metadata": metadata} | shape | settings
        randomised(SAE.from_dict(config)).save_model(FOLDERS / name)
        loaded, x = SAE.load_from_disk(FOLDERS / name), activations(metadata["hook_name"], centred=False)
        expect(FOLDERS / name, loaded.encode(x), loaded(x))
    folder = FOLDERS / "sparsify" / SPARSIFY_TRANSCODER
    sparse = SparseCoderConfig(k=3, num_latents=LATENTS, transcode=True, skip_connection=True)
    randomised(SparseCoder(WIDTH, sparse)).save_to_disk(folder)
    coder, x = SparseCoder.load_from_disk(folder), output_of("h.0.ln_2")
    top, indices, scores = coder.encode(x)
    expect(folder, torch.zeros_like(scores).scatter(-1, indices, top), coder(x).sae_out)


def main() -> None:
    torch.manual_seed(0)
    for name, config in CONFIGS.items():
        folder = FOLDERS / name
        folder.mkdir(parents=True, exist_ok=True)
        whole = {"d_in": WIDTH, "d_sae": LATENTS, "dtype": "float32"} | config
        (folder / "cfg.json").write_text(json.dumps(whole, indent=2) + "\n")
        tensors = {key: torch.randn(shape) / 2 for key, shape in SHAPES.items()}
        save_file(tensors | EXTRAS.get(name, {}), folder / "sae_weights.safetensors")
    for name, metadata in SAVED.items():
        dtype = "bfloat16" if name == "bfloat16" else "float32"
        sae = randomised(StandardSAE(StandardSAEConfig(d_in=WIDTH, d_sae=LATENTS, dtype=dtype)))
        for key, value in metadata.items():
            sae.cfg.metadata[key] = value
        sae.save_model(FOLDERS / name)
    for name in ["release-1", *CONFIGS, *SAVED]:
        sae = SAE.load_from_disk(FOLDERS / name, dtype="float32")  # yatbox computes in float32, whatever is stored.
        # SAELens's list of released SAEs asks for centred weights for the old runner's.
        latents = sae.encode(activations(sae.cfg.metadata.hook_name, name in ("old-runner", "centred-attn-out")))
        expect(FOLDERS / name, latents, sae.decode(latents))
    for name, size in SPARSIFY.items():
        folder, settings = FOLDERS / "sparsify" / name, SparseCoderConfig(k=3, **size)
        randomised(SparseCoder(WIDTH, settings)).save_to_disk(folder)
        coder = SparseCoder.load_from_disk(folder)
        top, indices, scores = coder.encode(output_of(name.partition("/")[0]))
        expect(folder, torch.zeros_like(scores).scatter(-1, indices, top), coder.decode(top, indices))
    RunConfig(sae=settings, model="openai-community/gpt2").save_json(FOLDERS / "sparsify" / "config.json")
    transcoders()


if __name__ == "__main__":
    main()
