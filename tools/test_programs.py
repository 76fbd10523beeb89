"""Programs that users have copied: the README's example, and the notebooks of the first release."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
RELEASE = "959a434"


def output(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=os.environ | {"YATBOX_BACKEND": "go"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def module(tmp_path):
    """A user's own module, which can't see internal packages."""
    version = re.search(r"^go .*", (ROOT / "go.mod").read_text(), re.M)[0]
    (tmp_path / "go.mod").write_text(f"module example\n{version}\n")
    (tmp_path / "go.work").write_text(f"{version}\nuse .\nuse {json.dumps(str(ROOT))}\n")
    return tmp_path


def test_the_readmes_example_runs_as_printed(module):
    code, printed = re.search(r"```go\n(.*?)```.*?```text\n(.*?)```", (ROOT / "README.md").read_text(), re.S).groups()
    (module / "main.go").write_text(code)
    assert output("go", "run", "-ldflags=-s", ".", cwd=module) == printed


def as_package(notebook):
    """Join the cells as GoNB does: what precedes %% is declarations, and what follows is a function's body."""
    imports, rest = {}, []
    statement = re.compile(r'^import (?:\((.*?)\)|([^\n]*"))', re.S | re.M)
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            declarations, _, body = "".join(cell["source"]).partition("%%\n")
            for block, line in statement.findall(declarations):
                imports |= dict.fromkeys(map(str.strip, (block or line).splitlines()))
            rest += [statement.sub("", declarations), f"func _() {{\n{body}\n}}"]
    return "\n".join(["package notebook", "import (", *imports, ")", *rest])


def test_the_released_notebooks_still_compile(module):
    if subprocess.run(["git", "cat-file", "-e", RELEASE], cwd=ROOT, capture_output=True).returncode:
        pytest.skip(f"this copy lacks commit {RELEASE}; run git fetch --unshallow")
    names = re.findall(r"\S+\.ipynb", output("git", "ls-tree", "--name-only", RELEASE, "notebooks/", cwd=ROOT))
    assert len(names) == 6
    for name in names:
        folder = module / Path(name).stem
        folder.mkdir()
        (folder / "cells.go").write_text(as_package(json.loads(output("git", "show", f"{RELEASE}:{name}", cwd=ROOT))))
    output(ROOT / ".tools" / "bin" / "goimports", "-w", ".", cwd=module)
    output("go", "build", "./...", cwd=module)
