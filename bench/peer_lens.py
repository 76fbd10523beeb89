"""Analysis in TransformerLens. Usage: peer_lens.py TASK MODEL ARGUMENT..."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial

import torch
from common import median_seconds, report
from torch import Tensor
from transformer_lens.model_bridge import TransformerBridge
from transformer_lens.model_bridge.exceptions import StopAtLayerException

torch.set_grad_enabled(False)

ACTIVATIONS = "mlp.hook_post"


def trace(model: TransformerBridge, prompt: str, subject: str) -> None:
    """Restore each state in turn, with the ten noisy runs as one batch."""
    began = time.perf_counter()
    tokens = model.to_tokens(prompt)
    end = model.to_tokens(prompt[: prompt.index(subject) + len(subject)]).shape[1]
    logits, clean = model.run_with_cache(tokens)
    answer = logits[0, -1].argmax()
    noise = 3 * model.W_E.std() * torch.randn(10, end - 1, model.cfg.d_model)

    def corrupt(x: Tensor, hook: object) -> Tensor:
        x[:, 1:end] += noise
        return x

    def restore(x: Tensor, hook: object, name: str, position: int) -> Tensor:
        x[:, position] = clean[name][0, position]
        return x

    grid = []
    for site in ("resid_post", "mlp_out", "attn_out"):
        for name in (f"blocks.{layer}.hook_{site}" for layer in range(model.cfg.n_layers)):
            for position in range(1, tokens.shape[1]):
                hooks = [("hook_embed", corrupt), (name, partial(restore, name=name, position=position))]
                patched = model.run_with_hooks(tokens.repeat(10, 1), fwd_hooks=hooks)
                grid.append(patched[:, -1].softmax(-1)[:, answer].mean().item())
    report(seconds=time.perf_counter() - began, clean=logits[0, -1].softmax(-1)[answer].item(), best=max(grid))


def attribute(model: TransformerBridge, prompt: str) -> None:
    """Split the predicted token's lead over the mean token among every head and neuron."""
    logits, cache = model.run_with_cache(model.to_tokens(prompt, prepend_bos=True))
    direction = (model.W_U[:, logits[0, -1].argmax()] - model.W_U.mean(1)) * model.ln_final.weight
    stream = cache[f"blocks.{model.cfg.n_layers - 1}.hook_resid_post"][0, -1]
    if model.cfg.normalization_type == "LN":
        direction, stream = direction - direction.mean(), stream - stream.mean()
    direction = direction / (stream.square().mean() + model.cfg.eps).sqrt()
    parts = []
    for layer, block in enumerate(model.blocks):
        parts.append((cache[f"blocks.{layer}.attn.hook_z"][0, -1] * (block.attn.W_O @ direction)).sum(-1))
        parts.append(cache[f"blocks.{layer}.{ACTIVATIONS}"][0, -1] * (block.mlp.W_out @ direction))
    report(logit=logits[0, -1].max().item(), parts=torch.cat(parts).tolist())


def record(model: TransformerBridge) -> None:
    """Keep every MLP's activations on rows of ids from standard input. Like yatbox, skip the unembedding."""
    tokens, kept = torch.tensor(json.load(sys.stdin)), {}

    def keep(x: Tensor, hook: object, layer: int) -> None:
        kept[layer] = x
        if layer == model.cfg.n_layers - 1:
            raise StopAtLayerException(x)

    hooks = [(f"blocks.{layer}.{ACTIVATIONS}", partial(keep, layer=layer)) for layer in range(model.cfg.n_layers)]
    seconds = median_seconds(lambda: model.run_with_hooks(tokens, fwd_hooks=hooks), 1, 3)
    report(seconds=seconds, last=[x[-1, -1].tolist() for x in kept.values()])


if __name__ == "__main__":
    tasks: dict[str, Callable[..., None]] = {"trace": trace, "attribute": attribute, "record": record}
    tasks[sys.argv[1]](
        TransformerBridge.boot_transformers(sys.argv[2], device="cpu", dtype=torch.float32), *sys.argv[3:]
    )
