"""The notebooks as a reader meets them: their links in JupyterLab and on a forge, and their cells with other inputs."""

import json
import os
import posixpath
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import pairwise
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


def sources(notebook, kind):
    cells = nbformat.read(ROOT / notebook, as_version=4).cells
    return "\n".join(cell.source for cell in cells if cell.cell_type == kind)


def prose(path):
    if path.endswith(".ipynb"):
        text = sources(path, "markdown")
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


@pytest.mark.parametrize("notebook", NOTEBOOKS)
def test_a_notebook_gives_the_reader_a_turn_and_shows_progress(notebook):
    cells = nbformat.read(ROOT / notebook, as_version=4).cells
    assert any("## Your turn" in cell.source and after.cell_type == "code" for cell, after in pairwise(cells))
    assert "nb.Context()" in sources(notebook, "code")


def test_no_two_saved_files_are_one_where_case_is_ignored():
    code = "\n".join(sources(notebook, "code") for notebook in NOTEBOOKS)
    names = set(re.findall(r'nb\.Path\("([^"]+)"\)', code))
    assert len({name.lower() for name in names}) == len(names) > 0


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


@pytest.fixture
def run(specs, tmp_path, monkeypatch):
    """Run some cells alone, on the Go backend and a quick budget."""
    monkeypatch.setenv("YATBOX_BACKEND", "go")
    monkeypatch.setenv("YATBOX_QUICK", "1")

    def execute(cells):
        manager = AsyncKernelManager(kernel_name="gonb", kernel_spec_manager=specs)
        notebook = nbformat.v4.new_notebook()
        notebook.cells = cells
        NotebookClient(notebook, manager, timeout=PATIENCE).execute(cwd=tmp_path, cleanup_kc=True)

    return execute


def cells_with(notebook, *marks):
    """For each mark, the notebook's first cell of code that has it."""
    cells = nbformat.read(ROOT / "notebooks" / notebook, as_version=4).cells
    return [next(cell for cell in cells if cell.cell_type == "code" and mark in cell.source) for mark in marks]


def shown(cell):
    return "\n".join(
        out.get("text") or out.data.get("text/plain") or out.data.get("text/html", "") for out in cell.outputs
    )


def needs_downloads():
    if not os.environ.get("YATBOX_GPT2"):
        (pytest.fail if os.environ.get("YATBOX_NO_SKIP") else pytest.skip)("set YATBOX_GPT2=1 to download SmolLM2")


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
def test_notebook_3_follows_the_readers_cue_and_line(run, cue, line):
    cells = cells_with("03-write-a-memory.ipynb", "const cue, line", "plot.Lines", "recite(model, prompt)")
    first, figure, recital = cells
    first.source = re.sub("(?<=const cue, line = ).*", lambda _: json.dumps([cue, line])[1:-1], first.source)
    figure.source = PRINTED_LINES + figure.source.replace("plot.Lines", "printedLines")
    run(cells)

    taught, control = (series["Y"] for series in json.loads("".join(out.get("text", "") for out in figure.outputs)))
    assert [weight > 0 for weight in taught] == [False] * (len(cue) - 1) + [True] * len(line) + [False]
    assert not any(control[:128])
    assert [json.dumps(line) in out.data["text/plain"] for out in recital.outputs] == [True, False, False]


def test_notebook_5_follows_the_readers_fact(run):
    needs_downloads()
    cells = cells_with("05-editing-facts.ipynb", "func compare", "func taught", "teach.Forget")
    _, teaching, forgetting = cells
    teaching.source = teaching.source.replace('Subject: "Bill Clinton"', 'Subject: "Marie Curie"')
    run(cells)
    assert "Where was Marie Curie born?" in shown(teaching) and "Bill" not in shown(teaching)
    assert "it is the original model again: true" in shown(forgetting)


def test_notebook_8_explains_a_word_of_the_reply_to_the_readers_question(run):
    needs_downloads()
    cells = cells_with("08-steer-a-chat.ipynb", "const question", "func read")
    asking, explaining = cells
    asking.source = re.sub("(?<=const question = ).*", '"Name a fruit."', asking.source)
    run(cells)
    word, probability = re.search(r'(".*") has probability (\S+)', shown(explaining)).groups()
    assert f"{probability}  {word}" in shown(asking)
