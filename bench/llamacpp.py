"""llama.cpp as a peer: GGUF files made by its own tools, and its own benchmark."""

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
    threads = len(os.sched_getaffinity(0))
    result = run(
        PROGRAMS / "llama-bench", "-m", path, "-t", threads, "-p", prompt, "-n", generated, "-r", 3, "-o", "jsonl"
    )
    return result | {"seconds": median(result["samples_ns"]) / 1e9}
