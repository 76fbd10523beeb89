"""Time yatbox against transformers on a GPU, with random checkpoints of real shapes.

It builds each checkpoint on the card, checks yatbox's logit against transformers' in float32, and prints a table.
It needs PyTorch and transformers. Usage: gpu_speed.py [SHAPE...], of 1B, 8B and tiny; tiny also runs on a CPU.
"""

import gc
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import torch
from gpu import GPU, KIT, find_plugins
from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM

# The shapes of Llama 3.2 1B and Llama 3.1 8B, as width, slots, layers, heads, heads of keys, and vocabulary.
SHAPES = {
    "tiny": (64, 128, 4, 4, 2, 512),
    "1B": (2048, 8192, 16, 32, 8, 128256),
    "8B": (4096, 14336, 32, 32, 8, 128256),
}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BACKEND = GPU if DEVICE == "cuda" else "go"
CLIENTS, NEW_TOKENS, RECORDED = 32, 64, (64, 125)
LETTERS = "etaoinshr"
Json = dict[str, Any]


def warm(work: Callable[[], object]) -> float:
    """The seconds of the better of two runs, after one that compiles."""
    return min([seconds(work) for _ in range(3)][1:])


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - began


def build(shape: str, folder: Path) -> LlamaForCausalLM:
    width, slots, layers, heads, groups, vocabulary = SHAPES[shape]
    sizes = {"hidden_size": width, "intermediate_size": slots, "num_hidden_layers": layers, "vocab_size": vocabulary}
    config = LlamaConfig(**sizes, num_attention_heads=heads, num_key_value_heads=groups, max_position_embeddings=4096)
    torch.manual_seed(0)
    with torch.device(DEVICE):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    model.save_pretrained(folder)
    shutil.copy(KIT / "models" / "tiny-llama" / "tokenizer.json", folder)
    return model


@torch.no_grad()
def measure_peer(model: LlamaForCausalLM, ids: list[int]) -> tuple[dict[str, float], list[float]]:
    """Uncompiled transformers' seconds in bfloat16, and its logits after the ids in float32."""

    def generate(rows: int) -> None:
        prompts = torch.tensor([ids] * rows, device=DEVICE)
        model.generate(prompts, max_new_tokens=NEW_TOKENS, min_new_tokens=NEW_TOKENS, do_sample=False, pad_token_id=0)

    texts = torch.randint(10, 200, RECORDED, device=DEVICE)
    times = {
        "one": warm(partial(generate, 1)),
        "many": warm(partial(generate, CLIENTS)),
        "record": warm(lambda: model.model(texts).last_hidden_state[:, -1].cpu()),
    }
    logits: list[float] = model.float()(torch.tensor([ids], device=DEVICE)).logits[0, -1].tolist()
    return times, logits


