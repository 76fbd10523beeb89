"""How long each verb takes a user: from the command line, from the page's server, and in a notebook."""

import json
import os
import time
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from harness import Bench
from programs import ROOT, Result, run, serving, yatbox

PROMPT = "The capital of Japan is the city of"
FACT = {"prompt": "The Eiffel Tower is in the city of", "subject": "Eiffel Tower", "answer": "Rome"}


def requests(text: str) -> dict[str, Result]:
    """Those that take --corpus or a text get about 1,000 tokens."""
    return {
        "tokens": {"prompt": PROMPT},
        "generate": {"prompt": PROMPT, "tokens": 64, "temperature": 0},
        "attribute": {"prompt": PROMPT},
        "attention": {"prompt": PROMPT},
        "activations": {"prompt": PROMPT, "slots": [1]},
        "read": {"layer": 12, "slots": [7]},
        "lens": {"prompt": PROMPT},
        "graph": {"prompt": PROMPT},
        "trace": {"prompt": PROMPT, "subject": "Japan"},
        "eval": {"corpus": 12 * text},
        "peak": {"text": text},
        "contexts": {"corpus": text, "layer": 12, "slots": [7], "loss_tokens": 128},
        "edit": FACT,
    }


def command_seconds(bench: Bench, model: str, verb: str, request: Result) -> Result:
    arguments: list[object] = ["--out", bench.scratch / "patch", "--force"] if verb == "edit" else []
    for key, value in request.items():
        flag = ["--" + key.replace("slots", "slot").replace("_", "-")] if key != "text" else []
        if key in ("corpus", "text"):
            (bench.scratch / key).write_text(value, encoding="utf-8")
        arguments += [
            *flag,
            bench.scratch / key if key in ("corpus", "text") else value[0] if key == "slots" else value,
        ]
    return yatbox(verb, "--model", model, *arguments, backend=bench.backend)


def page_seconds(client: Result, verb: str, request: Result) -> str:
    address = client["base_url"].removesuffix("v1") + f"api/{verb}?token={client['api_key']}"
    began = time.perf_counter()
    try:
        with urlopen(Request(address, json.dumps(request).encode())) as response:
            response.read()
    except HTTPError as refusal:
        return f"status {refusal.code}"
    return f"{time.perf_counter() - began:.2f}"


def time_verbs(bench: Bench, model: str) -> None:
    asked = requests(bench.corpus.read_text(encoding="utf-8")[:3400])
    asked = {verb: asked[verb] for verb in os.environ.get("VERBS", " ".join(asked)).split()}  # or only some
    print(f"\nseconds on {model}: a command, the same again, its peak GiB, a request, and the same again")
    commands = {verb: [command_seconds(bench, model, verb, asked[verb]) for _ in range(2)] for verb in asked}
    with serving("--model", model, backend=bench.backend) as client:
        for verb, (first, again) in commands.items():
            page = "".join(f"{page_seconds(client, verb, asked[verb]):>12}" for _ in range(2))
            peak = max(first["peak_mib"], again["peak_mib"]) / 1024
            print(f"  {verb:14}{first['wall']:8.2f}{again['wall']:8.2f}{peak:8.2f}{page}")
    cells = run(ROOT / ".tools" / "venv" / "bin" / "python", ROOT / "bench" / "cells.py", model, backend=bench.backend)
    print("  a notebook's cell: " + ", ".join(f"{name} {cells[name]:.2f}" for name in ("attribution", "generation")))


def verbs(bench: Bench) -> None:
    time_verbs(bench, "HuggingFaceTB/SmolLM2-135M")


def verbs_large(bench: Bench) -> None:
    time_verbs(bench, "HuggingFaceTB/SmolLM2-1.7B-Instruct")


PARTS = [verbs, verbs_large]
