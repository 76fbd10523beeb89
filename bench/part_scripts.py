"""Work that a script drives: path patching against TransformerLens, and scoring for lm-evaluation-harness."""

import sys
from dataclasses import replace
from functools import partial
from statistics import median

from harness import Bench, Programs, require
from part_pretrained import MODELS, firsts
from programs import ROOT, peer, run, serving, task, yatbox

GPT2 = "openai-community/gpt2"
NAME_MOVERS = "9.9,9.6,10.0"
S_INHIBITION = {(7, 3), (7, 9), (8, 6), (8, 10)}


def paths(bench: Bench) -> None:
    """From every head into the name movers' queries, on IOI. yatbox is timed on its second sweep."""
    pairs = yatbox("task", "ioi")["pairs"][:20]
    client = [sys.executable, ROOT / "bench" / "client.py", GPT2, NAME_MOVERS]
    peers: Programs = {
        f"TransformerLens, {way}": partial(peer, "paths", way, GPT2, NAME_MOVERS, given=pairs)
        for way in ("hooks", "algebra")
    }
    own: Programs = {
        "yatbox, the library": partial(task, "paths", GPT2, NAME_MOVERS, backend=bench.backend, given=pairs),
        "yatbox, from Python": partial(
            run, *client, backend=bench.backend, given=pairs, variables={"PYTHONPATH": str(ROOT / "python")}
        ),
    }
    race = bench.race("path patching on 20 pairs of IOI in GPT-2", "seconds", peers | own)
    hooks, algebra, *ours = firsts(race)
    print(f"  the library's first sweep, which compiles, takes {ours[0]['cold']:.2f} s")
    for effects in (result["patching"]["effects"] for result in ours):
        best = sorted(effects, key=lambda e: -e["effect"])[:4]
        require({(e["layer"], e["index"]) for e in best} == S_INHIBITION, "other heads restore the most")
        miss = max(
            abs(e["effect"] - want) for r in (hooks, algebra) for e, want in zip(effects, r["effects"], strict=False)
        )
        require(miss < 1e-3, f"the effects differ by {miss}")
    print(f"  the effects differ by {miss:.1e} at most")
    library, python = (median(result["run"] for result in race[name]) for name in own)
    print(f"  the next logits of 20 prompts: {library:.3f} s in the library, and {python / library:.2f}× that by run")


def harness(bench: Bench) -> None:
    """The time is that of the harness's call for the 800 log-likelihoods, in a server that has had no other request."""
    for title, model in MODELS.items():

        def served(model: str = model) -> dict[str, object]:
            with serving("--model", model, backend=bench.backend) as server:
                return peer("harness", model, server["base_url"], server["api_key"])

        programs: Programs = {"its transformers backend": partial(peer, "harness", model), "yatbox": served}
        race = replace(bench, rounds=1).race(f"lm-evaluation-harness on 200 questions, {title}", "seconds", programs)
        theirs, ours = firsts(race)
        both = list(zip(theirs["scores"], ours["scores"], strict=True))
        miss = max(abs(a[0] - b[0]) for a, b in both)
        print(f"  {len(both)} log-likelihoods differ by {miss:.1e} at most; the accuracy is {ours['accuracy']:.3f}")
        require(miss < 5e-3, "the log-likelihoods differ")
        require(all(a[1] == b[1] for a, b in both), "they disagree on which answers are greedy")


PARTS = [paths, harness]