@contextmanager
def serving(folder: Path, *flags: str) -> Iterator[Callable[[str, Json], bytes]]:
    command = [str(KIT / "yatbox"), "serve", "--model", str(folder), "--port", "0", "--json", "--backend", BACKEND]
    with subprocess.Popen([*command, *flags], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            link = json.loads(server.stdout.readline())

            def ask(verb: str, body: Json) -> bytes:
                url = f"{link['url'].partition('?')[0]}api/{verb}"
                request = Request(url, json.dumps(body).encode(), {"Authorization": f"Bearer {link['token']}"})
                with urlopen(request) as response:
                    answer: bytes = response.read()
                return answer

            ask("index", {"pause": True})
            yield ask
        finally:
            server.terminate()


def reply(ask: Callable[[str, Json], bytes], ids: list[int], client: int) -> None:
    change = {"kind": "slot", "layer": client % 4, "index": client, "gain": 3}
    ask("generate", {"token_ids": ids, "tokens": NEW_TOKENS, "temperature": 0, "endless": True, "changes": [change]})


def prompts_to_record(ask: Callable[[str, Json], bytes]) -> list[str]:
    """Random texts of about the length that the peer records."""
    count, length = RECORDED
    rng = random.Random(0)
    sample = "".join(rng.choices(LETTERS, k=200))
    letters = length * len(sample) // len(json.loads(ask("tokens", {"prompt": sample}))["tokens"])
    return ["".join(rng.choices(LETTERS, k=letters)) for _ in range(count)]


def logit_error(ask: Callable[[str, Json], bytes], ids: list[int], logits: list[float]) -> float:
    def logit(token: int) -> float:
        return float(json.loads(ask("attribute", {"token_ids": ids, "token_id": token}))["logit"])

    return max(abs(logit(token) - logits[token]) for token in range(10, 14))


def first_edit(folder: Path, method: str, limit: float) -> str:
    """A random model has no facts to change, so this counts the time and not whether the edit holds."""
    fact = ["--prompt", "Here comes York", "--subject", "York", "--answer", "k", "--method", method]
    command = [str(KIT / "yatbox"), "edit", "--model", str(folder), *fact, "--out", str(folder / f"{method}.patch")]
    try:
        work = partial(subprocess.run, [*command, "--backend", BACKEND], capture_output=True, text=True, timeout=limit)
        began, done = time.perf_counter(), work()
    except subprocess.TimeoutExpired:
        return f"over {limit:.0f} s"
    ending = f"; it ended with: {done.stderr.strip().splitlines()[-1][:70]}" if done.returncode else ""
    return f"{time.perf_counter() - began:.1f} s{ending}"


def compare(shape: str, folder: Path) -> bool:
    """Print a shape's table, and return whether its logits are right."""
    ids = random.Random(0).choices(range(10, 200), k=12)
    peer, logits = measure_peer(build(shape, folder), ids)
    gc.collect()
    torch.cuda.empty_cache()

    def row(work: str, ours: str) -> None:
        print(f"{shape:5}{work:38}{ours}", flush=True)

    def rate(work: str, tokens: int, ours: float, theirs: float) -> None:
        row(work, f"{tokens / ours:8.0f} tokens/s, {theirs / ours:5.2f} times transformers")

    recorded = RECORDED[0] * RECORDED[1]
    with serving(folder) as ask, ThreadPoolExecutor(CLIENTS) as pool:
        error = logit_error(ask, ids, logits)
        row("a logit's error", f"{error:.1e}")
        rate("one row", NEW_TOKENS, warm(partial(reply, ask, ids, 0)), peer["one"])
        many = warm(lambda: list(pool.map(partial(reply, ask, ids), range(CLIENTS))))
        rate(f"{CLIENTS} clients, each with its own gain", CLIENTS * NEW_TOKENS, many, peer["many"])
        record = {"prompts": prompts_to_record(ask)}
        rate("recording", recorded, warm(partial(ask, "record?file=out", record)), peer["record"])
        row("attribute", f"{1000 * warm(partial(ask, 'attribute', {'token_ids': ids})):.0f} ms")
        row("graph, by the exact lens", f"{warm(partial(ask, 'graph', {'token_ids': ids, 'lens': 'exact'})):.2f} s")
    with serving(folder, "--precision", "bfloat16") as ask:
        rough_error = logit_error(ask, ids, logits)
        row("a logit's error in bfloat16", f"{rough_error:.1e}")
        rate("recording in bfloat16", recorded, warm(partial(ask, "record?file=out", record)), peer["record"])
    row("a first fact", first_edit(folder, "slots", 30))
    row("a first ROME edit", first_edit(folder, "rome", 45))
    return error < 1e-3 and rough_error < 0.2


def main() -> None:
    find_plugins()
    right = True
    for shape in sys.argv[1:] or ["1B", "8B"]:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["YATBOX_CACHE"] = scratch
            right &= compare(shape, Path(scratch, "model"))
    sys.exit(None if right else "the logits differ from transformers'")


if __name__ == "__main__":
    main()
