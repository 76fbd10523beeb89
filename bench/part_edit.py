"""Teaching facts, against MEMIT as the first release did it."""

import json
import os
import subprocess
from functools import partial
from pathlib import Path

from harness import Bench, require
from programs import ROOT, Result, run, task

FIRST_RELEASE = "959a434"
FEW = 20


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
        tests = {"paraphrase_prompts": [r["rephrase_prompt"]], "neighborhood_prompts": [r["locality_prompt"]]}
        records.setdefault(r["subject"], {"requested_rewrite": rewrite} | tests)
    path = scratch / f"{count}-facts.json"
    path.write_text(json.dumps(list(records.values())[:count]))
    return path


def facts(bench: Bench) -> None:
    """From process start to the scores, with the keys' covariance already cached. A round takes ten minutes."""
    source = bench.corpus.parent / "counterfact-10k.json"
    if not source.exists():
        print(f"\nfacts are not timed: {source} is missing")
        return
    program, patch = first_release(bench.scratch), bench.scratch / "patch"
    plugins = {"PJRT_PLUGIN_LIBRARY_PATH": os.environ.get("PJRT_PLUGIN_LIBRARY_PATH", str(ROOT / "lib" / "go-xla"))}

    def released(count: int) -> Result:
        given = ("--facts", some_facts(source, count, bench.scratch), "--out", patch, "--force", "--json")
        command = (program, "edit", "--model", "gpt2", "--method", "memit", *given)
        return run(*command, backend=bench.backend, variables=plugins)

    def each_further_fact() -> Result:
        """The first release is spared its start, which would weigh more on its few facts."""
        one, few = released(1), released(FEW)
        require(few["after"]["top"] >= 90, f"{FIRST_RELEASE} taught too few facts")
        return few | {"each": (few["wall"] - one["wall"]) / (FEW - 1)}

    def today(method: str, count: int) -> Result:
        result = task("facts", source, "gpt2", method, 0, count, patch, backend=bench.backend)
        require(count == 1 or result["after"]["top"] >= 90, f"{method} taught too few of {count} facts")
        return result | {"each": result["wall"] / count}

    released(1)
    today("memit", 1)
    bench.race(
        "seconds for each fact taught to GPT-2",
        "each",
        {
            f"{FIRST_RELEASE} MEMIT, {FEW} facts": each_further_fact,
            "MEMIT, 100 facts": partial(today, "memit", 100),
            "slots, 1,000 facts": partial(today, "slots", 1000),
        },
    )


PARTS = [facts]
