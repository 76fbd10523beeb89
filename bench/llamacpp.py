"""llama.cpp as a peer: GGUF files made by its own tools, and its own benchmark."""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

from programs import ROOT, Result, run

SOURCE = ROOT / ".tools" / "llama.cpp"
PROGRAMS = SOURCE / "build" / "bin"


def gguf(model: str, kind: str) -> Path:
    """A model from the Hub as BF16, or quantized from that. The file is made once."""
    path = ROOT / ".tools" / "gguf" / f"{Path(model).name}-{kind}.gguf"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        partial = path.with_suffix(".partial")
        command: list[str | Path]
        if kind == "BF16":
            from huggingface_hub import snapshot_download  # Only the peers' Python has it.

            folder = snapshot_download(model, allow_patterns=["*.json", "merges.txt", "model.safetensors"])
            command = [sys.executable, SOURCE / "convert_hf_to_gguf.py", folder, "--outtype", "bf16"]
            command += ["--outfile", partial]
        else:
            command = [PROGRAMS / "llama-quantize", gguf(model, "BF16"), partial, kind]
        subprocess.run(command, check=True, capture_output=True)
        partial.rename(path)
    return path


def timed(path: Path, prompt: int, generated: int) -> Result:
    """The median of three warm runs on every core. They take random tokens, and sample none."""
    result = run(
        PROGRAMS / "llama-bench", "-m", path, "-t", threads(), "-p", prompt, "-n", generated, "-r", 3, "-o", "jsonl"
    )
    return result | {"seconds": median(result["samples_ns"]) / 1e9}


def batched(path: Path, rows: int, prompt: int, generated: int) -> Result:
    """llama.cpp's own benchmark of a batch: so many rows each read a prompt, and then generate in step."""
    sizes = ("-c", rows * (prompt + generated), "-npp", prompt, "-ntg", generated, "-npl", f"{rows},{rows}")
    command = (PROGRAMS / "llama-batched-bench", "-m", path, "-t", threads(), *sizes, "--output-format", "jsonl")
    printed = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout
    warm = json.loads([line for line in printed.splitlines() if line.startswith("{")][-1])
    return {"seconds": warm["t"], "peak_mib": 0}


def completed_with_avx2(path: Path, prompt: str, generated: int) -> Result:
    """A greedy completion from the command line, by the build that uses nothing beyond AVX2."""
    command = (SOURCE / "build-avx2" / "bin" / "llama-completion", "-m", path, "-t", threads(), "-p", prompt)
    options = ("-n", generated, "-c", 2 * generated, "--temp", 0, "--ignore-eos", "-no-cnv", "--no-warmup")
    return run(*command, *options, prints_json=False)


def continued(path: Path, prompt: str, tokens: int, *options: str) -> str:
    """The greedy text after a prompt.

    On a busy machine the program can exit before it has printed all of that. Its timings come last, so a run without
    them is made again.
    """
    command = (PROGRAMS / "llama-completion", "-m", path, "-t", 1, "-p", prompt, "-n", tokens, "-c", 256, *options)
    quiet = ("--temp", 0, "--no-display-prompt", "--no-warmup")
    for _ in range(20):
        ran = subprocess.run(list(map(str, command + quiet)), check=True, capture_output=True, stdin=subprocess.DEVNULL)
        if b"total time" in ran.stderr:
            return ran.stdout.decode(errors="backslashreplace")
    raise RuntimeError(f"llama-completion never printed its timings for {path}")


def replied(path: Path, question: str, tokens: int) -> str:
    """The greedy reply to a user's turn, in the file's own chat template."""
    return continued(path, question, tokens, "--jinja", "--single-turn").strip().removesuffix("[end of text]").strip()


def threads() -> int:
    return len(os.sched_getaffinity(0))
