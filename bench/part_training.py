"""Training the post's model, against Flax and PyTorch."""

import json
import os
import shutil
import subprocess
import time
from functools import partial
from statistics import median

import numpy as np
from harness import Bench, Programs, require
from programs import BUILT_IN, ROOT, peer, run, task, yatbox

POST_STEPS, POST_LOSS = 4500, 1.781
# Three times the forward pass's products, with every attention score counted.
STEP_GFLOP = 3 * 2 * 48 * 128 * 128 * (3 * (4 * 128 + 2 * 128 + 2 * 256) + 65) / 1e9


def agree(bench: Bench) -> None:
    start, batches = bench.scratch / "start", bench.scratch / "batches.json"
    ours = task("check", bench.corpus, start, backend=bench.backends[0])
    batches.write_text(json.dumps(ours))
    print(f"\nlargest difference from yatbox on {bench.backends[0]}, from the same weights and batches")
    for name, theirs in {
        "Flax": peer("flax", "check", start, batches),
        "PyTorch": peer("torch", "check", start, batches, "eager"),
        "yatbox, go": task("check", bench.corpus, start, backend="go"),
    }.items():
        logits, losses = (np.abs(np.subtract(ours[key], theirs[key])).max() for key in ("logits", "losses"))
        print(f"  {name:26}logits {logits:.1e}, losses over 5 steps {losses:.1e}")
        require(max(logits, losses) < (1e-2 if bench.backend == "xla:cuda" else 1e-4), name)


def step(bench: Bench) -> None:
    agree(bench)
    programs: Programs = {
        "Flax": partial(peer, "flax", "step", BUILT_IN, bench.corpus),
        "PyTorch": partial(peer, "torch", "step", BUILT_IN, bench.corpus, "eager"),
        "PyTorch, compiled": partial(peer, "torch", "step", BUILT_IN, bench.corpus, "compiled"),
    }
    backends = bench.backends
    programs |= {f"yatbox, {name}": partial(task, "step", bench.corpus, backend=name) for name in backends}
    results = bench.race("one AdamW step at batch 48", "seconds", programs)
    bench.flax_step = median(r["seconds"] for r in results["Flax"])
    best = max(task("product", backend=name)["gflops"] for name in backends)
    for name in backends:
        rate = STEP_GFLOP / median(r["seconds"] for r in results[f"yatbox, {name}"])
        print(f"  on {name} that is {rate:.0f} GFLOP/s, {rate / best:.0%} of a large product's {best:.0f}")


def train(bench: Bench) -> None:
    flax = POST_STEPS * (bench.flax_step or peer("flax", "step", BUILT_IN, bench.corpus)["seconds"])
    start, out, seeds = bench.scratch / "start", bench.scratch / "model", iter(range(bench.rounds))
    recipe = json.dumps(task("start", bench.corpus, start)["recipe"])
    command = ("train", "--corpus", bench.corpus, "--out", out, "--force", "--seed")
    programs: Programs = {
        "PyTorch, our recipe": partial(peer, "torch", "fast", start, bench.corpus, recipe),
        "yatbox train": lambda: yatbox(*command, next(seeds), backend=bench.backend),
    }
    for name, runs in bench.race("the default recipe, from process start", "wall", programs).items():
        losses = ", ".join(f"{r['val_loss']:.4f} ({flax / r['wall']:.0f}×)" for r in runs)
        print(f"  {name}: losses {losses}; the target is {POST_LOSS}, and {POST_STEPS} Flax steps take {flax:.0f} s")


def seconds_to_start(command: list[object], cache: dict[str, str]) -> float:
    """From a run's start until it names its step, which it does with the corpus open and the weights in place."""
    began = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, env=os.environ | cache) as process:
        assert process.stderr
        started = any(line.startswith(b"a step:") for line in process.stderr)
        process.kill()
    require(started, "the second run starts")
    return time.perf_counter() - began


def corpus(bench: Bench) -> None:
    """It needs 4 GB of disk."""
    text, path = bench.corpus.read_bytes(), bench.scratch / "text.txt"
    print("\n30 steps on a long text")
    for megabytes in (20, 2000):
        with path.open("wb") as file:
            for _ in range(megabytes * 1_000_000 // len(text) + 1):
                file.write(text)
        for tokens in ([], ["--vocabulary", 4096]):
            cache = {"YATBOX_CACHE": str(bench.scratch / "cache")}
            command = [ROOT / "bin" / "yatbox", "train", "--corpus", path, *tokens, "--steps", 30, "--json"]
            command += ["--out", bench.scratch / "model", "--force"]
            first = run(*command, backend=bench.backend, variables=cache)
            start = seconds_to_start([*command, "--backend", bench.backend], cache)
            figures = f"{first['wall']:.0f} s and {first['peak_mib']:.0f} MiB; a second run starts in {start:.2f} s"
            print(f"  {megabytes:4} MB of {'words' if tokens else 'characters':10} {figures}")
            shutil.rmtree(cache["YATBOX_CACHE"])


PARTS = [step, train, corpus]
