"""The post's model in Flax NNX. Usage: peer_flax.py TASK MODEL [ARGUMENT...]"""

import json
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from common import Weights, median_seconds, random_windows, report
from flax import nnx
from jax import Array


class Norm(nnx.Module):
    def __init__(self, weights: Weights, name: str) -> None:
        self.gain = nnx.Param(jnp.asarray(weights.tensors[f"{name}.gain"]))
        self.bias = nnx.Param(jnp.asarray(weights.tensors[f"{name}.bias"]))

    def __call__(self, x: Array) -> Array:
        return jax.nn.standardize(x, epsilon=1e-6) * self.gain[...] + self.bias[...]


class Block(nnx.Module):
    def __init__(self, weights: Weights, layer: int) -> None:
        def param(name: str) -> nnx.Param[Array]:
            return nnx.Param(jnp.asarray(weights.tensors[f"layers.{layer}.{name}"]))

        self.heads = weights.heads
        self.attention_norm = Norm(weights, f"layers.{layer}.attention_norm")
        self.ffn_norm = Norm(weights, f"layers.{layer}.ffn_norm")
        self.qkv, self.qkv_bias = param("qkv.weight"), param("qkv.bias")
        self.mix, self.mix_bias = param("mix.weight"), param("mix.bias")
        self.keys, self.values = param("memories.0.keys"), param("memories.0.values")
        self.offset, self.epsilon = param("memories.0.offset"), param("memories.0.epsilon")

    def __call__(self, x: Array, gains: Array | float = 1.0) -> tuple[Array, Array, Array]:
        """Return the stream, the attention heads and the kernel weights."""
        qkv = self.attention_norm(x) @ self.qkv[...] + self.qkv_bias[...]
        q, k, v = (part.reshape(*x.shape[:2], self.heads, -1) for part in jnp.split(qkv, 3, axis=-1))
        heads = jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)
        x = x + heads @ self.mix[...] + self.mix_bias[...]

        h = self.ffn_norm(x)
        dot = h @ self.keys[...]
        distance = (h**2).sum(-1, keepdims=True) + (self.keys[...] ** 2).sum(0) - 2 * dot
        b, epsilon = jax.nn.softplus(self.offset[...]), jax.nn.softplus(self.epsilon[...])
        slots = (dot + b) ** 2 / (jnp.maximum(distance, 0) + epsilon)
        return x + (slots * gains) @ self.values[...], heads, slots


class Transformer(nnx.Module):
    def __init__(self, weights: Weights) -> None:
        self.tokens = nnx.Param(jnp.asarray(weights.tensors["tokens"]))
        self.positions = nnx.Param(jnp.asarray(weights.tensors["positions"]))
        self.blocks = nnx.List([Block(weights, layer) for layer in range(weights.layers)])
        self.final_norm = Norm(weights, "final_norm")
        self.unembedding = nnx.Param(jnp.asarray(weights.tensors["unembedding"]))

    def embed(self, ids: Array) -> Array:
        return self.tokens[...][ids] + self.positions[: ids.shape[1]]

    def read_out(self, x: Array) -> Array:
        return self.final_norm(x) @ self.unembedding[...].T

    def __call__(self, ids: Array, last_gains: Array | float = 1.0) -> Array:
        x = self.embed(ids)
        for block in self.blocks:
            x, _, _ = block(x, last_gains if block is self.blocks[-1] else 1.0)
        return self.read_out(x)


class Trainer:
    """The post's recipe. The state is split once, as Flax advises for speed."""

    def __init__(self, model: Transformer) -> None:
        structure, self.params = nnx.split(model)
        optimizer = optax.adamw(3e-4, weight_decay=0.01)
        self.moments = optimizer.init(self.params)

        def loss_of(params: nnx.State, batch: Array) -> Array:
            logits = nnx.merge(structure, params)(batch[:, :-1])
            return optax.softmax_cross_entropy_with_integer_labels(logits, batch[:, 1:]).mean()

        def step(params: nnx.State, moments: optax.OptState, batch: Array) -> tuple[nnx.State, optax.OptState, Array]:
            loss, gradients = jax.value_and_grad(loss_of)(params, batch)
            updates, moments = optimizer.update(gradients, moments, params)
            return optax.apply_updates(params, updates), moments, loss

        self.compiled = jax.jit(step, donate_argnums=(0, 1))

    def step(self, batch: object) -> float:
        self.params, self.moments, loss = self.compiled(self.params, self.moments, batch)
        return float(loss)


