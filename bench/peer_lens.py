"""GPT-2 in TransformerLens. Usage: peer_lens.py trace PROMPT SUBJECT | attribute PROMPT"""

import sys
import time
from functools import partial

import torch
from common import report
from torch import Tensor
from transformer_lens.model_bridge import TransformerBridge

torch.set_grad_enabled(False)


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
    """Split the predicted token's logit over every head and neuron."""
    logits, cache = model.run_with_cache(prompt)
    direction = model.W_U[:, logits[0, -1].argmax()] * model.ln_final.weight
    stream = cache[f"blocks.{model.cfg.n_layers - 1}.hook_resid_post"][0, -1]
    direction = (direction - direction.mean()) / (stream.var(correction=0) + 1e-5).sqrt()
    parts = []
    for layer, block in enumerate(model.blocks):
        parts.append((cache[f"blocks.{layer}.attn.hook_z"][0, -1] * (block.attn.W_O @ direction)).sum(-1))
        parts.append(cache[f"blocks.{layer}.mlp.hook_post"][0, -1] * (block.mlp.W_out @ direction))
    report(logit=logits[0, -1].max().item(), parts=torch.cat(parts).tolist())


if __name__ == "__main__":
    gpt2 = TransformerBridge.boot_transformers("openai-community/gpt2", device="cpu")
    if sys.argv[1] == "trace":
        trace(gpt2, sys.argv[2], sys.argv[3])
    else:
        attribute(gpt2, sys.argv[2])
