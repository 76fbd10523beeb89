"""A model, as a server holds it."""

import weakref
from collections.abc import Sequence
from typing import Self, Unpack

import safetensors.numpy

from yatbox.connection import Array, Connection
from yatbox.server import Flag, Path, Process, flag_words
from yatbox.verbs import Change, CircuitTask, ExperimentRow, Readout, RecordRequest, Steering, Verbs


class Model(Verbs):
    """A server's model, with a method for each verb. Get one from start or join."""

    def __init__(self, link: str, server: Process | None = None) -> None:
        super().__init__(Connection(link))
        self._stop = weakref.finalize(self, server.stop) if server else None

    @property
    def link(self) -> str:
        """The link that opens the explorer in a browser, or that another client joins."""
        return self._connection.link

    def close(self) -> None:
        """Stop the server, if this client started it."""
        if self._stop:
            self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(
        self,
        rows: Sequence[ExperimentRow],
        /,
        *,
        relevance: bool = False,
        changes: Sequence[Change] | None = None,
        steer: Sequence[Steering] | None = None,
        **readouts: Readout,
    ) -> dict[str, Array]:
        """Run an experiment, and return an array for each readout under its name.

        Unless it is reduced, an array has a vector for each position that is read, row after row.
        """
        fields = {"rows": rows, "readouts": readouts, "relevance": relevance, "changes": changes, "steer": steer}
        return safetensors.numpy.load(self._connection.ask("run", fields))

    def record(self, **fields: Unpack[RecordRequest]) -> dict[str, Array]:
        """Record one site over a long text or many prompts, and return the arrays of the recording."""
        return safetensors.numpy.load(self.file("record", "out", **fields))

    def file(self, verb: str, flag: str, /, **fields: object) -> bytes:
        """Return the file that a verb's flag writes, as in file("attention", "png", prompt="To be")."""
        return self._connection.ask(verb, fields, flag)


def start(model: Path | None = None, *, binary: Path | None = None, **flags: Flag) -> Model:
    """Start a server for a model, or for the built-in one. It stops when the result is closed, or when Python ends.

    Other keywords are flags of yatbox serve, as in patch=["a.patch"], bos=False or backend="xla:cuda".
    The command is binary, or else $YATBOX, or else yatbox on the PATH.
    """
    server = Process(binary, ["serve", "--script", *flag_words({"model": model, "port": 0} | flags)])
    return Model(server.result()["url"], server)


def join(link: str) -> Model:
    """Join a running server, by the link that yatbox serve printed."""
    model = Model(link)
    model.model()  # A wrong link fails here, and not at the first use.
    return model


def task(name: str, *, binary: Path | None = None) -> CircuitTask:
    """Return a built-in task: ioi, greater-than or agreement."""
    command = Process(binary, ["task", name])
    found: CircuitTask = command.result()
    command.stop()
    return found
