"""Refitting SmolLM2-135M's MLPs, against training a transcoder."""

import os
import subprocess
from functools import partial
from pathlib import Path

from harness import Bench, Programs
from programs import ROOT, peer, task, yatbox

TOKENS = int(os.environ.get("YATBOX_REFIT_TOKENS", "100000"))
LAYERS, RATES = (3, 15, 26), (0.001, 0.003, 0.01)


def refit(bench: Bench) -> None:
    task("record-ffns", bench.scratch, TOKENS, LAYERS[0], backend=bench.backend)
    programs: Programs = {
        "sparsify, 3 epochs": partial(peer, "transcoder", bench.scratch, LAYERS[0], RATES[1]),
        "yatbox, the solve": partial(task, "refit", bench.scratch, LAYERS[0], 0, backend=bench.backend),
    }
    bench.race(f"4,096 slots for one MLP, from {TOKENS:,} recorded tokens", "seconds", programs)


def refit_quality(bench: Bench) -> None:
    folder = bench.scratch / "layers"
    folder.mkdir()
    task("record-ffns", folder, TOKENS, *LAYERS, backend=bench.backend)
    print("\nunexplained variance on held-out text")
    for layer in LAYERS:
        solved, stepped = (task("refit", folder, layer, epochs, backend=bench.backend) for epochs in (0, 3))
        tuned, rate = min((peer("transcoder", folder, layer, rate)["test"], rate) for rate in RATES)
        print(
            f"  layer {layer}: linear {solved['linear']:.3f}, the solve {solved['test']:.3f}, "
            f"with 3 epochs {stepped['test']:.3f}; sparsify {tuned:.3f} at the rate {rate}; "
            f"key to passage {solved['cosine']:.2f}, and then {stepped['cosine']:.2f}"
        )


def refit_memory(bench: Bench) -> None:
    model, out = "HuggingFaceTB/SmolLM2-135M", bench.scratch / "refit"
    root = subprocess.check_output(["go", "env", "GOROOT"], cwd=ROOT, text=True).strip()
    text = Path(root) / "src" / "testdata" / "Isaac.Newton-Opticks.txt"
    r = yatbox("refit", "--model", model, "--corpus", text, "--tokens", TOKENS, "--out", out, backend=bench.backend)
    print(f"\nall 30 layers take {r['wall']:.0f} s and {r['peak_mib']:.0f} MiB")
    print(f"  the loss is {r['loss']:.3f}, and {r['replaced_loss']:.3f} with all replaced and nothing added back")
    r = task("cite", out, backend=bench.backend)
    print(f"  with it added back, no logit moves by more than {r['moved']:.1e}")
    print(f"  the cited passages matter more than other slots that fire after {r['wins']} of {r['prompts']} prompts")


PARTS = [refit, refit_quality, refit_memory]
