"""The README's example, as a user would copy it."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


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
