"""The mean-slope Jacobian lens in PyTorch, for transformers' GPT-2 and Llama, as docs/reading.md defines it.

Usage: peer_jacobian.py MODEL TEXT LAYER
"""

import sys
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from common import report
from torch import Tensor
from torch.nn.functional import gelu, normalize, silu
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb

ROWS, LENGTH, SINK = 48, 48, 4


@dataclass
class Normed:
    """A norm's output, the same before its gain, and 1 over its divisor."""

    output: Tensor
    unit: Tensor
    scale: Tensor
    gain: Tensor
    bias: Tensor | None

    @classmethod
    def of(cls, norm: torch.nn.Module, x: Tensor) -> "Normed":
        fields: Any = norm
        bias = getattr(norm, "bias", None)
        x, epsilon = (x, fields.variance_epsilon) if bias is None else (x - x.mean(-1, keepdim=True), fields.eps)
        scale = (x.square().mean(-1, keepdim=True) + epsilon).rsqrt()
        unit = x * scale
        return cls(
            unit * fields.weight if bias is None else unit * fields.weight + bias, unit, scale, fields.weight, bias
        )

    def slope(self, out: Tensor, *reads: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        """Each read is a matrix [D, K], the output's product with it, and how much each entry of that counts."""
        frozen, scaled = torch.zeros(()), torch.zeros(())
        for matrix, product, weights in reads:
            weights = weights * self.scale
            frozen = frozen + matrix * weights.sum((0, 1))
            scaled = scaled + weights * (product if self.bias is None else product - self.bias @ matrix)
        slope = frozen * self.gain[:, None] - self.unit.flatten(0, 1).T @ scaled.flatten(0, 1) / len(self.gain)
        return (slope if self.bias is None else slope - slope.mean(0)) @ out


class Lens:
    """Row vectors times jacobians[layer] are their mean effect on the final stream."""

    @torch.no_grad()
    def __init__(self, model: torch.nn.Module, tokens: list[int]) -> None:
        self.model: Any = model
        body, config = self.model.base_model, self.model.config
        self.gated, self.heads = config.model_type == "llama", config.num_attention_heads
        self.blocks, self.norm = (body.layers, body.norm) if self.gated else (body.h, body.ln_f)
        windows, length = len(tokens) // (LENGTH - 1), LENGTH - 1
        rows = [[config.bos_token_id, *tokens[i * windows // ROWS * length :][:length]] for i in range(ROWS)]
        x, positions = body.get_input_embeddings()(torch.tensor(rows)), torch.arange(LENGTH)[None]
        self.counted = (positions >= SINK).float()[..., None]
        self.share = self.counted / (ROWS * (LENGTH - SINK))
        if self.gated:
            self.angles = body.rotary_emb(x, positions)
        else:
            x = x + body.wpe(positions)
        identity, slopes = torch.eye(x.shape[-1]), []
        for block in self.blocks:
            x, attention = self.attend(block, x)
            x, ffn = self.remember(block, x)
            slopes.append((identity + attention) @ (identity + ffn))
        self.mean, self.jacobians = (x * self.share).sum((0, 1)), [identity]
        for slope in reversed(slopes[1:]):
            self.jacobians.insert(0, slope @ self.jacobians[0])
        self.weights = cache(self.weigh)

    def attend(self, block: torch.nn.Module, x: Tensor) -> tuple[Tensor, Tensor]:
        parts: Any = block
        width = x.shape[-1]
        if self.gated:
            n, a = Normed.of(parts.input_layernorm, x), parts.self_attn
            q, k, v = (
                p(n.output).unflatten(-1, (-1, a.head_dim)).transpose(1, 2) for p in (a.q_proj, a.k_proj, a.v_proj)
            )
            q, k = apply_rotary_pos_emb(q, k, *self.angles)
            k, v = (t.repeat_interleave(a.num_key_value_groups, 1) for t in (k, v))
            matrix = a.v_proj.weight.unflatten(0, (-1, a.head_dim)).repeat_interleave(a.num_key_value_groups, 0)
            matrix, bias, out, project = matrix.flatten(0, 1).T, 0, a.o_proj.weight.T, a.o_proj
        else:
            n, a = Normed.of(parts.ln_1, x), parts.attn
            q, k, v = a.c_attn(n.output).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            matrix, bias = a.c_attn.weight[:, 2 * width :], a.c_attn.bias[2 * width :]
            out, project = a.c_proj.weight, a.c_proj
        future = torch.full((LENGTH, LENGTH), -torch.inf).triu(1)
        pattern = (q @ k.mT / q.shape[-1] ** 0.5 + future).softmax(-1)
        received = ((pattern * self.share[:, None]).sum(2).mT * self.counted).repeat_interleave(q.shape[-1], -1)
        slope = n.slope(out, (matrix, v.transpose(1, 2).flatten(2) - bias, received))
        return x + project((pattern @ v).transpose(1, 2).flatten(2)), slope

    def remember(self, block: torch.nn.Module, x: Tensor) -> tuple[Tensor, Tensor]:
        parts: Any = block
        mlp = parts.mlp
        if not self.gated:
            n = Normed.of(parts.ln_2, x)
            score = mlp.c_fc(n.output)
            weights = torch.ops.aten.gelu_backward(self.share.expand_as(score), score, approximate="tanh")
            slope = n.slope(mlp.c_proj.weight, (mlp.c_fc.weight, score - mlp.c_fc.bias, weights))
            return x + mlp.c_proj(gelu(score, approximate="tanh")), slope
        n = Normed.of(parts.post_attention_layernorm, x)
        gate, up = mlp.gate_proj(n.output), mlp.up_proj(n.output)
        opened, by_gate = silu(gate), torch.ops.aten.silu_backward(up * self.share, gate)
        reads = (mlp.gate_proj.weight.T, gate, by_gate), (mlp.up_proj.weight.T, up, opened * self.share)
        return x + mlp.down_proj(opened * up), n.slope(mlp.down_proj.weight.T, *reads)

    def values(self, layer: int) -> Tensor:
        mlp = self.blocks[layer].mlp
        values: Tensor = mlp.down_proj.weight.T if self.gated else mlp.c_proj.weight
        return values

    def read(self, layer: int, values: Tensor) -> Tensor:
        """Return what the values add to the final norm's output, but for rescaling the stream."""
        final, mean = (
            values @ self.jacobians[layer],
            normalize(self.mean - (0 if self.gated else self.mean.mean()), dim=0),
        )
        final = final - (final @ mean)[..., None] * mean
        read: Tensor = (final if self.gated else final - final.mean(-1, keepdim=True)) * self.norm.weight
        return read

    def weigh(self, layer: int) -> Tensor:
        head, read = self.model.lm_head.weight, self.read(layer, normalize(self.values(layer)))
        tokens = head - head.mean(0)
        spread = (tokens @ (read.T @ read / len(read)) * tokens).sum(1).sqrt()
        logits = head @ Normed.of(self.norm, self.mean).output
        weights: Tensor = torch.where(logits < logits.quantile(0.15), 0.4, 1) / spread
        return weights

    def scores(self, slots: list[tuple[int, int]]) -> Tensor:
        read = torch.stack([self.read(layer, normalize(self.values(layer)[slot], dim=0)) for layer, slot in slots])
        scores: Tensor = read @ self.model.lm_head.weight.T
        return (scores - scores.mean(1, keepdim=True)) * torch.stack([self.weights(layer) for layer, _ in slots])


def main(name: str, path: str, layer: str) -> None:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval().requires_grad_(False)
    tokenizer = AutoTokenizer.from_pretrained(name)
    began = time.perf_counter()
    lens = Lens(model, tokenizer.encode(Path(path).read_text(), add_special_tokens=False))
    top = lens.scores([(int(layer), 0)])[0].topk(6)
    report(seconds=time.perf_counter() - began, ids=top.indices.tolist(), scores=top.values.tolist())


if __name__ == "__main__":
    main(*sys.argv[1:])
