"""Analysis of the built-in model, and the memory of long runs."""

from functools import partial
from statistics import median

from harness import Bench, Programs, require
from programs import BUILT_IN, ROOT, peer, run, task, yatbox


def sweep(bench: Bench) -> None:
    programs: Programs = {"JAX": partial(peer, "flax", "sweep", BUILT_IN, 7)}
    programs |= {f"yatbox, {name}": partial(task, "sweep", 7, backend=name) for name in bench.backends}
    for name, runs in bench.race("a sweep of 11 gains × 200 characters, compiled", "seconds", programs).items():
        print(f"  {name}: the first sweep, which compiles, takes {median(r['cold'] for r in runs):.2f} s")


def attribute(bench: Bench) -> None:
    theirs = partial(peer, "flax", "attribute", BUILT_IN, "ROMEO:\nWhat")
    ours = partial(yatbox, "attribute", "--prompt", "ROMEO:\nWhat", backend=bench.backend)
    results = bench.race(
        "attribution on the built-in model, from process start", "wall", {"JAX": theirs, "yatbox": ours}
    )
    require(abs(results["JAX"][0]["logit"] - results["yatbox"][0]["logit"]) < 2e-2, "the logits differ")


def remember(bench: Bench) -> None:
    runs = [task("remember", bench.corpus, backend=bench.backend) for _ in range(bench.rounds)]
    warm, cold, steps = (median(r[key] for r in runs) for key in ("seconds", "cold", "steps"))
    print(f"\n1,000 memories take {warm:.2f} s, or {cold:.2f} s with compilation; 50 training steps {steps:.2f} s")


def cells(bench: Bench) -> None:
    times = run(ROOT / ".tools" / "venv" / "bin" / "python", ROOT / "bench" / "cells.py", backend=bench.backend)
    plot, attribution = times["plot"], times["attribution"]
    print(f"\na warm cell plots in {plot:.2f} s, and attributes and plots in {attribution:.2f} s")


def memory(bench: Bench) -> None:
    print()
    for name in ("training-memory", "analysis-memory"):
        readings = task(name, bench.corpus, backend=bench.backend)["mebibytes"]
        print(f"{name} after each 1,000 of 5,000: {', '.join(f'{r:.0f}' for r in readings)} MiB")
    text, path = bench.corpus.read_text(), bench.scratch / "text"
    for times in (1, 10):
        path.write_text(text[:100_000] * times)
        wall = yatbox("peak", path, backend="go")["wall"]
        print(f"{times:2}× the text, on go: peak takes {wall:.1f} s")


def sae(bench: Bench) -> None:
    post = bench.corpus.parent / "post" / "model.json"
    task("activations", post if post.exists() else BUILT_IN, bench.corpus, bench.scratch, backend=bench.backend)
    train, validation = bench.scratch / "train", bench.scratch / "validation"
    programs: Programs = {
        name: partial(peer, "saelens", "fit", train, bench.scratch / name, normalize)
        for name, normalize in {"SAELens": "none", "SAELens, whitened": "covariance_whitening"}.items()
    }
    programs["yatbox"] = partial(task, "sae", train, bench.scratch / "yatbox", backend=bench.backend)
    for name in bench.race("a TopK SAE on a million saved activations", "seconds", programs):
        judged = peer("saelens", "judge", validation, bench.scratch / name)
        print(f"  {name}: explained variance {judged['explained_variance']:.4f}, {judged['dead']:.1%} dead")


PARTS = [sweep, attribute, remember, cells, memory, sae]
