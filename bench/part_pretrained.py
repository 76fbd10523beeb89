"""Pretrained models, against transformers and TransformerLens."""

from functools import cache, partial
from statistics import median

import numpy as np
from harness import Bench, Programs, require
from programs import Result, peer, task, yatbox

MODELS = {"GPT-2": "openai-community/gpt2", "SmolLM2": "HuggingFaceTB/SmolLM2-135M"}
FACT, SUBJECT = "Steve Jobs was the founder of", "Steve Jobs"
GIB = 1 << 30


@cache
def size(model: str) -> Result:
    return task("size", model, backend="go")


def firsts(results: dict[str, list[Result]]) -> list[Result]:
    return [runs[0] for runs in results.values()]


def generate(bench: Bench) -> None:
    count = 64
    bandwidth = max(task("bandwidth")["bytes_per_second"], peer("bandwidth")["bytes_per_second"])
    print(f"\nmemory is read at {bandwidth / 1e9:.1f} GB/s")
    for title, model in MODELS.items():
        programs: Programs = {
            "transformers": partial(peer, "transformers", model, FACT, count),
            "yatbox": partial(task, "generate", model, FACT, count, backend=bench.backend),
        }
        results = bench.race(f"{count} greedy tokens of {title}, in one row", "seconds", programs)
        theirs, ours = firsts(results)
        require(theirs["text"] == ours["text"], f"the texts are {theirs['text']!r} and {ours['text']!r}")
        allowed = bandwidth / (4 * size(model)["read"])
        for name, runs in results.items():
            rate = count / median(r["seconds"] for r in runs)
            print(
                f"  {name}: {rate:.1f} tokens a second, {rate / allowed:.0%} of the {allowed:.1f} that float32 allows"
            )


def record(bench: Bench) -> None:
    rows = np.random.default_rng(0).integers(100, 20_000, (8, 128)).tolist()
    for title, model in MODELS.items():
        programs: Programs = {
            "TransformerLens": partial(peer, "lens", "record", model, given=rows),
            "yatbox": partial(task, "record", model, backend=bench.backend, given=rows),
        }
        theirs, ours = firsts(bench.race(f"every MLP's activations in {title}, on 8 × 128 tokens", "seconds", programs))
        require(np.allclose(theirs["last"], ours["last"], rtol=1e-3, atol=2e-3), "the activations differ")


def attribute_pretrained(bench: Bench) -> None:
    for title, model in MODELS.items():
        programs: Programs = {
            "TransformerLens": partial(peer, "lens", "attribute", model, FACT),
            "yatbox": partial(yatbox, "attribute", "--model", model, "--prompt", FACT, backend=bench.backend),
        }
        theirs, ours = firsts(bench.race(f"attribution on {title}, from process start", "wall", programs))
        parts = [part["value"] for part in ours["parts"] if part["source"] in ("head", "slot")]
        require(abs(theirs["logit"] - ours["logit"]) < 2e-3, "the logits differ")
        require(np.allclose(theirs["parts"], parts, rtol=0, atol=2e-3), "the parts differ")


def peak_memory(bench: Bench) -> None:
    """One run of each, since a peak hardly varies."""
    print("\npeak memory, against 1.3 times the float32 weights plus 0.35 GiB")
    for title, model in (MODELS | {"GPT-2 medium": "openai-community/gpt2-medium"}).items():
        on, weights = ("--model", model, "--prompt", FACT), 4 * size(model)["weights"] / GIB
        attributed = yatbox("attribute", *on, backend=bench.backend)
        generated = yatbox("generate", *on, "--tokens", 32, "--temperature", 0, backend=bench.backend)
        require(generated["text"].startswith(attributed["token"]), "attribute and generate predict different tokens")
        peaks = f"attribute {attributed['peak_mib'] / 1024:.2f}, generate {generated['peak_mib'] / 1024:.2f}"
        print(f"  {title:26}{peaks} GiB; the weights are {weights:.2f}, and the limit {1.3 * weights + 0.35:.2f}")


def trace(bench: Bench) -> None:
    programs: Programs = {
        "TransformerLens": partial(peer, "lens", "trace", MODELS["GPT-2"], FACT, SUBJECT),
        "yatbox": partial(task, "trace", FACT, SUBJECT, backend=bench.backend),
    }
    theirs, ours = firsts(bench.race("a full causal trace of GPT-2", "seconds", programs))
    require(abs(theirs["clean"] - ours["clean"]) < 2e-3, "the answer's probability differs")


PARTS = [generate, record, attribute_pretrained, peak_memory, trace]
