"""Check yatbox on a GPU. `make gpu-kit` puts this file in a folder with all that it needs but CUDA's plugin.

Logits are compared with those that transformers gave, and every kind of program with the Go backend's result.
"""

import json
import math
import os
import random
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

KIT = Path(__file__).resolve().parent
GPU = "xla:cuda"
LINE = "--prompt 'To be, or not to b'"
TINY = f"--model {shlex.quote(str(KIT / 'models' / 'tiny-gpt2'))}"
HALF = f"--model {shlex.quote(str(KIT / 'models' / 'tiny-llama'))}"
FACT = "--prompt 'Here comes York' --subject York"
TRAIN = "train --corpus text.txt --layers 1 --width 32 --context 32 --steps 20"
OWN = "--model own.safetensors --corpus text.txt"

# A command, the field of its JSON to compare, and by how much it may differ. Training is in
# bfloat16, and cuts its batches otherwise, so it ends only near where it does on a CPU.
COMMANDS = [
    (f"attribute {LINE}", "value", 1e-4),
    (f"attention {LINE}", "pattern", 1e-4),
    (f"lens {LINE}", "probability", 1e-4),
    (f"generate {LINE} --temperature 0 --tokens 12 --amplify 2:212=5", "text", 0),
    (f"generate {LINE} {HALF} --temperature 0 --tokens 12", "probability", 1e-3),
    (f"generate {LINE} {HALF} --temperature 1 --tokens 12", "text", 0),
    (f"remember {TINY} --prompt 'To be' --text the --corpus text.txt --out taught.patch", "held", 0),
    (f"graph {LINE} --nodes 10", "explained", 1e-3),
    (f"trace {FACT}", "residual", 1e-3),
    ("circuit --task task.jsonl --nodes 5 --sizes 5", "faithfulness", 1e-3),
    ("intervene --task task.jsonl --over heads", "effect", 1e-3),
    (f"edit {FACT} --answer k --layers 1 --method rome --covariance text.txt --out fact.patch", "efficacy", 0),
    (f"{TRAIN} --out own.safetensors", "val_loss", 0.1),
    (f"eval {OWN}", "val_loss", 0.1),
    (f"prototypes {OWN} --tokens 2000", "typical", 0.1),
    (f"sae {OWN} --tokens 20000 --out sae", "explained_variance", 0.02),
]
ON_TWO = [COMMANDS[0], COMMANDS[4], (f"{TRAIN} --out two.safetensors", "val_loss", 0.1)]


class Failure(Exception):
    pass


class Runner:
    """Runs commands on one backend, in a folder of its own."""

    def __init__(self, backend: str, folder: Path) -> None:
        self.backend, self.folder = backend, folder
        shutil.copytree(KIT / "models", folder)  # An adapter looks for its base in the working folder.
        words = ["the", "town", "council", "met", "on", "a", "day", "and", "we", "went", "to", "see", "it"]
        (folder / "text.txt").write_text(" ".join(random.Random(0).choices(words, k=6000)))
        pairs = [
            {"clean": f"{word}, my lor", "corrupt": f"{word}, my lov", "answer": "d", "wrong": "e"}
            for word in ("Yes", "Aye", "Nay", "Why", "Now", "But", "And", "Sir")
        ]
        (folder / "task.jsonl").write_text("\n".join(map(json.dumps, pairs)))

    def __call__(self, command: str, field: str) -> list[object]:
        arguments = [str(KIT / "yatbox"), *shlex.split(command), "--json", "--backend", self.backend]
        done = subprocess.run(arguments, cwd=self.folder, capture_output=True, text=True)
        if done.returncode:
            raise Failure(f"on {self.backend}: {done.stderr.strip()[-500:]}")
        return list(values(json.loads(done.stdout), field))


def values(result: object, field: str, within: bool = False) -> Iterator[object]:
    """All that lies under a field, at any depth."""
    if isinstance(result, dict):
        for name, inner in result.items():
            yield from values(inner, field, name == field)
    elif isinstance(result, list):
        for inner in result:
            yield from values(inner, field, within)
    elif within:
        yield result


