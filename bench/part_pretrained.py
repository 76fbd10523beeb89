"""Pretrained models, against llama.cpp, transformers and TransformerLens."""

from functools import cache, partial
from itertools import product
from statistics import median

import numpy as np
from harness import Bench, Programs, require
from llamacpp import gguf, timed
from programs import Result, peer, task, yatbox

SMOL = {f"SmolLM2-{size}": f"HuggingFaceTB/SmolLM2-{size}" for size in ("135M", "360M-Instruct", "1.7B-Instruct")}
MODELS = {"GPT-2": "openai-community/gpt2", "SmolLM2-135M": SMOL["SmolLM2-135M"]}
EVERY = MODELS | SMOL
QUANTIZED = ("Q8_0", "Q4_K_M")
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

    def race(title: str, source: str, peers: Programs) -> dict[str, list[Result]]:
        ours = partial(task, "generate", source, FACT, count, backend=bench.backend)
        results = bench.race(f"{count} greedy tokens of {title}, in one row", "seconds", peers | {"yatbox": ours})
        share = count / median(r["seconds"] for r in results["yatbox"]) * size(source)["read"] / bandwidth
        print(f"  yatbox: {share:.0%} of what memory allows; its first run took {results['yatbox'][0]['cold']:.2f} s")
        return results

    for title, model in EVERY.items():
        peers: Programs = {"llama.cpp": partial(timed, gguf(model, "BF16"), 0, count)} if title in SMOL else {}
        for dtype in ("float32", "bfloat16"):
            peers[f"transformers, {dtype}"] = partial(peer, "transformers", model, FACT, count, dtype)
        results = race(title, model, peers)
        theirs, ours = results["transformers, float32"][0]["text"], results["yatbox"][0]["text"]
        require(theirs == ours, f"the texts are {theirs!r} and {ours!r}")
        for kind in QUANTIZED if title in SMOL else ():
            path = gguf(model, kind)
            results = race(f"{title}, {kind}", str(path), {"llama.cpp": partial(timed, path, 0, count)})
            text = results["yatbox"][0]["text"]
            require("Apple" in text, f"from {kind} the text is {text!r}")


def prompt(bench: Bench) -> None:
    for (title, model), kind in product(SMOL.items(), ("BF16", "Q8_0")):
        programs: Programs = {
            "llama.cpp": partial(timed, gguf(model, kind), 256, 0),
            "yatbox": partial(task, "prompt", gguf(model, kind), 256, backend=bench.backend),
        }
        bench.race(f"a prompt of 256 tokens to {title}, {kind}", "seconds", programs)


def record(bench: Bench) -> None:
    rows = np.random.default_rng(0).integers(100, 20_000, (8, 128)).tolist()
    for title, model in EVERY.items():
        programs: Programs = {
            "TransformerLens": partial(peer, "lens", "record", model, given=rows),
            "yatbox": partial(task, "record", model, backend=bench.backend, given=rows),
        }
        theirs, ours = firsts(bench.race(f"every MLP's activations in {title}, on 8 × 128 tokens", "seconds", programs))
        require(np.allclose(theirs["last"], ours["last"], rtol=1e-3, atol=2e-3), "the activations differ")


def attribute_pretrained(bench: Bench) -> None:
    for title, model in EVERY.items():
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
    print("\npeak memory in GiB with mapped pages, against 1.15 times the weights' bytes plus 0.25")
    sources = EVERY | {f"{title}, {kind}": str(gguf(SMOL[title], kind)) for title, kind in product(SMOL, QUANTIZED)}
    for title, model in sources.items():
        on, weights = ("--model", model, "--prompt", FACT), size(model)["bytes"] / GIB
        attributed = yatbox("attribute", *on, backend=bench.backend)
        generated = yatbox("generate", *on, "--tokens", 64, "--temperature", 0, backend=bench.backend)
        require(generated["text"].startswith(attributed["token"]), "attribute and generate predict different tokens")
        peaks = f"attribute {attributed['peak_mib'] / 1024:.2f}, generate {generated['peak_mib'] / 1024:.2f}"
        print(f"  {title:32}{peaks}; the weights are {weights:.2f}, and the limit {1.15 * weights + 0.25:.2f}")


def trace(bench: Bench) -> None:
    programs: Programs = {
        "TransformerLens": partial(peer, "lens", "trace", MODELS["GPT-2"], FACT, SUBJECT),
        "yatbox": partial(task, "trace", FACT, SUBJECT, backend=bench.backend),
    }
    theirs, ours = firsts(bench.race("a full causal trace of GPT-2", "seconds", programs))
    require(abs(theirs["clean"] - ours["clean"]) < 2e-3, "the answer's probability differs")


PARTS = [generate, prompt, record, attribute_pretrained, peak_memory, trace]
