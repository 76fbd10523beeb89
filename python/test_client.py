"""The client against bin/yatbox, on a tiny GPT-2. bench/test_client.py compares it with TransformerLens."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
import safetensors.numpy
import yatbox
from yatbox import edit, gradient, logits, read, row

ROOT = Path(__file__).resolve().parent.parent
TINY = ROOT / "internal" / "testenv" / "testdata" / "tiny-gpt2"
CLEAN, CORRUPT = [0, 17, 250, 33, 91], [0, 17, 120, 33, 91]


@pytest.fixture(scope="module", autouse=True)
def command():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("YATBOX", str(ROOT / "bin" / "yatbox"))
        patch.setenv("YATBOX_BACKEND", "go")
        patch.setenv("PYTHONPATH", str(ROOT / "python"))
        yield


@pytest.fixture(scope="module")
def model(command):
    with yatbox.start(TINY) as started:
        yield started


@pytest.fixture(scope="module")
def width(model):
    return model.model()["config"]["width"]


def last(model, *rows):
    return model.run(rows, out=logits(position=-1))["out"]


def listens(link):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(link).port)) == 0


def test_the_methods_and_types_are_the_servers():
    sys.path.append(str(ROOT / "tools"))
    make_client = pytest.importorskip("make_client")
    api = make_client.described()
    assert all(hasattr(yatbox.Model, path.removeprefix("/api/")) for path in api["paths"])
    assert make_client.source(api) == make_client.TARGET.read_text(), "a verb has changed; run make client"


def test_the_embedding_is_the_checkpoints(model):
    weights = safetensors.numpy.load_file(TINY / "model.safetensors")
    tokens, positions = (weights[f"transformer.{table}.weight"] for table in ("wte", "wpe"))
    got = model.run([row(np.array(CLEAN))], x=read("input", 0))["x"]
    np.testing.assert_allclose(got, tokens[CLEAN] + positions[:5], atol=1e-6)
    assert got.dtype == np.float32 and got.flags.writeable


def test_a_patch_from_a_row_or_from_an_array(model):
    heads = model.run([row(CLEAN)], z=read("heads", 0))["z"]
    clean, corrupt, by_row, by_array, whole = last(
        model,
        row(CLEAN),
        row(CORRUPT),
        row(CORRUPT, edit("heads", 0, only=[1], copy=0)),
        row(CORRUPT, edit("heads", 0, only=range(1, 2), copy=heads.astype(np.float64))),
        row(CORRUPT, edit("residual", 0, copy=np.int64(0))),
    )
    np.testing.assert_allclose(by_array, by_row, atol=1e-5)
    np.testing.assert_allclose(whole, clean, atol=1e-5)
    assert np.abs(by_row - corrupt).max() > 1e-3


def test_a_gradient_is_the_slope(model, width):
    mine, step = np.random.default_rng(0).normal(size=(2, width))
    metric = read("residual", 1, position=-1, directions=mine, metric=True)
    slope = model.run([row(CLEAN)], m=metric, g=gradient("ffn_output", 0, position=2))["g"] @ step
    rows = [row(CLEAN, edit("ffn_output", 0, position=2, shift=size * step)) for size in (1e-3, -1e-3)]
    up, down = model.run(rows, m=metric)["m"]
    assert slope == pytest.approx((up - down) / 2e-3, rel=2e-2)


def test_a_script_is_not_held_to_the_pages_limits(model, width):
    direction = np.random.default_rng(1).normal(size=width)
    sites = [("input", 0)] + [(kind, layer) for layer in (0, 1) for kind in ("attention_output", "ffn_output")]
    removals = [edit(*site, remove=direction) for site in sites] * 2
    drawn = model.generate(token_ids=CLEAN, edits=removals, tokens=6, temperature=0, endless=True)["tokens"]
    tokens = CLEAN + [token["token_id"] for token in drawn]
    got = model.run([row(tokens, *removals)], out=logits(), stream=read("residual", 1, directions=direction))
    assert got["out"].argmax(1)[4:-1].tolist() == tokens[5:]
    assert np.abs(got["stream"]).max() < 1e-4
    assert model.eval(corpus="To be, or not to be. " * 4000)["tokens"] > 20_000


def test_files_and_tasks(model):
    assert model.file("attention", "png", prompt="To be").startswith(b"\x89PNG")
    recorded = model.record(prompts=["To be", "or not"], layer=1)["activations"]
    ran = model.run([row("To be"), row("or not")], x=read("residual", 1, position=-1))["x"]
    np.testing.assert_allclose(recorded.reshape(ran.shape), ran, atol=1e-5)
    assert len(yatbox.task("ioi")["pairs"]) == 300


@pytest.mark.parametrize(
    ("steps", "told"),
    [
        ({"shift": np.ones(3)}, "needs vectors of"),
        ({"shift": np.ones((2, 8))}, "has shape \\[2 8\\]; it must be a vector"),
        ({"remove": np.full(16, np.nan)}, "/rows/0/edits/0/remove has a NaN"),
        ({"copy": np.ones((5, 3))}, "rows of width"),
        ({"only": np.ones(1)}, "whole numbers"),
        ({"copy": 0}, "only from an earlier one"),
        ({"position": 5}, "row 0: the position of edit 0"),
    ],
)
def test_the_server_says_what_is_wrong(model, steps, told):
    with pytest.raises(yatbox.Error, match=told) as raised:
        last(model, row(CLEAN, edit("residual", 0, **steps)))
    assert raised.value.status == 400


def test_other_bad_input(model):
    with pytest.raises(TypeError, match="complex128"):
        last(model, row(CLEAN, edit("residual", 0, shift=np.ones(16, complex))))
    with pytest.raises(ValueError, match="NaN"):
        last(model, row(CLEAN, edit("residual", 0, scale=float("nan"))))
    with pytest.raises(yatbox.Error, match="GiB of memory"):
        model.run([row(CLEAN * 6)] * 1000, **{f"copy{i}": logits() for i in range(200)})
    with pytest.raises(yatbox.Error, match="promt"):
        model.generate(promt="To be")
    with pytest.raises(yatbox.Error, match="missing.safetensors"):
        yatbox.start("missing.safetensors")
    with pytest.raises(yatbox.Error, match="no command"):
        yatbox.start(binary="no-such-yatbox")


def test_joining_leaves_the_server_running(model):
    with yatbox.join(model.link) as joined:
        assert joined.index()["paused"]
    assert listens(model.link)
    with pytest.raises(yatbox.Error, match="token") as raised:
        yatbox.join(model.link + "x")
    assert raised.value.status == 401


def test_closing_or_dropping_a_model_stops_its_server():
    with yatbox.start(bos=False) as model:
        assert listens(model.link)
    with pytest.raises(yatbox.Error, match="does not answer"):
        model.tokens(prompt="To")
    link = yatbox.start().link
    assert not listens(link)


CLIENT = """
import json, signal, time, yatbox
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job inherits it ignored.
model = yatbox.start()
try:
    print(json.dumps(model.link), flush=True)
    model.run([yatbox.row("To be, or not " * 9)] * 60_000, x=yatbox.logits(position=-1))
except KeyboardInterrupt:
    print(json.dumps(model.generate(prompt="QUEEN ELIZAB", tokens=3, temperature=0)["text"]), flush=True)
time.sleep(60)
"""


def test_a_server_survives_ctrl_c_but_not_its_client():
    with subprocess.Popen([sys.executable, "-c", CLIENT], stdout=subprocess.PIPE, start_new_session=True) as client:
        try:
            link = json.loads(client.stdout.readline())
            time.sleep(1)
            os.killpg(client.pid, signal.SIGINT)  # as a terminal or Jupyter sends it
            assert json.loads(client.stdout.readline()) == "ETH"
        finally:
            client.kill()
    deadline = time.monotonic() + 20
    while listens(link):
        assert time.monotonic() < deadline, "the server outlived its client"
        time.sleep(0.05)
