"""Teaching facts, by MEMIT and as slots."""

import json
from functools import partial

from harness import Bench, require
from programs import Result, peer, task, yatbox
from questions import questions

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"


def facts(bench: Bench) -> None:
    """From process start to the scores, with the keys' covariance already cached."""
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
        "seconds for each of 100 facts taught to GPT-2, and judged",
        "each",
        {"MEMIT": partial(taught, "memit", 100), "slots": partial(taught, "slots", 100)},
    )


def conversation(bench: Bench) -> None:
    """Questions taught to a chat model, one and many, and what holding many names costs generation."""
    source, count = bench.corpus.parent / "counterfact-10k.json", 48
    if not source.exists():
        print(f"\nquestions are not timed: {source} is missing")
        return
    asked, patch = bench.scratch / "questions.jsonl", bench.scratch / "questions.patch"
    asked.write_text("".join(json.dumps(fact) + "\n" for fact in questions(source)))

    def taught(count: int) -> Result:
        patch.unlink(missing_ok=True)
        result = task("teach", asked, CHAT, 0, count, patch, backend=bench.backend)
        require(result["held"] >= 0.9 * count, f"too few of {count} facts hold")
        return result

    fact = ["--prompt", "Where was {} born?", "--subject", "Bill Clinton", "--answer", "Oslo"]
    flags = ["--model", CHAT, "--method", "slots", "--out", str(bench.scratch / "one.patch"), "--force"]
    command = partial(yatbox, "edit", *flags, *fact, backend=bench.backend)
    command()
    bench.race(
        "processor time of a second fact, from process start",
        "cpu",
        {"taught and checked": partial(taught, 1), "edit, which also judges it": command},
    )
    bench.race(
        f"fitting {count} facts",
        "seconds",
        {
            f"PyTorch, {dtype}": partial(peer, "facts", CHAT, 14, asked, count, dtype)
            for dtype in ("float32", "bfloat16")
        }
        | {"yatbox": partial(taught, count)},
    )
    ratios = task("slowdown", source, "gpt2", backend=bench.backend)
    print("\nGPT-2's time to generate with a slot for every subject, as a multiple")
    print(f"  {ratios['median']:.3f} ({ratios['least']:.3f} to {ratios['most']:.3f})")


PARTS = [facts, conversation]
