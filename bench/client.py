"""The Python client's side of the part paths. Usage: client.py MODEL HEADS, with the pairs on standard input."""

import json
import sys
from functools import partial

import yatbox
from common import median_seconds, report
from programs import ROOT

if __name__ == "__main__":
    pairs = json.load(sys.stdin)
    with yatbox.start(sys.argv[1], binary=ROOT / "bin" / "yatbox") as model:
        receivers = [f"{head}:queries" for head in sys.argv[2].split(",")]
        found: list[object] = []

        def sweep() -> None:
            found.append(model.intervene(task={"pairs": pairs}, over="heads", receivers=receivers, pairs=len(pairs)))

        seconds = median_seconds(sweep, 1, 1)
        rows = [yatbox.row(pair["clean"]) for pair in pairs]
        run = median_seconds(partial(model.run, rows, logits=yatbox.logits(position=-1)), 1, 9)
    report(seconds=seconds, run=run, patching=found[-1])
