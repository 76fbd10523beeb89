"""Run yatbox and its peers in turn on the same work, and print medians and ratios.

Close everything else first: the programs compete for the same cores.
"""

import argparse
import importlib
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness import Bench


def find_parts() -> dict[str, Callable[[Bench], None]]:
    """Each part_*.py lists its parts in PARTS. A part goes by its function's name."""
    modules = (importlib.import_module(path.stem) for path in sorted(Path(__file__).parent.glob("part_*.py")))
    return {part.__name__.replace("_", "-"): part for module in modules for part in module.PARTS}


def main() -> None:
    parts = find_parts()
    cache = os.environ.get("YATBOX_REFERENCE", Path.home() / ".cache" / "yatbox")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--corpus", type=Path, default=Path(cache) / "tinyshakespeare.txt")
    parser.add_argument("parts", nargs="*", choices=list(parts), help="default: all")
    arguments = parser.parse_args()
    if not arguments.corpus.exists():
        parser.error(f"{arguments.corpus} is missing; `bin/yatbox eval` downloads tinyshakespeare")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.backend, arguments.rounds, arguments.corpus, Path(scratch))
        for name in arguments.parts or parts:
            began = time.perf_counter()
            parts[name](bench)
            print(f"  ({name} took {time.perf_counter() - began:.0f} s)")


if __name__ == "__main__":
    main()
