"""Run yatbox and its peers in turn on the same work, and print medians and ratios.

Close everything else first: the programs compete for the same cores.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from programs import BUILT_IN, ROOT, Result, peer, run, task, yatbox

POST_STEPS, POST_LOSS = 4500, 1.781
# Three times the forward pass's products, with every attention score counted.
STEP_GFLOP = 3 * 2 * 48 * 128 * 128 * (3 * (4 * 128 + 2 * 128 + 2 * 256) + 65) / 1e9
FACT, SUBJECT = "Steve Jobs was the founder of", "Steve Jobs"


def require(holds: bool, what: str) -> None:
    if not holds:
        raise SystemExit(f"the programs are not doing the same work: {what}")


@dataclass
class Bench:
    backend: str
    rounds: int
    corpus: Path
    scratch: Path
    flax_step: float | None = None

    def race(self, title: str, field: str, programs: dict[str, Callable[[], Result]]) -> dict[str, list[Result]]:
        """Run the programs in turn, and compare each one's median with the first's."""
        results: dict[str, list[Result]] = {name: [] for name in programs}
        for _ in range(self.rounds):
            for name, program in programs.items():
                results[name].append(program())
        print(f"\n{title}")
        baseline = median(r[field] for r in next(iter(results.values())))
        for name, runs in results.items():
            times, memory = [r[field] for r in runs], max(r["peak_mib"] for r in runs)
            spread = f"({min(times):.3f} to {max(times):.3f})"
            print(f"  {name:26}{median(times):8.3f} s {spread:20}{baseline / median(times):6.2f}×{memory:7.0f} MiB")
        return results

    def agree(self) -> None:
        start, batches = self.scratch / "start", self.scratch / "batches.json"
        ours = task("check", self.corpus, start, backend=self.backend)
        batches.write_text(json.dumps(ours))
        print(f"\nlargest difference from yatbox on {self.backend}, from the same weights and batches")
        for name, theirs in {
            "Flax": peer("flax", "check", start, batches),
            "PyTorch": peer("torch", "check", start, batches, "eager"),
            "yatbox, go": task("check", self.corpus, start, backend="go"),
        }.items():
            logits, losses = (np.abs(np.subtract(ours[key], theirs[key])).max() for key in ("logits", "losses"))
            print(f"  {name:26}logits {logits:.1e}, losses over 5 steps {losses:.1e}")
            require(max(logits, losses) < (1e-2 if self.backend == "xla:cuda" else 1e-4), name)

    def step(self) -> None:
        self.agree()
        programs: dict[str, Callable[[], Result]] = {
            "Flax": partial(peer, "flax", "step", BUILT_IN, self.corpus),
            "PyTorch": partial(peer, "torch", "step", BUILT_IN, self.corpus, "eager"),
            "PyTorch, compiled": partial(peer, "torch", "step", BUILT_IN, self.corpus, "compiled"),
        }
        backends = (self.backend, "go")
        programs |= {f"yatbox, {name}": partial(task, "step", self.corpus, backend=name) for name in backends}
        results = self.race("one AdamW step at batch 48", "seconds", programs)
        self.flax_step = median(r["seconds"] for r in results["Flax"])
        best = max(task("product", backend=name)["gflops"] for name in backends)
        for name in backends:
            rate = STEP_GFLOP / median(r["seconds"] for r in results[f"yatbox, {name}"])
            print(f"  on {name} that is {rate:.0f} GFLOP/s, {rate / best:.0%} of a large product's {best:.0f}")

    def train(self) -> None:
        flax = POST_STEPS * (self.flax_step or peer("flax", "step", BUILT_IN, self.corpus)["seconds"])
        start, out, seeds = self.scratch / "start", self.scratch / "model", iter(range(self.rounds))
        recipe = json.dumps(task("start", self.corpus, start)["recipe"])
        command = ("train", "--corpus", self.corpus, "--out", out, "--force", "--seed")
        programs: dict[str, Callable[[], Result]] = {
            "PyTorch, our recipe": partial(peer, "torch", "fast", start, self.corpus, recipe),
            "yatbox train": lambda: yatbox(*command, next(seeds), backend=self.backend),
        }
        for name, runs in self.race("the default recipe, from process start", "wall", programs).items():
            losses = ", ".join(f"{r['val_loss']:.4f} ({flax / r['wall']:.0f}×)" for r in runs)
            print(
                f"  {name}: losses {losses}; the target is {POST_LOSS}, and {POST_STEPS} Flax steps take {flax:.0f} s"
            )

    def sweep(self) -> None:
        programs: dict[str, Callable[[], Result]] = {"JAX": partial(peer, "flax", "sweep", BUILT_IN, 7)}
        programs |= {f"yatbox, {name}": partial(task, "sweep", 7, backend=name) for name in (self.backend, "go")}
        for name, runs in self.race("a sweep of 11 gains × 200 characters, compiled", "seconds", programs).items():
            print(f"  {name}: the first sweep, which compiles, takes {median(r['cold'] for r in runs):.2f} s")

    def attribution(self, title: str, name: str, theirs: Callable[[], Result], *arguments: str) -> None:
        ours = partial(yatbox, "attribute", *arguments, backend=self.backend)
        results = self.race(f"attribution {title}, from process start", "wall", {name: theirs, "yatbox": ours})
        require(abs(results[name][0]["logit"] - results["yatbox"][0]["logit"]) < 2e-2, "the logits differ")

    def attribute(self) -> None:
        theirs = partial(peer, "flax", "attribute", BUILT_IN, "ROMEO:\nWhat")
        self.attribution("on the built-in model", "JAX", theirs, "--prompt", "ROMEO:\nWhat")

    def remember(self) -> None:
        runs = [task("remember", self.corpus, backend=self.backend) for _ in range(self.rounds)]
        warm, cold, steps = (median(r[key] for r in runs) for key in ("seconds", "cold", "steps"))
        print(f"\n1,000 memories take {warm:.2f} s, or {cold:.2f} s with compilation; 50 training steps {steps:.2f} s")

    def cells(self) -> None:
        times = run(ROOT / ".tools" / "venv" / "bin" / "python", ROOT / "bench" / "cells.py", backend=self.backend)
        plot, attribution = times["plot"], times["attribution"]
        print(f"\na warm cell plots in {plot:.2f} s, and attributes and plots in {attribution:.2f} s")

    def memory(self) -> None:
        print()
        for name in ("training-memory", "analysis-memory"):
            readings = task(name, self.corpus, backend=self.backend)["mebibytes"]
            print(f"{name} after each 1,000 of 5,000: {', '.join(f'{r:.0f}' for r in readings)} MiB")
        text, path = self.corpus.read_text(), self.scratch / "text"
        for times in (1, 10):
            path.write_text(text * times)
            command = ("train", "--corpus", path, "--out", self.scratch / "model", "--force", "--steps", 20)
            memory = yatbox(*command, backend="go")["peak_mib"]
            path.write_text(text[:100_000] * times)
            wall = yatbox("peak", path, backend="go")["wall"]
            print(f"{times:2}× the text, on go: train peaks at {memory:.0f} MiB, and peak takes {wall:.1f} s")

    def gpt2(self) -> None:
        theirs = partial(peer, "lens", "attribute", FACT)
        self.attribution("on GPT-2", "TransformerLens", theirs, "--model", "gpt2", "--prompt", FACT)
        programs: dict[str, Callable[[], Result]] = {
            "TransformerLens": partial(peer, "lens", "trace", FACT, SUBJECT),
            "yatbox": partial(task, "trace", FACT, SUBJECT, backend=self.backend),
        }
        first, second = (runs[0] for runs in self.race("a full causal trace of GPT-2", "seconds", programs).values())
        require(abs(first["clean"] - second["clean"]) < 2e-3, "the answer's probability differs")

    def sae(self) -> None:
        post = self.corpus.parent / "post" / "model.json"
        task("activations", post if post.exists() else BUILT_IN, self.corpus, self.scratch, backend=self.backend)
        train, validation = self.scratch / "train", self.scratch / "validation"
        programs: dict[str, Callable[[], Result]] = {
            name: partial(peer, "saelens", "fit", train, self.scratch / name, normalize)
            for name, normalize in {"SAELens": "none", "SAELens, whitened": "covariance_whitening"}.items()
        }
        programs["yatbox"] = partial(task, "sae", train, self.scratch / "yatbox", backend=self.backend)
        for name in self.race("a TopK SAE on a million saved activations", "seconds", programs):
            judged = peer("saelens", "judge", validation, self.scratch / name)
            print(f"  {name}: explained variance {judged['explained_variance']:.4f}, {judged['dead']:.1%} dead")


def main() -> None:
    names = ["step", "train", "sweep", "attribute", "remember", "cells", "memory", "gpt2", "sae"]
    cache = os.environ.get("YATBOX_REFERENCE", Path.home() / ".cache" / "yatbox")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="xla:cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--corpus", type=Path, default=Path(cache) / "tinyshakespeare.txt")
    parser.add_argument("parts", nargs="*", choices=names, help="default: all")
    arguments = parser.parse_args()
    if not arguments.corpus.exists():
        parser.error(f"{arguments.corpus} is missing; `bin/yatbox eval` downloads tinyshakespeare")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.backend, arguments.rounds, arguments.corpus, Path(scratch))
        for name in arguments.parts or names:
            getattr(bench, name)()


if __name__ == "__main__":
    main()
