"""The Jacobian lens, attribution graphs and circuits, against the same work in PyTorch."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from harness import Bench, Programs, require
from part_pretrained import MODELS, firsts
from programs import peer, task, yatbox

PROMPT = "The capital of the state that contains the city of Dallas is"


def lens_text(corpus: Path, folder: Path) -> Path:
    path = folder / "lens.txt"
    path.write_text(corpus.read_text()[:20_000])
    return path


def lens(bench: Bench) -> None:
    """From a loaded model to one slot's words, compilation included. Then what a cached lens adds to a command."""
    text = lens_text(bench.corpus, bench.scratch)
    for title, model in MODELS.items():
        programs: Programs = {
            "PyTorch": partial(peer, "jacobian", model, text, 6),
            "yatbox": partial(task, "lens", model, text, 6, backend=bench.backend),
        }
        theirs, ours = firsts(bench.race(f"fitting the lens of {title}", "seconds", programs))
        require(theirs["ids"] == ours["ids"], "the slot writes other tokens")
        require(abs(theirs["scores"][0] / ours["scores"][0] - 1) < 1e-2, "its scores differ")
        for verb, *flags in (("read", "--layer", "6", "--slot", "0"), ("graph", "--prompt", PROMPT)):
            command = partial(yatbox, verb, "--model", model, *flags, "--lens", backend=bench.backend)
            command("jacobian")
            lenses: Programs = {name: partial(command, name) for name in ("exact", "jacobian")}
            bench.race(f"{verb} on {title} from process start, with the lens cached", "wall", lenses)


def graph(bench: Bench) -> None:
    """One process each, which times three graphs after a first."""
    text = lens_text(bench.corpus, bench.scratch)
    for title, model in MODELS.items():
        programs: Programs = {
            "PyTorch": partial(peer, "circuits", "graph", model, PROMPT, text, 3),
        }
        for name in bench.backends:
            programs[f"yatbox, {name}"] = partial(task, "graph", model, PROMPT, text, backend=name)
        race = replace(bench, rounds=1).race(f"a graph of 150 nodes on 12 tokens in {title}", "seconds", programs)
        theirs, ours = firsts(race)[:2]
        print(f"  yatbox's first graph, which compiles and may fit the lens, takes {ours['cold']:.2f} s")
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


PARTS = [lens, graph, circuit]
