"""Make tiny dictionaries in their published layouts, with what SAELens's loaders give for them on tiny models.

Run it with the peers' Python. The folders are laid out as on the Hub, and the loaders read them in place of it.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from huggingface_hub.errors import EntryNotFoundError
from make_sae_fixtures import FOLDERS, LATENTS, MODEL, SHAPES, TOKENS, WIDTH, activations
from sae_lens import SAE
from sae_lens.loading import pretrained_sae_loaders as loaders
from safetensors.torch import load_file, save_file

HUB = FOLDERS / "hub"
FIRST_SCOPE = "layer_{}/width_16k/average_l0_71"
SECOND_SCOPE = "google/gemma-scope-2-270m-pt"
QWEN_SET = "mwhanna/qwen3-0.6b-transcoders-lowl0"
SET = 'model_name: "{}"\nmodel_kind: "transcoder_set"\nfeature_input_hook: "{}"\nfeature_output_hook: \'{}\'\n'
# Each kind of dictionary in Gemma Scope 2 has its folder, and the modules that it reads and writes.
SECOND_SCOPE_KINDS = [
    ("resid_post/layer_0_width_16k_l0_medium", "output", "output"),
    ("mlp_out_all/layer_1_width_16k_l0_big", "post_feedforward_layernorm.output", "post_feedforward_layernorm.output"),
    *[
        (folder, "pre_feedforward_layernorm.output", "post_feedforward_layernorm.output")
        for folder in (f"transcoder_all/layer_{layer}_width_16k_l0_small_affine" for layer in range(2))
    ],
]


def created(*parts: str) -> Path:
    (folder := HUB.joinpath(*parts)).mkdir(parents=True, exist_ok=True)
    return folder


def random_tensors() -> dict[str, torch.Tensor]:
    return {name: torch.randn(shape) / 2 for name, shape in SHAPES.items()}


def on_hub(repo_id: str, filename: str, subfolder: str = "", **_: object) -> str:
    if not (path := HUB / repo_id / subfolder / filename).exists():
        raise EntryNotFoundError(filename)
    return str(path)


def shapes_on_hub(repo_id: str, filename: str) -> dict[str, list[int]]:
    return {name: list(tensor.shape) for name, tensor in load_file(on_hub(repo_id, filename)).items()}


@torch.no_grad()
def loaded(loader: Callable[..., Any], repository: str, folder: str, family: str) -> dict[str, Any]:
    """What a loader's dictionary makes of the hook that the loader names. Some take its size from its name."""
    sizes = {"d_in": WIDTH, "d_sae": LATENTS} | ({"d_out": WIDTH} if "transcoder" in repository else {})
    with patch.multiple(loaders, hf_hub_download=on_hub, get_safetensors_tensor_shapes=shapes_on_hub):
        config, tensors, _ = loader(repository, folder, cfg_overrides=sizes)
    sae = SAE.from_dict(loaders.handle_config_defaulting(config))
    sae.load_state_dict(tensors)
    x = activations(config["hook_name"], centred=False, folder=MODEL.with_name(f"tiny-{family}"))
    return {
        "model": config["model_name"],
        "writes": config.get("hook_name_out", config["hook_name"]),
        "latents": sae.encode(x).tolist(),
        "rebuilt": sae(x).tolist(),
    }


def first_scope() -> dict[str, list[dict[str, Any]]]:
    expected = {}
    for kind, layer in [("res", 0), ("mlp", 1), ("transcoders", 0), ("transcoders", 1)]:
        repository, folder = f"google/gemma-scope-2b-pt-{kind}", FIRST_SCOPE.format(layer)
        arrays: dict[str, Any] = {name: tensor.numpy() for name, tensor in random_tensors().items()}
        if kind == "mlp":  # NumPy saves a transposed array column by column.
            arrays["W_enc"] = np.asfortranarray(arrays["W_enc"])
        np.savez(created(repository, folder) / "params.npz", threshold=torch.rand(LATENTS).numpy(), **arrays)
        transcodes = kind == "transcoders"
        loader = loaders.gemma_2_transcoder_huggingface_loader if transcodes else loaders.gemma_2_sae_huggingface_loader
        expected[f"{repository}/{folder}"] = [loaded(loader, repository, folder, "gemma2")]

    # This set only lists files of another repository.
    names = list(expected)[2:]
    listed = "transcoders:\n" + "".join(f'  - "hf://{name}/params.npz"\n' for name in names)
    settings = SET.format("google/gemma-2-2b", "ln2.hook_normalized", "hook_mlp_out") + listed
    (created("mwhanna/gemma-scope-transcoders") / "config.yaml").write_text(settings)
    return expected | {"mwhanna/gemma-scope-transcoders": [expected[name][0] for name in names]}


