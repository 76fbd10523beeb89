"""Teaching facts, by MEMIT and as slots."""

from functools import partial

from harness import Bench, require
from programs import Result, task


def facts(bench: Bench) -> None:
    """From process start to the scores, with the keys' covariance already cached. A round takes ten minutes."""
    source = bench.corpus.parent / "counterfact-10k.json"
    if not source.exists():
        print(f"\nfacts are not timed: {source} is missing")
        return

    def taught(method: str, count: int) -> Result:
        result = task("facts", source, "gpt2", method, 0, count, bench.scratch / "patch", backend=bench.backend)
        require(count == 1 or result["after"]["top"] >= 90, f"{method} taught too few of {count} facts")
        return result | {"each": result["wall"] / count}

    taught("memit", 1)
    bench.race(
        "seconds for each fact taught to GPT-2",
        "each",
        {"MEMIT, 100 facts": partial(taught, "memit", 100), "slots, 1,000 facts": partial(taught, "slots", 1000)},
    )


PARTS = [facts]
