"""What one of the explorer's requests costs over its library call."""

from harness import Bench
from programs import BUILT_IN, task

MODELS = {
    "the built-in model": (BUILT_IN, "ROMEO:\nGood morrow, my lo"),
    "SmolLM2-135M": ("HuggingFaceTB/SmolLM2-135M", "The capital of Japan is the city of"),
}


def serve(bench: Bench) -> None:
    for name, (model, prompt) in MODELS.items():
        result = task("serve", model, bench.corpus, prompt, backend=bench.backend)
        print(f"\nthe explorer on {name}: the library's call, and a request when idle, indexing and sampling")
        for verb, times in result["seconds"].items():
            ratios = "".join(f"{times[how] / times['library']:8.2f}×" for how in ("idle", "indexing", "sampling"))
            print(f"  {verb:26}{1000 * times['library']:8.2f} ms{ratios}")
        for how in ("indexing", "sampling"):
            print("  {}: at the end, {Done} of {Total} in the stage {Stage!r}".format(how, **result[how]))
        print(f"  5 slider moves compiled {result['compiled']} programs")


PARTS = [serve]