def second_scope() -> dict[str, list[dict[str, Any]]]:
    expected = {}
    # Here the transcoders are also a set, in circuit-tracer's own layout. SAELens has no loader for that with a skip.
    converted = "mwhanna/gemma-scope-2-270m-pt/transcoder_all/width_16k_l0_small_affine"
    (created(converted) / "config.yaml").write_text(SET.format("google/gemma-3-270m", "mlp.hook_in", "hook_mlp_out"))
    for folder, reads, writes in SECOND_SCOPE_KINDS:
        layer, own = folder.split("layer_")[1][0], random_tensors()
        threshold, skip = torch.rand(LATENTS), torch.randn(WIDTH, WIDTH) / 4
        tensors = {name.lower(): tensor for name, tensor in own.items()} | {"threshold": threshold}
        if affine := "affine" in folder:
            tensors["affine_skip_connection"] = skip
            own |= {"W_enc": own["W_enc"].T, "W_skip": skip.T, "activation_function.threshold": threshold}
            save_file({n: t.contiguous() for n, t in own.items()}, HUB / converted / f"layer_{layer}.safetensors")
        save_file(tensors, created(SECOND_SCOPE, folder) / "params.safetensors")
        settings = {
            "hf_hook_point_in": f"model.layers.{layer}.{reads}",
            "hf_hook_point_out": f"model.layers.{layer}.{writes}",
            "model_name": "gemma-v3-270m-pt",
            "architecture": "jump_relu",
            "affine_connection": affine,
        }
        if not folder.startswith("mlp_out"):  # Some published folders have no settings.
            (HUB / SECOND_SCOPE / folder / "config.json").write_text(json.dumps(settings) + "\n")
        loader = loaders.gemma_3_sae_huggingface_loader
        expected[f"{SECOND_SCOPE}/{folder}"] = [loaded(loader, SECOND_SCOPE, folder, "gemma3_text")]
    return expected | {converted: [one[0] for one in list(expected.values())[2:]]}


def qwen_set() -> dict[str, list[dict[str, Any]]]:
    folder, expected = created(QWEN_SET), []
    (folder / "config.yaml").write_text(SET.format("Qwen/Qwen3-0.6B", "mlp.hook_in", "mlp.hook_out"))
    sizes = {"d_model": WIDTH, "d_feature": LATENTS, "batch_size": 64}
    (folder / "wandb-config.yaml").write_text("".join(f"{key}:\n  value: {size}\n" for key, size in sizes.items()))
    for file in ["layer_0.safetensors", "layer_1.safetensors"]:
        tensors = random_tensors()
        tensors["W_enc"] = tensors["W_enc"].T.contiguous()
        save_file({name: tensor.bfloat16() for name, tensor in tensors.items()}, folder / file)
        expected.append(loaded(loaders.mwhanna_transcoder_huggingface_loader, QWEN_SET, file, "qwen3"))
    return {QWEN_SET: expected}


def main() -> None:
    torch.manual_seed(0)
    by_family = {"gemma2": first_scope(), "gemma3_text": second_scope(), "qwen3": qwen_set()}
    text = json.dumps({"tokens": TOKENS, "families": by_family})
    rounded = json.loads(text, parse_float=lambda number: round(float(number), 5))
    (HUB / "expected.json").write_text(json.dumps(rounded) + "\n")


if __name__ == "__main__":
    main()
