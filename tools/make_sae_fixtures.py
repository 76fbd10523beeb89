"""Make the SAE folders in whitebox/sae/testdata, with what SAELens gives for them on the tiny GPT-2.

Run it with the peers' Python. The folder release-1 is only read.
"""

import json
from pathlib import Path
from typing import Any

import torch
from sae_lens import SAE
from safetensors.torch import save_file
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
EXTRAS = {"old-runner": {"scaling_factor": torch.ones(LATENTS)}, "jumprelu": {"threshold": torch.ones(LATENTS) / 2}}


def activations(hook: str, centred: bool) -> torch.Tensor:
    model, tokenizer = AutoModelForCausalLM.from_pretrained(MODEL), AutoTokenizer.from_pretrained(MODEL)
    bridge = TransformerBridge.boot_transformers(str(MODEL), hf_model=model, tokenizer=tokenizer)
    bridge.enable_compatibility_mode(no_processing=not centred)
    return bridge.run_with_cache(torch.tensor([TOKENS]))[1][hook][0]


def main() -> None:
    torch.manual_seed(0)
    for name, config in CONFIGS.items():
        folder = FOLDERS / name
        folder.mkdir(parents=True, exist_ok=True)
        whole = {"d_in": WIDTH, "d_sae": LATENTS, "dtype": "float32"} | config
        (folder / "cfg.json").write_text(json.dumps(whole, indent=2) + "\n")
        tensors = {key: torch.randn(shape) / 2 for key, shape in SHAPES.items()}
        save_file(tensors | EXTRAS.get(name, {}), folder / "sae_weights.safetensors")
    for folder in FOLDERS.iterdir():
        sae = SAE.load_from_disk(folder)
        # SAELens's list of released SAEs asks for centred weights for the old runner's.
        latents = sae.encode(activations(sae.cfg.metadata.hook_name, centred=folder.name == "old-runner"))
        expected = {"tokens": TOKENS, "latents": latents.tolist(), "rebuilt": sae.decode(latents).tolist()}
        (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
