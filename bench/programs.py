"""Starting yatbox and its peers, and measuring their processes."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BUILT_IN = ROOT / "yat" / "shakespeare.safetensors"

Result = dict[str, Any]


def run(
    *command: object, backend: str = "auto", given: object = None, variables: dict[str, str] | None = None
) -> Result:
    """Return the JSON object that a program prints last, with its wall time and peak memory."""
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        stdin.write(json.dumps(given).encode())
        stdin.seek(0)
        began = time.perf_counter()
        environment = os.environ | {"YATBOX_BACKEND": backend} | (variables or {})
        process = subprocess.Popen(list(map(str, command)), stdin=stdin, stdout=stdout, stderr=stderr, env=environment)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - began
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode != 0:
            raise RuntimeError(f"{command} failed:\n{stderr.read().decode()}")
        result: Result = json.loads(stdout.readlines()[-1])
    return result | {"wall": wall, "peak_mib": usage.ru_maxrss / 1024}


def yatbox(*arguments: object, backend: str = "auto") -> Result:
    return run(ROOT / "bin" / "yatbox", *arguments, "--json", backend=backend)


def task(*arguments: object, backend: str = "auto", given: object = None) -> Result:
    return run(ROOT / "bin" / "yatbox-bench", *arguments, backend=backend, given=given)


def peer(name: str, *arguments: object, given: object = None) -> Result:
    # JAX's CUDA plugin pins other NVIDIA libraries than PyTorch does, so only JAX sees those that `make gpu` installs.
    variables = {"PYTHONPATH": str(ROOT / "lib" / "go-xla")} if name == "flax" else {}
    return run(sys.executable, ROOT / "bench" / f"peer_{name}.py", *arguments, given=given, variables=variables)
