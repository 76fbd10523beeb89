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
        print(f"\nthe explorer on {name}: the library's call, and a request when idle and when indexing")
        for verb, times in result["seconds"].items():
            library = times["library"]
            print(
                f"  {verb:26}{1000 * library:8.2f} ms{times['idle'] / library:8.2f}×{times['indexing'] / library:8.2f}×"
            )
        print(f"  {result['indexed']} tokens indexed meanwhile; 5 slider moves compiled {result['compiled']} programs")


PARTS = [serve]