def compare(got: list[Any], want: list[Any], tolerance: float) -> None:
    if not want or len(got) != len(want):
        raise Failure(f"{len(got)} values, and the reference has {len(want)}")
    for ours, theirs in zip(got, want, strict=True):
        if ours != theirs and not (tolerance and abs(ours - theirs) <= tolerance):
            raise Failure(f"got {ours!r}, want {theirs!r} within {tolerance}")


def checks(gpu: Runner, cpu: Runner) -> Iterator[tuple[str, Callable[[], None]]]:
    def same_logit(model: Path, text: str, logits: list[float]) -> None:
        best = max(logits)
        prompt = text.replace("\\", "\\\\")
        arguments = ["attribute", f"--model={model}", f"--prompt={prompt}", f"--token=id:{logits.index(best)}"]
        got: list[Any] = gpu(shlex.join(arguments), "logit")
        config = model / "config.json"
        if cap := config.exists() and json.loads(config.read_text()).get("final_logit_softcapping"):
            got = [cap * math.tanh(logit / cap) for logit in got]  # An attribution is of the logit before the cap.
        # A GPU keeps 16 bits of what it multiplies by bfloat16, so the error grows with the logit.
        compare(got, [best], 1e-4 * max(1, abs(best)))

    def same_result(command: str, field: str, tolerance: float) -> None:
        compare(gpu(command, field), cpu(command, field), tolerance)

    def same_on_two(command: str, field: str, tolerance: float) -> None:
        compare(gpu(f"{command} --devices 2", field), cpu(command, field), tolerance)

    def training_repeats() -> None:
        first, second = (gpu(f"{TRAIN} --out {name}.safetensors", "val_loss") for name in "ab")
        compare(first, second, 0)

    for expected in sorted(KIT.glob("models/*/expected.json")):
        cases = json.loads(expected.read_text())
        if isinstance(cases, dict):  # The post's model, as its float64 run saw it.
            case = cases["prompts"][0]
            yield (
                "the post's model",
                partial(same_logit, expected.with_name("model.json"), case["prompt"], case["logits"]),
            )
        else:
            case = max(cases, key=lambda case: len(case["ids"]))
            model = expected.parent if any(expected.parent.glob("*config.json")) else expected.with_name("model.gguf")
            yield expected.parent.name, partial(same_logit, model, case["text"], case["logits"])
    for command, field, tolerance in COMMANDS:
        yield command.split()[0], partial(same_result, command, field, tolerance)
    yield "training repeats", training_repeats
    if count_gpus() > 1:
        for command, field, tolerance in ON_TWO:
            yield f"{command.split()[0]} on two", partial(same_on_two, command, field, tolerance)


def count_gpus() -> int:
    if not shutil.which("nvidia-smi"):
        return 0
    return subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True).stdout.count("\n")


def find_plugins() -> None:
    # An installed JAX brings the plugin with it.
    places = [
        KIT.parent.parent / "lib" / "go-xla",
        Path.home() / ".local" / "lib" / "go-xla",
        sysconfig.get_path("purelib"),
    ]
    os.environ.setdefault("PJRT_PLUGIN_LIBRARY_PATH", os.pathsep.join(map(str, places)))


def main() -> None:
    find_plugins()
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["YATBOX_CACHE"] = scratch
        gpu, cpu = Runner(GPU, Path(scratch, "gpu")), Runner("go", Path(scratch, "cpu"))
        try:
            gpu("doctor", "")
        except Failure as failure:
            sys.exit(str(failure))
        for name, check in checks(gpu, cpu):
            start, verdict = time.monotonic(), "ok"
            try:
                check()
            except Failure as failure:
                failed, verdict = True, f"FAILED: {failure}"
            print(f"{name:18}{time.monotonic() - start:6.1f} s  {verdict}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
