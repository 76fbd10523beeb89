"""Node scores and edges against PyTorch's autograd, on real models."""

import os
from pathlib import Path

import pytest
from part_circuits import PROMPT, lens_text
from part_pretrained import MODELS
from programs import peer, task, yatbox


@pytest.fixture(params=MODELS.values())
def model(request):
    pytest.importorskip("transformers")
    return request.param


def agree(what, ours, theirs):
    """Every value of ours must be in theirs, within 1e-3 of the largest."""
    miss = max(abs(value - theirs[key]) for key, value in ours.items()) / max(map(abs, ours.values()))
    print(f"\n{len(ours)} {what} differ by {miss:.1e} of the largest")
    assert miss < 1e-3


def scores(nodes):
    return {(n["layer"], n["slot"], n["position"]): n["score"] for n in nodes if n.get("kind", "slot") == "slot"}


def test_graph(model, tmp_path):
    text = lens_text(Path(os.environ["YATBOX_REFERENCE"]) / "tinyshakespeare.txt", tmp_path)
    ours, theirs = task("graph", model, PROMPT, text), peer("circuits", "graph", model, PROMPT, text)
    assert len(ours["groups"]) == len(theirs["groups"])
    agree("scores", scores(ours["nodes"]), scores(theirs["nodes"]))
    names = {
        n["id"]: {"logit": "logit", "embedding": f"E_{n['position']}"}.get(n["kind"], n["id"]) for n in ours["nodes"]
    }
    edges = {(names[e["source"]], names[e["target"]]): e["weight"] for e in ours["edges"]}
    assert len(edges) > 1000
    agree("edges", edges, {(s, t): weight for t, into in theirs["edges"].items() for s, weight in into.items()})
    for run in ("before", "after", "kept"):
        assert ours["check"][run] == pytest.approx(theirs["check"][run], rel=1e-2)
    slots = [n for n in ours["nodes"] if n["kind"] == "slot"]
    writes = dict(zip(scores(theirs["nodes"]), theirs["writes"], strict=True))
    assert all(n["writes"][0]["token_id"] in writes[n["layer"], n["slot"], n["position"]] for n in slots)


@pytest.mark.parametrize("method", ["relevance", "gradient"])
def test_circuit(model, method):
    train, test = (Path(os.environ["YATBOX_REFERENCE"]) / "agreement" / f"{name}.jsonl" for name in ("train", "test"))
    ours = yatbox("circuit", "--model", model, "--task", train, "--test", test, "--method", method, "--sizes", 100)
    theirs = peer("circuits", "circuit", model, train, test, method, 100)
    agree("scores", scores(ours["nodes"]), scores(theirs["nodes"]))
    for figure in ("faithfulness", "completeness"):
        assert ours[figure] == pytest.approx(theirs["curve"][0][figure], abs=2e-3)
