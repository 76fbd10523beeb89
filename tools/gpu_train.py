"""Time a training step of the preset gpt2 against the same model and optimizer in compiled PyTorch and in JAX.

Each peer runs in a process of its own, from weights that yatbox trained, and must give yatbox's logit for them.
Usage: gpu_train.py [tiny], which also runs on a CPU.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from gpu import GPU, KIT, find_plugins
from safetensors.numpy import load_file

if TYPE_CHECKING:  # Each peer's process loads only its own library.
    import jax
    import torch

Array: TypeAlias = "torch.Tensor | jax.Array"
Json = dict[str, Any]

# Layers, width, context, batch and vocabulary.
SHAPES = {"gpt2": (12, 768, 1024, 32, 50257), "tiny": (2, 128, 64, 8, 300)}
HEAD, FEW_STEPS, MANY_STEPS = 64, 10, 110
PROMPT = list(range(16))
MUON = ("qkv.weight", "mix.weight", "keys")
NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
# A peer gives its logits after some tokens, and a function that takes a step and waits for it.
Peer = tuple[Callable[[list[int]], list[float]], Callable[[], object]]
Weights = dict[str, Array]
Moments = dict[str, tuple[Array, ...]]


@dataclass
class Library:
    """The operations that PyTorch and JAX spell differently."""

    join: Callable[[list[Array]], Array]
    stack: Callable[[list[Array]], Array]
    half: Callable[[Array], Array]
    wide: Callable[[Array], Array]
    softplus: Callable[[Array], Array]
    attend: Callable[[Array, Array, Array], Array]


def angles(length: int) -> np.ndarray:
    return np.outer(np.arange(length), 10_000.0 ** (-np.arange(0, HEAD, 2) / HEAD)).astype(np.float32)[:, None]


def logits_of(p: Weights, ids: Array, xp: Library, cos: Array, sin: Array) -> Array:
    """The model, in the terms that both libraries share. Its products take bfloat16, and all else is float32."""

    def norm(x: Array, name: str) -> Array:
        return x * ((x * x).mean(-1)[..., None] + 1e-6) ** -0.5 * p[f"{name}.gain"]

    def rotated(x: Array) -> Array:
        first, second = x[..., : HEAD // 2], x[..., HEAD // 2 :]
        return xp.half(xp.join([first * cos - second * sin, second * cos + first * sin]))

    x = p["tokens"][ids]
    for layer in sorted({int(name.split(".")[1]) for name in p if name.startswith("layers.")}):
        own = f"layers.{layer}"
        qkv = xp.half(norm(x, f"{own}.attention_norm")) @ xp.half(p[f"{own}.qkv.weight"])
        qkv = qkv.reshape(*ids.shape, 3, -1, HEAD)
        heads = xp.attend(rotated(qkv[:, :, 0]), rotated(qkv[:, :, 1]), qkv[:, :, 2]).reshape(x.shape)
        x = x + heads @ xp.half(p[f"{own}.mix.weight"])

        h, keys = norm(x, f"{own}.ffn_norm"), p[f"{own}.memories.0.keys"]
        dot = xp.wide(xp.half(h) @ xp.half(keys))  # This is rounded, which spares the peers work that yatbox does.
        distance = ((h * h).sum(-1)[..., None] + (keys * keys).sum(0) - 2 * dot).clip(0)
        offset, epsilon = (xp.softplus(p[f"{own}.memories.0.{name}"]) for name in ("offset", "epsilon"))
        x = x + xp.half((dot + offset) ** 2 / (distance + epsilon)) @ xp.half(p[f"{own}.memories.0.values"])
    return xp.wide(xp.half(norm(x, "final_norm")) @ xp.half(p["unembedding"]).T)


def updated(p: Weights, gradients: Weights, state: Moments, xp: Library) -> tuple[Weights, Moments]:
    """A step of the recipe fast, at a rate that leaves the weights sound."""
    rate, new = 1e-4, {}
    moments: Moments = {}
    for name in p:
        if not name.endswith(MUON):
            mean = 0.7 * state[name][0] + 0.3 * gradients[name]
            square = 0.95 * state[name][1] + 0.05 * gradients[name] ** 2
            moments[name] = mean, square
            new[name] = p[name] - rate * mean / (square**0.5 + 1e-8)
    for role in MUON:
        names = [name for name in p if name.endswith(role)]
        for name in names:
            moments[name] = (0.86 * state[name][0] + gradients[name],)
        x = xp.stack([gradients[name] + 0.86 * moments[name][0] for name in names])
        shape, parts = x.shape, 3 if role == "qkv.weight" else 1
        x = x.reshape(*shape[:2], parts, -1).swapaxes(1, 2)
        x = x * ((x * x).sum((-1, -2))[..., None, None] + 1e-20) ** -0.5
        a, b, c = NEWTON_SCHULZ
        for _ in range(5):
            gram = x @ x.mT
            x = a * x + (b * gram + c * gram @ gram) @ x
        for name, direction in zip(names, x.swapaxes(1, 2).reshape(shape), strict=True):
            new[name] = p[name] - rate * direction
    return new, moments


def in_torch(weights: Weights, batch: np.ndarray) -> Peer:
    import torch
    from torch.nn import functional

    def attend(*qkv: Array) -> Array:
        by_head = (x.transpose(1, 2) for x in qkv)
        return functional.scaled_dot_product_attention(*by_head, is_causal=True).transpose(1, 2)

    terms = Library(
        join=lambda parts: torch.cat(parts, -1),
        stack=torch.stack,
        half=lambda x: x.bfloat16(),
        wide=lambda x: x.float(),
        softplus=functional.softplus,
        attend=attend,
    )
    torch.set_float32_matmul_precision("high")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    p = {name: torch.tensor(value, device=device, requires_grad=True) for name, value in weights.items()}
    state = {name: tuple(torch.zeros_like(w) for _ in range(1 if name.endswith(MUON) else 2)) for name, w in p.items()}
    windows, turns = torch.tensor(batch, device=device), torch.tensor(angles(batch.shape[1] - 1), device=device)

    def forward(ids: Array) -> Array:
        return logits_of(p, ids, terms, turns[: ids.shape[1]].cos(), turns[: ids.shape[1]].sin())

    loss = torch.compile(lambda w: functional.cross_entropy(forward(w[:, :-1]).flatten(0, 1), w[:, 1:].flatten()))

    @torch.compile
    @torch.no_grad()
    def update(gradients: Weights) -> None:
        new, moments = updated(p, gradients, state, terms)
        for name in p:
            for old, value in zip((p[name], *state[name]), (new[name], *moments[name]), strict=True):
                old.copy_(value)

    def step() -> float:
        value = loss(windows)
        update(dict(zip(p, torch.autograd.grad(value, list(p.values())), strict=True)))
        return float(value.item())

    return lambda ids: forward(torch.tensor([ids], device=device))[0, -1].tolist(), step


def in_jax(weights: Weights, batch: np.ndarray) -> Peer:
    """Flax would only hold these weights, and give XLA the same program."""
    import jax
    import jax.numpy as jnp

    kernel = "cudnn" if jax.default_backend() == "gpu" else "xla"
    terms = Library(
        join=lambda parts: jnp.concatenate(parts, -1),
        stack=jnp.stack,
        half=lambda x: x.astype(jnp.bfloat16),
        wide=lambda x: x.astype(jnp.float32),
        softplus=jax.nn.softplus,
        attend=lambda *qkv: jax.nn.dot_product_attention(*qkv, is_causal=True, implementation=kernel),
    )

    def forward(p: Weights, ids: Array) -> Array:
        return logits_of(p, ids, terms, np.cos(angles(ids.shape[1])), np.sin(angles(ids.shape[1])))

    def loss(p: Weights, windows: Array) -> Array:
        logits = forward(p, windows[:, :-1])
        return (jax.nn.logsumexp(logits, -1) - jnp.take_along_axis(logits, windows[:, 1:, None], -1)[..., 0]).mean()

    p = {name: jnp.asarray(value) for name, value in weights.items()}
    state = {name: tuple(jnp.zeros_like(w) for _ in range(1 if name.endswith(MUON) else 2)) for name, w in p.items()}
    compiled = jax.jit(lambda p, state, w: updated(p, jax.grad(loss)(p, w), state, terms), donate_argnums=(0, 1))

    def step() -> None:
        nonlocal p, state
        p, state = jax.block_until_ready(compiled(p, state, batch))

    return lambda ids: forward(p, jnp.asarray([ids]))[0, -1].tolist(), step


PEERS = {"compiled PyTorch": in_torch, "JAX": in_jax}


def time_peer(name: str, shape: str, model: str) -> None:
    _, _, context, rows, vocabulary = SHAPES[shape]
    batch = np.random.default_rng(0).integers(vocabulary, size=(rows, context + 1))
    weights = {name: value for name, value in load_file(model).items() if not name.startswith("attachments")}
    logits_after, step = PEERS[name](weights, batch)
    logits = logits_after(PROMPT)
    for _ in range(FEW_STEPS):
        step()
    began = time.perf_counter()
    for _ in range(FEW_STEPS, MANY_STEPS):
        step()
    print(json.dumps({"seconds": (time.perf_counter() - began) / (MANY_STEPS - FEW_STEPS), "logits": logits}))


def run(*command: object) -> Json:
    done = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE)
    return dict(json.loads(done.stdout))


def compare(shape: str, folder: Path) -> bool:
    layers, width, context, rows, vocabulary = SHAPES[shape]
    # A character is a token, so no tokenizer need be downloaded.
    alphabet = "".join(map(chr, [*range(0x4E00, 0x9FA0), *range(0x20000, 0x2A6D0)][:vocabulary]))
    (folder / "text.txt").write_text(alphabet * (1 + 30 * context // vocabulary))
    model, yatbox = folder / "model.safetensors", (KIT / "yatbox", "--json", "--backend")
    backend = GPU if shape == "gpt2" else "xla:cpu"
    size = "--preset", "gpt2", "--layers", layers, "--width", width, "--context", context, "--batch", rows
    train = *yatbox, backend, "train", "--corpus", folder / "text.txt", "--precision", "bfloat16", *size
    ours = run(*train, "--steps", MANY_STEPS, "--out", model, "--weights-only")["step_seconds"]
    top = run(*yatbox, backend, "attribute", "--model", model, "--prompt", "".join(alphabet[i] for i in PROMPT))
    print(f"{'yatbox':18}{1000 * ours:8.1f} ms a step, {rows * context / ours:,.0f} tokens/s", flush=True)

    agree = True
    for name in PEERS:
        theirs = run(sys.executable, __file__, "--peer", name, shape, model)
        error = abs(theirs["logits"][top["token_id"]] / top["logit"] - 1)
        speed = f"{1000 * theirs['seconds']:8.1f} ms a step; yatbox is {theirs['seconds'] / ours:.2f} times as fast"
        print(f"{name:18}{speed}, and their logits differ by {error:.1%}", flush=True)
        agree &= error < 0.05
    return agree


def main() -> None:
    if sys.argv[1:2] == ["--peer"]:
        return time_peer(*sys.argv[2:])
    find_plugins()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["YATBOX_CACHE"] = scratch
        agree = compare(sys.argv[1] if sys.argv[1:] else "gpt2", Path(scratch))
    sys.exit(None if agree else "a peer's model is not yatbox's")


if __name__ == "__main__":
    main()
