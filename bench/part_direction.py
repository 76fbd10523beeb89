"""Probes."""

from functools import partial

import kinds
from harness import Bench, Programs, require
from programs import peer, yatbox


def probe(bench: Bench, hundreds: int = 10) -> None:
    model, examples = "HuggingFaceTB/SmolLM2-135M", kinds.write(bench.scratch / "kinds.jsonl", range(hundreds))
    programs: Programs = {
        "transformers, scikit-learn": partial(peer, "probe", model, examples, "float32", 5),
        "the same in bfloat16": partial(peer, "probe", model, examples, "bfloat16", 5),
        "one fit and no control": partial(peer, "probe", model, examples, "float32", 1),
    }
    programs["yatbox"] = partial(yatbox, "direction", "--model", model, "--examples", examples, backend=bench.backend)
    results = bench.race(f"a probe for every layer on {100 * hundreds} texts, from process start", "wall", programs)
    accuracies = [results[name][0]["accuracy"] for name in ("transformers, scikit-learn", "yatbox")]
    print("  the best layer's accuracy is {:.3f} there, and {:.3f} here".format(*accuracies))
    require(accuracies[1] > accuracies[0] - 0.02, "the probe is less accurate")


PARTS = [probe]
