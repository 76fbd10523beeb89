"""The notebooks as a reader meets them: their links in JupyterLab and on a forge, and notebook 3 with other lines."""

import json
import os
import posixpath
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pytest
import requests
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parent.parent
NOTEBOOKS = sorted(f"notebooks/{path.name}" for path in (ROOT / "notebooks").glob("*.ipynb"))
PATIENCE = 300


def prose(path):
    if path.endswith(".ipynb"):
        cells = nbformat.read(ROOT / path, as_version=4).cells
        text = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    else:
        text = (ROOT / path).read_text() if path.endswith(".md") else ""
    return re.sub(r"```.*?```", "", text, flags=re.S)


def links(path):
    """The files that a page links to, from the checkout's root, each with its heading or an empty one."""
    for target, heading in re.findall(r"\]\((?!\w+:)([^)#\s]+)#?([^)\s]*)\)", prose(path)):
        yield posixpath.normpath(posixpath.join(posixpath.dirname(path), target)), heading


def reachable():
    """Every file that a reader can come to from the notebooks."""
    paths = list(NOTEBOOKS)
    for path in paths:
        paths += sorted({target for target, _ in links(path)} - set(paths))
    assert "docs/editing.md" in paths
    return paths


@pytest.mark.parametrize("notebook", NOTEBOOKS)
def test_links_name_files_and_headings_as_a_forge_does(notebook):
    for target, heading in links(notebook):
        assert (ROOT / target).is_file()
        titles = re.findall(r"^#+ (.*)", prose(target), re.M)
        assert heading in ["", *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)]


@contextmanager
def lab(command, folder):
    """Run a command that starts JupyterLab, and yield a function that sends it a request."""
    environment = os.environ | {"JUPYTER_RUNTIME_DIR": str(folder), "JUPYTER_CONFIG_DIR": str(folder)}
    server = subprocess.Popen(command, cwd=ROOT, env=environment | {"TMPDIR": str(folder)}, start_new_session=True)
    try:
        deadline = time.monotonic() + PATIENCE
        while not list(folder.glob("jpserver-*-open.html")):
            assert server.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
        info = json.loads(next(folder.glob("jpserver-*.json")).read_text())
        session = requests.Session()
        session.trust_env, session.params = False, {"token": info["token"]}
        session.mount(
            "http://", requests.adapters.HTTPAdapter(max_retries=requests.adapters.Retry(9, backoff_factor=0.1))
        )
        yield lambda method, path, **more: session.request(method, info["url"] + path, timeout=PATIENCE, **more)
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def check_links_open(ask):
    assert [path for path in reachable() if not ask("GET", f"api/contents/{path}?content=0").ok] == []
    assert re.search(r'"preferredPath": "/?notebooks"', ask("GET", "lab").text)


def test_links_open_in_make_lab(tmp_path):
    with lab(["make", "--old-file=setup", "lab", "LAB_FLAGS=--no-browser"], tmp_path) as ask:
        check_links_open(ask)


def test_links_open_in_the_image_and_work_is_kept_on_its_volume(tmp_path):
    volume = tmp_path / "volume"
    volume.mkdir()
    script = (ROOT / "docker" / "start.sh").read_text()
    # The image's own script, with this checkout for the image and a folder for the volume.
    outside = {
        "/opt/yatbox": '"$PWD"',
        "/data": str(volume),
        "--ip=0.0.0.0": "--ip=127.0.0.1 --allow-root",
        "yatbox doctor": "",
    }
    script = re.sub("|".join(map(re.escape, outside)), lambda match: outside[match[0]], script)
    with lab(["sh", "-c", script], tmp_path) as ask:
        check_links_open(ask)
        ask("PUT", "api/contents/notebooks/mine.txt", json={"type": "file", "format": "text", "content": "kept"})
    assert (volume / "mine.txt").read_text() == "kept"


@pytest.fixture(scope="module")
def specs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    subprocess.run(
        [sys.executable, ROOT / "tools" / "kernel.py"], env=os.environ | {"JUPYTER_DATA_DIR": str(folder)}, check=True
    )
    return KernelSpecManager(kernel_dirs=[str(folder / "kernels")])


# This stands in for plot.Lines, and prints the values that it draws.
PRINTED_LINES = """
func printedLines(axes plot.Axes, series ...plot.Series) *plot.Figure {
    nb.Check(json.NewEncoder(os.Stdout).Encode(series))
    return plot.Lines(axes, series...)
}
"""
SOLILOQUY = (
    "To be, or not to be, that is the question:\nWhether 'tis nobler in the mind to suffer\n"
    "The slings and arrows of outrageous fortune,\nOr to take arms against a sea of troubles,"
)


@pytest.mark.parametrize(
    ("cue", "line"), [("HAMLET:\n", SOLILOQUY), ("JULIET:\n", "Good night, zebra")], ids=["long", "short"]
)
def test_notebook_3_follows_the_readers_cue_and_line(specs, tmp_path, monkeypatch, cue, line):
    monkeypatch.setenv("YATBOX_BACKEND", "go")
    notebook = nbformat.read(ROOT / "notebooks" / "03-write-a-memory.ipynb", as_version=4)
    notebook.cells = first, figure, recital = [
        next(cell for cell in notebook.cells if cell.cell_type == "code" and mark in cell.source)
        for mark in ("const cue, line", "plot.Lines", "recite(model, prompt)")
    ]
    first.source = re.sub("(?<=const cue, line = ).*", lambda _: json.dumps([cue, line])[1:-1], first.source)
    figure.source = PRINTED_LINES + figure.source.replace("plot.Lines", "printedLines")
    manager = AsyncKernelManager(kernel_name="gonb", kernel_spec_manager=specs)
    NotebookClient(notebook, manager, timeout=PATIENCE).execute(cwd=tmp_path, cleanup_kc=True)

    taught, control = (series["Y"] for series in json.loads("".join(out.get("text", "") for out in figure.outputs)))
    assert [weight > 0 for weight in taught] == [False] * (len(cue) - 1) + [True] * len(line) + [False]
    assert not any(control[:128])
    assert [json.dumps(line) in out.data["text/plain"] for out in recital.outputs] == [True, False, False]
