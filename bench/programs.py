"""Starting yatbox and its peers, and measuring their processes."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import urlopen

ROOT = Path(__file__).resolve().parent.parent
BUILT_IN = ROOT / "yat" / "shakespeare.safetensors"

Result = dict[str, Any]


def run(
    *command: object,
    backend: str = "auto",
    given: object = None,
    variables: dict[str, str] | None = None,
    prints_json: bool = True,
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
        result: Result = json.loads(stdout.readlines()[-1]) if prints_json else {}
    return result | {"wall": wall, "cpu": usage.ru_utime + usage.ru_stime, "peak_mib": usage.ru_maxrss / 1024}


def yatbox(*arguments: object, backend: str = "auto") -> Result:
    return run(ROOT / "bin" / "yatbox", *arguments, "--json", backend=backend)


@contextmanager
def serving(*arguments: object, backend: str = "auto") -> Iterator[Result]:
    """Run yatbox serve, with its reading of the corpus paused, and give the settings of an OpenAI client."""
    command = [ROOT / "bin" / "yatbox", "serve", "--port", 0, "--backend", backend, "--json", *arguments]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            link = json.loads(server.stdout.readline())
            urlopen(link["url"].replace("/?", "/api/index?"), b'{"pause": true}').close()
            yield {"base_url": link["url"].partition("?")[0] + "v1", "api_key": link["token"], "max_retries": 0}
        finally:
            server.terminate()


def task(*arguments: object, backend: str = "auto", given: object = None) -> Result:
    return run(ROOT / "bin" / "yatbox-bench", *arguments, backend=backend, given=given)


def peer(name: str, *arguments: object, given: object = None) -> Result:
    # JAX's CUDA plugin pins other NVIDIA libraries than PyTorch does, so only JAX sees those that `make gpu` installs.
    variables = {"PYTHONPATH": str(ROOT / "lib" / "go-xla")} if name == "flax" else {}
    return run(sys.executable, ROOT / "bench" / f"peer_{name}.py", *arguments, given=given, variables=variables)
