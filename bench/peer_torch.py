"""The post's model in PyTorch, with fused attention. Usage: peer_torch.py TASK MODEL ARGUMENT..."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import Ids, Weights, median_seconds, random_windows, report
from torch import Tensor
from torch.nn import functional as F

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# On CUDA yatbox trains in TF32, as JAX does by default.
torch.backends.cuda.matmul.fp32_precision = "tf32"


class Transformer:
    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.p = {name: torch.tensor(t, device=DEVICE, requires_grad=True) for name, t in weights.tensors.items()}

    def norm(self, name: str, x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], self.p[f"{name}.gain"], self.p[f"{name}.bias"], 1e-6)

    def linear(self, name: str, x: Tensor) -> Tensor:
        return F.linear(x, self.p[f"{name}.weight"].T, self.p[f"{name}.bias"])

    def ffn(self, name: str, x: Tensor) -> Tensor:
        keys, values = self.p[f"{name}.keys"], self.p[f"{name}.values"]
        b, epsilon = F.softplus(self.p[f"{name}.offset"]), F.softplus(self.p[f"{name}.epsilon"])
        dot = x @ keys
        distance = x.square().sum(-1, keepdim=True) + keys.square().sum(0) - 2 * dot
        return (dot + b).square() / (distance.clamp_min(0) + epsilon) @ values

    def logits(self, ids: Tensor) -> Tensor:
        x = F.embedding(ids, self.p["tokens"]) + self.p["positions"][: ids.shape[1]]
        for layer in (f"layers.{i}" for i in range(self.weights.layers)):
            qkv = self.linear(f"{layer}.qkv", self.norm(f"{layer}.attention_norm", x))
            q, k, v = qkv.view(*ids.shape, 3, self.weights.heads, -1).permute(2, 0, 3, 1, 4)
            heads = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.linear(f"{layer}.mix", heads.transpose(1, 2).flatten(2))
            x = x + self.ffn(f"{layer}.memories.0", self.norm(f"{layer}.ffn_norm", x))
        return self.norm("final_norm", x) @ self.p["unembedding"].T

    def loss(self, batch: Tensor) -> Tensor:
        return F.cross_entropy(self.logits(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())


def on_device(ids: Ids) -> Tensor:
    return torch.tensor(ids, dtype=torch.long, device=DEVICE)


def post_step(model: Transformer, mode: str) -> Callable[[Ids], float]:
    optimizer = torch.optim.AdamW(model.p.values(), 3e-4, weight_decay=0.01, fused=True)
    loss_of = torch.compile(model.loss) if mode == "compiled" else model.loss

    def step(batch: Ids) -> float:
        optimizer.zero_grad()
        loss = loss_of(on_device(batch))
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def check(weights: Weights, batches_file: str, mode: str) -> None:
    batches = np.array(json.loads(Path(batches_file).read_text())["batches"], dtype=np.int32)
    model = Transformer(weights)
    logits = model.logits(on_device(batches[0, :1, :-1]))[0, -1].tolist()
    take = post_step(model, mode)
    report(logits=logits, losses=[take(batch) for batch in batches])


def step(weights: Weights, corpus: str, mode: str) -> None:
    take, rng, (train, _) = post_step(Transformer(weights), mode), np.random.default_rng(0), weights.split(corpus)
    report(seconds=median_seconds(lambda: take(random_windows(train, rng, 48, weights.context)), 3, 20))


def orthogonalised(x: Tensor, parts: int) -> Tensor:
    """Run Newton-Schulz on each of the matrices that lie side by side in each of a stack."""
    x = torch.cat(x.chunk(parts, dim=2))
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-10)
    a, b, c = 3.4445, -4.7750, 2.0315
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return torch.cat(x.chunk(parts), dim=2)


def fast(weights: Weights, corpus: str, recipe_json: str) -> None:
    """Train with yatbox's default recipe, from the starting weights that it draws."""
    recipe: dict[str, Any] = json.loads(recipe_json)
    model, rng, (train, validation) = Transformer(weights), np.random.default_rng(0), weights.split(corpus)
    roles = {"qkv.weight": "attention", "mix.weight": "attention", "keys": "key"}
    stacks = {role: [p for name, p in model.p.items() if name.endswith(role)] for role in roles}
    momenta = {role: torch.zeros_like(torch.stack(stack)) for role, stack in stacks.items()}
    rest = [p for name, p in model.p.items() if not name.endswith(tuple(roles))]
    adam = torch.optim.Adam(rest, recipe["adam_rate"], (recipe["beta1"], recipe["beta2"]), fused=True)
    steps, momentum, length = recipe["steps"], recipe["momentum"], weights.context

    for i in range(steps):
        factor = min((i + 1) / (recipe["warmup"] * steps), (steps - i) / (recipe["decay"] * steps), 1)
        for p in model.p.values():
            p.grad = None
        model.loss(on_device(random_windows(train, rng, recipe["batch"], length))).backward()
        adam.param_groups[0]["lr"] = recipe["adam_rate"] * factor
        adam.step()
        with torch.no_grad():
            for role, stack in stacks.items():
                gradient = torch.stack([p.grad for p in stack])
                momenta[role].mul_(momentum).add_(gradient)
                directions = orthogonalised(gradient + momentum * momenta[role], 3 if role == "qkv.weight" else 1)
                for p, direction in zip(stack, directions, strict=True):
                    p.sub_(direction, alpha=factor * recipe[f"{roles[role]}_rate"])

    with torch.no_grad():
        windows = on_device(validation).unfold(0, length + 1, length)
        total = sum(model.loss(part).item() * len(part) for part in windows.split(32))
    report(val_loss=total / len(windows))


if __name__ == "__main__":
    tasks: dict[str, Callable[[Weights, str, str], None]] = {"check": check, "step": step, "fast": fast}
    tasks[sys.argv[1]](Weights.load(sys.argv[2]), sys.argv[3], sys.argv[4])
