"""Running the yatbox command."""

import json
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from yatbox.connection import Error

Path = str | os.PathLike[str]
Flag = Path | bool | float | Sequence[Path] | None


def flag_words(flags: Mapping[str, Flag]) -> list[str]:
    """Spell keywords as flags: template_var=["a=1", "b=2"] is --template-var=a=1 --template-var=b=2."""
    words = []
    for name, given in flags.items():
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None:
                words.append(f"--{name.replace('_', '-')}={json.dumps(value) if isinstance(value, bool) else value}")
    return words


class Process:
    """A running command. A server ends when its standard input closes, as that does even if Python is killed."""

    def __init__(self, binary: Path | None, words: Sequence[str]) -> None:
        name = os.fspath(binary or os.environ.get("YATBOX") or "yatbox")
        path = shutil.which(name)
        if path is None:
            raise Error(f"there is no command {name}; put yatbox on the PATH, or name it in $YATBOX or binary=")
        pipe = subprocess.PIPE
        # In a session of its own, it is spared the Ctrl-C that interrupts one request.
        self._process = subprocess.Popen(
            [path, *words, "--json"], stdin=pipe, stdout=pipe, stderr=pipe, encoding="utf-8", start_new_session=True
        )
        self._owner = os.getpid()
        self._failure = ""
        self._relay = threading.Thread(target=self._relay_notes, daemon=True)
        self._relay.start()

    def _relay_notes(self) -> None:
        """Pass on the command's notes and progress, which a notebook would not show, and keep its error."""
        assert self._process.stderr
        with self._process.stderr as lines:
            for line in lines:
                if line.startswith("yatbox: "):
                    self._failure = line.removeprefix("yatbox: ").strip()
                else:
                    print(line, end="", file=sys.stderr)

    def result(self) -> Any:  # noqa: ANN401
        """Wait for the JSON object that the command prints."""
        assert self._process.stdout
        try:
            with self._process.stdout as output:
                line = output.readline()
        except BaseException:
            self.stop()
            raise
        if not line:
            self.stop()
            raise Error(self._failure or f"yatbox ended with the status {self._process.returncode}")
        return json.loads(line)

    def stop(self) -> None:
        if os.getpid() != self._owner:  # A forked copy of Python must leave its parent's server running.
            return
        assert self._process.stdin
        self._process.stdin.close()
        self._process.terminate()  # A forked copy may still hold the pipe open.
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        if threading.current_thread() is not self._relay:  # The garbage collector may call this from any thread.
            self._relay.join()
