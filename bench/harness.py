"""What the parts of the benchmark share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from programs import Result

Programs = dict[str, Callable[[], Result]]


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

    @property
    def backends(self) -> tuple[str, str]:
        """For the parts that compare XLA with the Go backend."""
        return "xla:cpu" if self.backend == "auto" else self.backend, "go"

    def race(self, title: str, field: str, programs: Programs) -> dict[str, list[Result]]:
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
