"""Teaching facts, against MEMIT as the first release did it."""

import json
import os
import subprocess
from functools import partial
from pathlib import Path

from harness import Bench, require
from programs import ROOT, Result, run

FIRST_RELEASE = "959a434"
FEW, MANY = 40, 256


def first_release(scratch: Path) -> Path:
    source = scratch / FIRST_RELEASE
    source.mkdir()
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=ROOT, check=True, capture_output=True).stdout
    subprocess.run(["tar", "-x"], cwd=source, input=archive, check=True)
    subprocess.run(["go", "build", "-buildvcs=false", "./cmd/yatbox"], cwd=source, check=True)
    return source / "yatbox"


def some_facts(source: Path, count: int, scratch: Path) -> Path:
    """Each subject's first record, in the one layout that the first release reads."""
    records: dict[str, Result] = {}
    for r in json.loads(source.read_text()):
        answers = {"target_true": {"str": r["ground_truth"]}, "target_new": {"str": r["target_new"]}}
        rewrite = {"prompt": r["prompt"].replace(r["subject"], "{}", 1), "subject": r["subject"]} | answers
        records.setdefault(r["subject"], {"requested_rewrite": rewrite})
    path = scratch / f"{count}-facts.json"
    path.write_text(json.dumps(list(records.values())[:count]))
    return path


def facts(bench: Bench) -> None:
    """Whole commands, from process start, with the keys' covariance already cached. MEMIT takes minutes."""
    source = bench.corpus.parent / "counterfact-10k.json"
    if not source.exists():
        print(f"\nfacts are not timed: {source} is missing")
        return
    old, new = first_release(bench.scratch), ROOT / "bin" / "yatbox"
    plugins = {"PJRT_PLUGIN_LIBRARY_PATH": os.environ.get("PJRT_PLUGIN_LIBRARY_PATH", str(ROOT / "lib" / "go-xla"))}

    def edit(program: Path, method: str, count: int) -> Result:
        given = ("--facts", some_facts(source, count, bench.scratch), "--out", bench.scratch / "patch", "--force")
        command = (program, "edit", "--model", "gpt2", "--method", method, *given, "--json")
        result = run(*command, backend=bench.backend, variables=plugins)
        require(count == 1 or result["after"]["top"] >= 90, f"{method} taught too few of {count} facts")
        return result | {"each": result["wall"] / count}

    for program in (old, new):
        edit(program, "memit", 1)
    bench.race(
        "seconds for each fact taught to GPT-2",
        "each",
        {
            f"{FIRST_RELEASE} MEMIT, {FEW} facts": partial(edit, old, "memit", FEW),
            f"MEMIT, {FEW} facts": partial(edit, new, "memit", FEW),
            f"slots, {FEW} facts": partial(edit, new, "slots", FEW),
            f"slots, {MANY} facts": partial(edit, new, "slots", MANY),
        },
    )


PARTS = [facts]