def check(weights: Weights, batches_file: str) -> None:
    batches = np.array(json.loads(Path(batches_file).read_text())["batches"], dtype=np.int32)
    model = Transformer(weights)
    with jax.default_matmul_precision("highest"):
        logits = model(jnp.asarray(batches[0, :1, :-1]))[0, -1].tolist()
    trainer = Trainer(model)
    report(logits=logits, losses=[trainer.step(batch) for batch in batches])


def step(weights: Weights, corpus: str) -> None:
    trainer, rng, (train, _) = Trainer(Transformer(weights)), np.random.default_rng(0), weights.split(corpus)
    report(seconds=median_seconds(lambda: trainer.step(random_windows(train, rng, 48, weights.context)), 3, 20))


def sweep(weights: Weights, slot: str) -> None:
    """Sample 200 characters at each of 11 gains, as one batch in one compiled loop."""
    structure, params = nnx.split(Transformer(weights))
    prompt, context, added = weights.encode("GLOUCESTER:\n"), weights.context, 200
    slots = weights.tensors["layers.0.memories.0.values"].shape[0]
    gains = jnp.ones((11, 1, slots)).at[:, 0, int(slot)].set(jnp.arange(11) * 5.0)

    @jax.jit
    def generate(params: nnx.State, gains: Array, key: Array) -> Array:
        def extend(length: Array, text: Array) -> Array:
            start = jnp.maximum(length - context, 0)
            window = jax.lax.dynamic_slice_in_dim(text, start, context, axis=1)
            logits = nnx.merge(structure, params)(window, gains)[:, length - start - 1]
            return text.at[:, length].set(jax.random.categorical(jax.random.fold_in(key, length), logits / 0.8))

        text = jnp.zeros((11, len(prompt) + added), jnp.int32).at[:, : len(prompt)].set(prompt)
        return jax.lax.fori_loop(len(prompt), len(prompt) + added, extend, text)

    def work() -> None:
        generate(params, gains, jax.random.key(0)).block_until_ready()

    report(cold=median_seconds(work, 0, 1), seconds=median_seconds(work, 0, 3))


def attribute(weights: Weights, prompt: str) -> None:
    """Split the predicted token's logit over the embedding, heads, slots and biases."""

    @nnx.jit
    def explain(model: Transformer, ids: Array) -> tuple[Array, Array]:
        x = model.embed(ids)
        embedding, recorded = x[0, -1], []
        for block in model.blocks:
            x, heads, slots = block(x)
            recorded.append((block, heads[0, -1], slots[0, -1]))
        logits = model.read_out(x[0, -1])
        row = model.unembedding[...][logits.argmax()]
        direction = row * model.final_norm.gain[...]
        direction = (direction - direction.mean()) / jnp.sqrt(x[0, -1].var() + 1e-6)
        parts = [embedding @ direction, model.final_norm.bias[...] @ row]
        for block, heads, slots in recorded:
            by_head = (heads * (block.mix[...] @ direction)).reshape(block.heads, -1).sum(-1)
            parts += [by_head, block.mix_bias[...] @ direction, slots * (block.values[...] @ direction)]
        return logits.max(), jnp.hstack(parts)

    logit, parts = explain(Transformer(weights), weights.encode(prompt)[None])
    report(logit=float(logit), parts=parts.tolist())


if __name__ == "__main__":
    tasks = {"check": check, "step": step, "sweep": sweep, "attribute": attribute}
    tasks[sys.argv[1]](Weights.load(sys.argv[2]), sys.argv[3])
