"""Split the gap between two Llamas over their slots in PyTorch, and put the leaders back.

Usage: peer_diff.py WAY TUNED BASE TARGET, with ids and points on standard input. The way is mixture, which is
yatbox's, or weights, which moves every weight along the line between the models.
"""

import json
import sys
import time

import torch
from common import report
from torch import Tensor
from transformers import AutoModelForCausalLM, PreTrainedModel
from transformers.models.llama.modeling_llama import LlamaDecoderLayer

way, tuned_name, base_name, target = *sys.argv[1:4], int(sys.argv[4])
prompts, points = json.load(sys.stdin)
tuned, base = (AutoModelForCausalLM.from_pretrained(n, dtype=torch.float32) for n in (tuned_name, base_name))
for frozen in (tuned, base):
    frozen.requires_grad_(False)
LAYERS, SLOTS, HEADS = (
    getattr(tuned.config, key) for key in ("num_hidden_layers", "intermediate_size", "num_attention_heads")
)


def log_odds(model: PreTrainedModel, rows: list[list[int]], share: float = 1) -> Tensor:
    """The embeddings are that share of the model's own, and the rest the base's."""
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True)
    inputs = torch.lerp(base.model.embed_tokens(ids), model.model.embed_tokens(ids), share)
    streams = model.model(inputs_embeds=inputs, use_cache=False).last_hidden_state
    logits = model.lm_head(streams[range(len(rows)), [len(row) - 1 for row in rows]])
    return (logits[:, target] - logits.index_fill(1, torch.tensor(target), -1e9).logsumexp(1)).mean()


class Mixture:
    """Hooks have each of the tuned model's heads and slots write a share of its own, and the rest of the base's."""

    def __init__(self) -> None:
        self.slots, self.heads = torch.ones(LAYERS, SLOTS), torch.ones(LAYERS, HEADS)
        for n, (own, twin) in enumerate(zip(tuned.model.layers, base.model.layers, strict=True)):
            self.hook(n, own, twin)

    def hook(self, n: int, own: LlamaDecoderLayer, twin: LlamaDecoderLayer) -> None:
        def by_head(x: Tensor, shares: Tensor) -> Tensor:
            return x * shares.repeat_interleave(x.shape[-1] // HEADS)

        own.mlp.down_proj.register_forward_pre_hook(lambda _, x: x[0] * self.slots[n])
        twin.mlp.down_proj.register_forward_pre_hook(lambda _, x: x[0] * (1 - self.slots[n]))
        own.self_attn.o_proj.register_forward_pre_hook(lambda _, x: by_head(x[0], self.heads[n]))
        twin.self_attn.o_proj.register_forward_pre_hook(lambda _, x: by_head(x[0], 1 - self.heads[n]))
        own.mlp.register_forward_hook(lambda _, x, y: y + twin.mlp(*x))
        own.self_attn.register_forward_hook(
            lambda _, x, k, y: (y[0] + twin.self_attn(*x, **k)[0], y[1]), with_kwargs=True
        )

    def slopes(self, rows: list[list[int]], t: float) -> Tensor:
        self.slots, self.heads = (torch.full((LAYERS, n), t, requires_grad=True) for n in (SLOTS, HEADS))
        return torch.autograd.grad(log_odds(tuned, rows, t), [self.slots, self.heads])[0]

    def reverted(self, rows: list[list[int]], slots: Tensor) -> float:
        self.slots, self.heads = torch.ones(LAYERS, SLOTS), torch.ones(LAYERS, HEADS)
        self.slots.view(-1)[slots] = 0
        return float(log_odds(tuned, rows))


class Weights:
    def __init__(self) -> None:
        self.own, self.first = dict(tuned.named_parameters()), dict(base.named_parameters())
        self.change = {name: weight - self.first[name] for name, weight in self.own.items()}

    @torch.no_grad()
    def move(self, t: float) -> None:
        for name, weight in self.own.items():
            torch.add(self.first[name], self.change[name], alpha=t, out=weight)

    def slopes(self, rows: list[list[int]], t: float) -> Tensor:
        self.move(t)
        tuned.requires_grad_(True).zero_grad()
        log_odds(tuned, rows).backward()
        tuned.requires_grad_(False)
        terms = {name: weight.grad.mul_(self.change[name]) for name, weight in self.own.items()}
        sums = {name: term.sum(0 if "down" in name or term.ndim == 1 else 1) for name, term in terms.items()}
        return torch.stack(
            [sum(sums[f"model.layers.{n}.mlp.{m}_proj.weight"] for m in ("gate", "up", "down")) for n in range(LAYERS)]
        )

    def reverted(self, rows: list[list[int]], slots: Tensor) -> float:
        self.move(1)
        for name, weight in self.own.items():
            if ".mlp." in name:
                chosen = slots[slots // SLOTS == int(name.split(".")[2])] % SLOTS
                axis = int("down" in name)
                weight.index_copy_(axis, chosen, self.first[name].index_select(axis, chosen))
        return float(log_odds(tuned, rows))


log_odds(tuned, prompts[:1])  # This warms PyTorch up.
began = time.perf_counter()
explained, held_out = prompts[::2], prompts[1::2]
gap = float(log_odds(tuned, explained) - log_odds(base, explained))
after, before = float(log_odds(tuned, held_out)), float(log_odds(base, held_out))
method = Mixture() if way == "mixture" else Weights()
parts = torch.zeros(LAYERS, SLOTS)
for point in points:
    parts += point["weight"] * method.slopes(explained, float(point["at"]))
orders = parts.view(-1).argsort(descending=True), torch.randperm(LAYERS * SLOTS)
shares = [
    [(after - method.reverted(held_out, order[:n])) / (after - before) for order in orders] for n in (30, 300, 3000)
]
report(seconds=time.perf_counter() - began, gap=gap, leaders=parts.view(-1)[orders[0][:10]].tolist(), shares=shares)
