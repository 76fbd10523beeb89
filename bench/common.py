"""What the peers share: reading a yatbox model file, the corpus, and timing."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

Floats = NDArray[np.float32]
Ids = NDArray[np.int32]


@dataclass
class Weights:
    """A character model with Yat FFNs, as docs/formats.md describes it."""

    tensors: dict[str, Floats]
    alphabet: str
    layers: int
    heads: int
    context: int

    @classmethod
    def load(cls, path: str) -> "Weights":
        with safe_open(path, "np") as file:
            header = json.loads(file.metadata()["yatbox"])
            names = [name for name in file.keys() if not name.startswith("attachments/")]  # noqa: SIM118
            tensors = {name: file.get_tensor(name) for name in names}
        config = header["config"]
        return cls(tensors, header["tokenizer"]["characters"], config["layers"], config["heads"], config["context"])

    def encode(self, text: str) -> Ids:
        ids = {char: i for i, char in enumerate(self.alphabet)}
        return np.array([ids[char] for char in text], dtype=np.int32)

    def split(self, corpus: str) -> tuple[Ids, Ids]:
        """Return the training and validation tokens of a text file."""
        ids = self.encode(Path(corpus).read_text(encoding="utf-8"))
        cut = len(ids) * 9 // 10
        return ids[:cut], ids[cut:]


def random_windows(ids: Ids, rng: np.random.Generator, rows: int, length: int) -> Ids:
    starts = rng.integers(0, len(ids) - length, rows)
    return ids[starts[:, None] + np.arange(length + 1)]


def median_seconds(work: Callable[[], object], warm_up: int, repeats: int) -> float:
    times = []
    for _ in range(warm_up + repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return median(times[warm_up:])


def report(**fields: object) -> None:
    print(json.dumps(fields))
