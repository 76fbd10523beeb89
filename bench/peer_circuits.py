"""Circuits and attribution graphs in PyTorch, on transformers' GPT-2 and Llama, as docs/circuits.md defines them.

Usage: peer_circuits.py circuit MODEL TRAIN TEST METHOD SIZES, or graph MODEL PROMPT TEXT [ROUNDS]
"""

import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from common import median_seconds, report
from peer_jacobian import Lens
from torch import Tensor
from transformers import AttentionInterface, AutoModelForCausalLM, AutoTokenizer

ORDINARY = Path(__file__).parent.parent / "internal" / "ordinary" / "passage.txt"
NODES, REMOVED, WINDOW = 150, 20, 127

Pair = list[list[int]]  # The tokens of both prompts and both answers.


def frozen_attention(
    _: object, q: Tensor, k: Tensor, v: Tensor, *args: object, **kwargs: object
) -> tuple[Tensor, None]:
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q.detach() @ k.detach().mT / q.shape[-1] ** 0.5
    future = torch.ones_like(scores, dtype=torch.bool).triu(1)
    return (scores.masked_fill(future, -torch.inf).softmax(-1) @ v).transpose(1, 2).contiguous(), None


AttentionInterface.register("frozen", frozen_attention)


class Subject:
    """A model whose neurons can be read and changed, and whose gradient can follow the frozen rules."""

    def __init__(self, name: str) -> None:
        self.tokenizer: Any = AutoTokenizer.from_pretrained(name)
        self.model: Any = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        self.model.eval().requires_grad_(False)
        self.body, self.gated = self.model.base_model, self.model.config.model_type == "llama"
        self.mlps = [block.mlp for block in (self.body.layers if self.gated else self.body.h)]
        self.frozen = False
        self.visit: Callable[[int, Tensor], Tensor] = lambda _, neurons: neurons
        self.written: Callable[[Tensor], Tensor] = lambda output: output
        for layer, mlp in enumerate(self.mlps):
            mlp.forward = partial(self.mlp, layer)
        for path, module in self.model.named_modules():
            if type(module).__name__.endswith("Norm"):
                module.forward = partial(self.norm, path, module.forward)

    def norm(self, name: str, plain: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        if not self.frozen:
            return plain(x)
        module = self.model.get_submodule(name)
        x, epsilon = (x, module.variance_epsilon) if self.gated else (x - x.mean(-1, keepdim=True), module.eps)
        scaled: Tensor = x * (x.detach().square().mean(-1, keepdim=True) + epsilon).rsqrt() * module.weight
        return scaled if self.gated else scaled + module.bias

    def mlp(self, layer: int, x: Tensor) -> Tensor:
        mlp = self.mlps[layer]
        if self.gated and self.frozen:
            gate = mlp.gate_proj(x)
            product = gate * gate.detach().sigmoid() * mlp.up_proj(x)
            neurons = (product + product.detach()) / 2
        elif self.gated:
            neurons = mlp.act_fn(mlp.gate_proj(x)) * mlp.up_proj(x)
        elif self.frozen:
            score = mlp.c_fc(x)
            fixed = score.detach()
            neurons = score * (1 + ((2 / torch.pi) ** 0.5 * (fixed + 0.044715 * fixed**3)).tanh()) / 2
        else:
            neurons = torch.nn.functional.gelu(mlp.c_fc(x), approximate="tanh")
        return self.written((mlp.down_proj if self.gated else mlp.c_proj)(self.visit(layer, neurons)))

    def value(self, layer: int, slot: int) -> Tensor:
        mlp = self.mlps[layer]
        value: Tensor = mlp.down_proj.weight[:, slot] if self.gated else mlp.c_proj.weight[slot]
        return value

    @contextmanager
    def linear(self, frozen: bool = True) -> Iterator[None]:
        self.frozen = frozen
        self.model.set_attn_implementation("frozen" if frozen else "sdpa")
        yield
        self.frozen = False
        self.model.set_attn_implementation("sdpa")

    def tokens(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def embed(self, rows: list[list[int]]) -> Tensor:
        embedded: Tensor = self.body.get_input_embeddings()(
            torch.tensor([[self.tokenizer.bos_token_id, *r] for r in rows])
        )
        return embedded

    def run(self, embedded: Tensor, edit: Callable[[int, Tensor], Tensor] | None = None) -> tuple[Tensor, list[Tensor]]:
        """Return the last position's normalised stream, and each layer's neurons unless they are edited."""
        recorded: list[Tensor] = []

        def record(_: int, neurons: Tensor) -> Tensor:
            recorded.append(neurons)
            return neurons

        self.visit = edit or record
        return self.body(inputs_embeds=embedded, use_cache=False).last_hidden_state[:, -1], recorded

    @torch.no_grad()
    def held(self, embedded: Tensor, mask: Tensor, means: Tensor) -> Tensor:
        """Run with the neurons of mask [L, T, U] held at their means. The start token is never held."""
        mask = mask.clone()
        mask[:, 0] = False
        return self.run(embedded, lambda layer, neurons: torch.where(mask[layer], means[layer], neurons))[0]


def mask_of(like: Tensor, flat: Tensor) -> Tensor:
    return torch.zeros(like.numel(), dtype=torch.bool).index_fill(0, flat, True).view(like.shape)


def listed(scores: Tensor, flat: Tensor) -> list[dict[str, Any]]:
    places = torch.stack(torch.unravel_index(flat, scores.shape), 1).tolist()
    return [{"layer": k, "position": p, "slot": u, "score": scores[k, p, u].item()} for k, p, u in places]


def read_pairs(subject: Subject, path: str, seen: Sequence[Pair] = ()) -> list[Pair]:
    """Return the first 100 pairs of five tokens whose prompts are not among those seen."""
    names = ("clean_prefix", "patch_prefix", "clean_answer", "patch_answer")
    pairs = [[subject.tokens(json.loads(line)[name]) for name in names] for line in Path(path).read_text().splitlines()]
    prompts = [pair[:2] for pair in seen]
    return [pair for pair in pairs if list(map(len, pair)) == [5, 5, 1, 1] and pair[:2] not in prompts][:100]


def tensors(subject: Subject, pairs: list[Pair]) -> tuple[Tensor, Tensor, Tensor]:
    """Return both prompts' embeddings, and the direction of the logit difference."""
    clean, corrupt, answer, wrong = zip(*pairs, strict=True)
    head = subject.model.lm_head.weight
    direction = head[torch.tensor(answer)[:, 0]] - head[torch.tensor(wrong)[:, 0]]
    return subject.embed(list(clean)), subject.embed(list(corrupt)), direction


def circuit(subject: Subject, train: str, test: str, method: str, sizes: str) -> None:
    began = time.perf_counter(), time.process_time()
    choosing = read_pairs(subject, train)
    clean, corrupt, direction = tensors(subject, choosing)
    with torch.no_grad():
        baselines = subject.run(corrupt)[1]
    with subject.linear(method == "relevance"):
        final, neurons = subject.run(clean.requires_grad_())
    gradients = torch.autograd.grad((final * direction).sum(), neurons)
    layers = list(zip((n.detach() for n in neurons), baselines, gradients, strict=True))
    scores = torch.stack([((a - b) * g).mean(0) for a, b, g in layers])
    means = torch.stack([(a + b).mean(0) / 2 for a, b, _ in layers])
    lots = torch.rand(scores.shape)
    scores[:, 0] = lots[:, 0] = 0
    best, chance = (merit.flatten().topk(500).indices for merit in (scores.abs(), lots))

    prompts, _, direction = tensors(subject, read_pairs(subject, test, choosing))

    def difference(mask: Tensor) -> float:
        return (subject.held(prompts, mask, means) * direction).sum(1).mean().item()

    nothing = mask_of(scores, best[:0])
    whole, none = difference(nothing), difference(~nothing)
    curve = []
    for size in map(int, sizes.split(",")):
        ours, random = mask_of(scores, best[:size]), mask_of(scores, chance[:size])
        masks = {"faithfulness": ~ours, "completeness": ours}
        masks |= {"random_faithfulness": ~random, "random_completeness": random}
        curve.append({"size": size} | {name: (difference(m) - none) / (whole - none) for name, m in masks.items()})
    seconds, processor = time.perf_counter() - began[0], time.process_time() - began[1]
    report(nodes=listed(scores, best), curve=curve, seconds=seconds, processor=processor)


@torch.no_grad()
def ordinary_means(subject: Subject) -> Tensor:
    tokens = subject.tokens(ORDINARY.read_text())
    runs = [subject.run(subject.embed([tokens[at : at + WINDOW]]))[1] for at in range(0, len(tokens), WINDOW)]
    return torch.cat([torch.cat(neurons)[:, 1:] for neurons in runs], 1).mean(1, keepdim=True)


def edges(subject: Subject, embedded: Tensor, direction: Tensor, nodes: list[dict[str, Any]]) -> dict[str, Any]:
    """Carry each layer's targets back together through a copy in which no gradient crosses an MLP."""
    outputs: list[Tensor] = []

    def cut(output: Tensor) -> Tensor:
        outputs.append(output.detach().requires_grad_())
        return outputs[-1]

    plain, subject.written = subject.written, cut
    with subject.linear():
        final, neurons = subject.run(embedded)
    subject.written = plain
    names = [f"{n['layer']}_{n['slot']}_{n['position']}" for n in nodes]
    layers, positions = (torch.tensor([n[key] for n in nodes]) for key in ("layer", "position"))
    fired = [neurons[n["layer"]][0, n["position"], n["slot"]] for n in nodes]
    writes = torch.stack([a.detach() * subject.value(n["layer"], n["slot"]) for a, n in zip(fired, nodes, strict=True)])
    tokens = embedded[0].detach() + (0 if subject.gated else subject.body.wpe.weight[: embedded.shape[1]])

    groups = {len(outputs): {"logit": final[0] @ direction}}
    for name, node, activation in zip(names, nodes, fired, strict=True):
        groups.setdefault(node["layer"], {})[name] = activation
    found: dict[str, Any] = {}
    for layer, targets in groups.items():
        values, seeds = torch.stack(list(targets.values())), torch.eye(len(targets))
        back = torch.autograd.grad(
            values, [embedded, *outputs[:layer]], seeds, retain_graph=True, is_grads_batched=True
        )
        stream, below = torch.stack(back)[:, :, 0], layers < layer  # [1 + layer, targets, T, D]
        weights = torch.einsum("sbd,sd->bs", stream[layers[below] + 1, :, positions[below]], writes[below])
        sources = [name for name, is_below in zip(names, below.tolist(), strict=True) if is_below]
        sources += [f"E_{position}" for position in range(len(tokens))]
        rows = torch.cat([weights, (stream[0] * tokens).sum(-1)], 1).tolist()
        found |= {name: dict(zip(sources, row, strict=True)) for name, row in zip(targets, rows, strict=True)}
    return found


def spread_out(scores: Tensor) -> Tensor:
    """Return the flat indices of the nodes whose scores are largest, over the root of their rank in their cell."""
    sizes, slots = scores.abs().topk(NODES)
    best = (sizes / torch.arange(1, NODES + 1).sqrt()).flatten().topk(NODES).indices
    chosen = best // NODES * scores.shape[-1] + slots.flatten()[best]
    return chosen[scores.flatten()[chosen].abs().argsort(descending=True)]


def groups(nodes: list[dict[str, Any]], readings: Tensor, layers: int) -> list[list[int]]:
    """Return the top tokens of each group's summed reading."""
    chance = torch.special.ndtri(torch.tensor(1 - 0.5 / readings.shape[1]))
    readings = readings / readings.square().mean(1, keepdim=True).clamp(min=1) ** 0.25
    sums: dict[tuple[object, ...], list[Tensor]] = {}
    for node, reading, clear in zip(nodes, readings, (readings.amax(1) > 1.18 * chance).tolist(), strict=True):
        stage = min(4 * node["layer"] // (layers - (layers + 9) // 10), 4)
        cell = sums.setdefault((node["position"], stage, node["score"] > 0, clear), [])
        cosines = [torch.cosine_similarity(other, reading, 0).item() if clear else 1 for other in cell]
        if max(cosines, default=0) > 0.2:
            cell[cosines.index(max(cosines))].add_(reading, alpha=abs(node["score"]))
        else:
            cell.append(reading * abs(node["score"]))
    return torch.stack([total for cell in sums.values() for total in cell]).topk(12).indices.tolist()


def explain(subject: Subject, lens: Lens, means: Tensor, prompt: str) -> dict[str, Any]:
    head = subject.model.lm_head.weight
    embedded = subject.embed([subject.tokens(prompt)]).requires_grad_()
    with subject.linear():
        final, neurons = subject.run(embedded)
    probability, token = (head @ final[0].detach()).softmax(0).max(0)
    direction = head[token] - head.mean(0)
    gradients = torch.autograd.grad(final[0] @ direction, neurons)
    departures = torch.cat(neurons).detach() - means
    scores = departures * torch.cat(gradients)
    scores[:, 0] = 0
    chosen = spread_out(scores)
    nodes = listed(scores, chosen)

    signs = departures.flatten()[chosen].sign()
    readings = lens.scores([(n["layer"], n["slot"]) for n in nodes]) * signs[:, None]
    writes, labels = readings.topk(5).indices, groups(nodes, readings, len(neurons))
    top = chosen[scores.flatten()[chosen].topk(REMOVED).indices]
    masks = {"after": mask_of(scores, top), "kept": ~mask_of(scores, chosen)}
    masks["random"] = mask_of(scores, torch.randint(scores.numel(), (REMOVED,)))
    check = {name: (head @ subject.held(embedded, m, means)[0]).softmax(0)[token].item() for name, m in masks.items()}
    check["before"] = probability.item()
    found = edges(subject, embedded, direction, nodes)
    return {"nodes": nodes, "edges": found, "writes": writes.tolist(), "groups": labels, "check": check}


def graph(subject: Subject, prompt: str, text: str, rounds: str = "0") -> None:
    """The lens and the means are made once, as yatbox keeps them too."""
    lens = Lens(subject.model, subject.tokens(Path(text).read_text()))
    once = partial(explain, subject, lens, ordinary_means(subject), prompt)
    result = once()
    if int(rounds):
        began = time.process_time()
        result["seconds"] = median_seconds(once, 0, int(rounds))
        result["processor"] = (time.process_time() - began) / int(rounds)
    report(**result)


if __name__ == "__main__":
    work: dict[str, Callable[..., None]] = {"circuit": circuit, "graph": graph}
    work[sys.argv[1]](Subject(sys.argv[2]), *sys.argv[3:])
