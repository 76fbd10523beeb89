"""Path patching in TransformerLens, from every head into some heads' queries. Usage: peer_paths.py WAY MODEL HEADS

The pairs come on standard input. The way is hooks, which freezes the model with them, or algebra, which works out the
receivers' queries from the weights, and runs only the layers from the first receiver on.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from common import report
from torch import Tensor
from transformer_lens.model_bridge import TransformerBridge
from transformer_lens.model_bridge.exceptions import StopAtLayerException

torch.set_grad_enabled(False)


def put(x: Tensor, hook: object, source: Tensor, heads: list[int] | slice) -> Tensor:
    x[:, :, heads] = source[:, :, heads]
    return x


class Sweep:
    def __init__(self, model: TransformerBridge, pairs: list[dict[str, Any]], receivers: dict[int, list[int]]) -> None:
        self.model, self.receivers = model, receivers
        clean, self.tokens = (model.to_tokens([pair[side] for pair in pairs]) for side in ("clean", "corrupt"))
        right, wrong = ([model.to_single_token(pair[side][0]) for pair in pairs] for side in ("answer", "wrong"))
        self.directions = (model.W_U[:, right] - model.W_U[:, wrong]).T
        self.clean, self.corrupt = (
            model.run_with_cache(tokens, return_type=None)[1] for tokens in (clean, self.tokens)
        )
        self.output = f"blocks.{model.cfg.n_layers - 1}.hook_resid_post"

    def difference(self, stream: Tensor) -> float:
        return float((self.model.ln_final(stream[:, -1:])[:, 0] * self.directions).sum(-1).mean())

    def hooks(self, layer: int, head: int) -> dict[int, Tensor]:
        frozen = [f"blocks.{n}.{site}" for n in range(max(self.receivers)) for site in ("attn.hook_z", "hook_mlp_out")]
        sender = f"blocks.{layer}.attn.hook_z"
        hooks: list[tuple[str, Callable[..., object]]]
        hooks = [(name, partial(put, source=self.corrupt[name], heads=slice(None))) for name in frozen]
        hooks.append((sender, partial(put, source=self.clean[sender], heads=[head])))
        queries: dict[int, Tensor] = {}
        for n in self.receivers:
            hooks.append((f"blocks.{n}.attn.hook_q", lambda q, hook, n=n: queries.update({n: q.clone()})))
        stream = self.corrupt[f"blocks.{layer}.hook_resid_pre"]
        hooks = [(name, hook) for name, hook in hooks if int(name.split(".")[1]) >= layer]
        self.model.run_with_hooks(stream, fwd_hooks=hooks, start_at_layer=layer, stop_at_layer=max(self.receivers) + 1)
        return queries

    def algebra(self, layer: int, head: int) -> dict[int, Tensor]:
        name, queries = f"blocks.{layer}.attn.hook_z", {}
        change = (self.clean[name] - self.corrupt[name])[:, :, head] @ self.model.blocks[layer].attn.W_O[head]
        for n in self.receivers:
            block = self.model.blocks[n]
            normed = block.ln1(self.corrupt[f"blocks.{n}.hook_resid_pre"] + change * (n > layer))
            queries[n] = torch.einsum("btd,hde->bthe", normed, block.attn.W_Q) + block.attn.b_Q
        return queries

    def effect(self, queries: dict[int, Tensor]) -> float:
        hooks = [
            (f"blocks.{n}.attn.hook_q", partial(put, source=q, heads=self.receivers[n])) for n, q in queries.items()
        ]
        first = min(self.receivers)
        stream = self.corrupt[f"blocks.{first}.hook_resid_pre"]
        outputs: list[Tensor] = []
        with self.model.hooks([(self.output, partial(stop, outputs=outputs))]):
            self.model.run_with_hooks(stream, fwd_hooks=hooks, start_at_layer=first)
        clean, corrupt = (self.difference(cache[self.output]) for cache in (self.clean, self.corrupt))
        return (self.difference(outputs[0]) - corrupt) / (clean - corrupt)


def stop(x: Tensor, hook: object, outputs: list[Tensor]) -> None:
    """Like yatbox, skip the unembedding."""
    outputs.append(x)
    raise StopAtLayerException(x)


if __name__ == "__main__":
    way, name, heads = sys.argv[1:]
    model = TransformerBridge.boot_transformers(name, device="cpu", dtype=torch.float32)
    receivers: dict[int, list[int]] = {}
    for layer, head in (map(int, part.split(".")) for part in heads.split(",")):
        receivers.setdefault(layer, []).append(head)
    began = time.perf_counter()
    sweep = Sweep(model, json.load(sys.stdin), receivers)
    senders = [(layer, head) for layer in range(max(receivers)) for head in range(model.cfg.n_heads)]
    effects = [sweep.effect(getattr(sweep, way)(*sender)) for sender in senders]
    report(seconds=time.perf_counter() - began, effects=effects)
