"""Generation for many clients at once, and on a processor without AVX-512."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median
from urllib.request import Request, urlopen

from harness import Bench, Programs, require
from llamacpp import batched, completed_with_avx2, gguf
from programs import ROOT, Result, run, serving

MODEL = "HuggingFaceTB/SmolLM2-135M"
CLIENTS, TOKENS = 16, 128
TOWNS = ("Paris", "Rome", "Cairo", "Lima", "Oslo", "Delhi", "Tokyo", "Berlin")


def ask(server: Result, client: int) -> Result:
    """Each client has its own prompt, and its own gain of a slot or a head."""
    kind, layer = ("slot", "head")[client % 2], 5 + client
    body: Result = {
        "prompt": f"Story {client}. Last summer we went to {TOWNS[client % len(TOWNS)]}, and",
        "changes": [{"kind": kind, "layer": layer, "index": client % 9, "gain": 1.5}],
    }
    body |= {"tokens": TOKENS, "temperature": 0, "endless": True}
    url = server["base_url"].removesuffix("v1") + "api/generate"
    request = Request(url, json.dumps(body).encode(), {"Authorization": f"Bearer {server['api_key']}"})
    with urlopen(request) as response:
        reply: Result = json.load(response)
    return reply


def together(server: Result, count: int) -> Result:
    began = time.perf_counter()
    with ThreadPoolExecutor(count) as pool:
        replies = list(pool.map(partial(ask, server), range(count)))
    return {"seconds": time.perf_counter() - began, "peak_mib": 0, "replies": replies}


def parts_at_a_tie(alone: Result, shared: Result) -> bool:
    """Two greedy replies may part only where two tokens are level within rounding."""
    rounding = 0.03  # With AVX2 alone, inputs are rounded to bfloat16, which moves a probability by up to this share.
    for ours, theirs in zip(alone["tokens"], shared["tokens"], strict=True):
        if ours["token_id"] != theirs["token_id"]:
            return bool(abs(ours["probability"] / theirs["probability"] - 1) < rounding)
    return True


def clients(bench: Bench) -> None:
    with serving("--model", MODEL, backend=bench.backend) as server:
        alone = [ask(server, client) for client in range(CLIENTS)]
        together(server, CLIENTS)
        prompt = len(alone[0]["prompt_tokens"])
        programs: Programs = {
            "llama.cpp": partial(batched, gguf(MODEL, "BF16"), CLIENTS, prompt, TOKENS),
            "yatbox": partial(together, server, CLIENTS),
            "yatbox, one client": partial(together, server, 1),
        }
        results = bench.race(f"{TOKENS} tokens for each of {CLIENTS} clients of SmolLM2-135M", "seconds", programs)
    many, one = (median(r["seconds"] for r in results[name]) for name in ("yatbox", "yatbox, one client"))
    print(f"  {CLIENTS * TOKENS / many:.0f} tokens/s, which is {CLIENTS * one / many:.1f} times one client's rate")
    shared = results["yatbox"][0]["replies"]
    print(f"  {sum(a['text'] == b['text'] for a, b in zip(alone, shared, strict=True))} replies are as they are alone")
    require(all(map(parts_at_a_tie, alone, shared)), "a reply differs from the one that it gets alone")


def avx2(bench: Bench) -> None:
    count, prompt = 256, "Once upon a time"
    without_avx512 = {"GODEBUG": "cpu.avx512f=off", "GOMLX_GO_SIMD_AVX512": "0"}
    for kind in ("BF16", "Q8_0", "Q4_K_M"):
        path = gguf(MODEL, kind)
        command = ("generate", "--model", path, "--prompt", prompt, "--tokens", count, "--temperature", 0, "--endless")
        programs: Programs = {
            "llama.cpp": partial(completed_with_avx2, path, prompt, count),
            "yatbox": partial(run, ROOT / "bin" / "yatbox", *command, "--json", variables=without_avx512),
        }
        bench.race(f"{count} tokens of SmolLM2-135M from the command line, {kind}, with AVX2 alone", "wall", programs)


PARTS = [clients, avx2]
