"""Attribution graphs and circuits, against the same work in PyTorch."""

from dataclasses import replace
from functools import partial

from harness import Bench, Programs, require
from part_pretrained import MODELS, firsts
from programs import peer, task

PROMPT = "The capital of the state that contains the city of Dallas is"


def graph(bench: Bench) -> None:
    """One process each, which times three graphs after a first."""
    for title, model in MODELS.items():
        programs: Programs = {
            "PyTorch": partial(peer, "circuits", "graph", model, PROMPT, 3),
            "yatbox": partial(task, "graph", model, PROMPT, backend=bench.backend),
        }
        race = replace(bench, rounds=1).race(f"a graph of 150 nodes on 12 tokens in {title}", "seconds", programs)
        theirs, ours = firsts(race)
        print(f"  yatbox's first graph, which compiles, takes {ours['cold']:.2f} s")
        for run in ("before", "after"):
            require(abs(ours["check"][run] / theirs["check"][run] - 1) < 1e-2, "the answer's probability differs")


def circuit(bench: Bench) -> None:
    """One round, since it is 28 passes over the pairs."""
    files = [bench.corpus.parent / "agreement" / name for name in ("train.jsonl", "test.jsonl")]
    if not files[0].exists():
        print(f"\nthe circuit needs {files[0]}; see docs/circuits.md")
        return
    for title, model in MODELS.items():
        programs: Programs = {
            "PyTorch": partial(peer, "circuits", "circuit", model, *files, "relevance", "10,20,50,100,200,500"),
            "yatbox": partial(task, "circuit", model, *files, backend=bench.backend),
        }
        race = replace(bench, rounds=1).race(f"a circuit over 100 pairs in {title}, and its curve", "seconds", programs)
        for theirs, ours in zip(*(result["curve"] for result in firsts(race)), strict=True):
            for figure in ("faithfulness", "completeness"):
                require(abs(ours[figure] - theirs[figure]) < 1e-2, f"{figure} differs at {ours['size']} nodes")


PARTS = [graph, circuit]
