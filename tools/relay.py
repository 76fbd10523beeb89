"""Run GoNB behind a relay that makes Stop work as it does in other kernels.

GoNB runs every queued cell whatever became of the one before, and ignores Stop while a cell compiles.
The relay hands it one cell at a time, so that it can drop the rest. Usage: relay.py gonb --kernel FILE ...
"""

import json
import os
import signal
import socket
import sys
import tempfile
from collections import deque
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil
import zmq
from jupyter_client.session import DELIM, Session

Frames = list[bytes]
SIGNATURE, HEADER, CONTENT = 1, 2, 5  # Places in a message, after its delimiter.
RELAYED = ("shell_port", "control_port")


def part(message: Frames, place: int) -> dict[str, Any]:
    found: dict[str, Any] = json.loads(message[message.index(DELIM) + place])
    return found


def address(connection: dict[str, Any], channel: str) -> str:
    """Where a kernel listens. On the ipc transport, the "ip" is a path, and a port ends a file's name."""
    transport = connection["transport"]
    return f"{transport}://{connection['ip']}{'-' if transport == 'ipc' else ':'}{connection[channel]}"


def spare_ports(ip: str, count: int, promised: set[int]) -> list[int]:
    """Free ports, all different. Those that Jupyter has promised look free too, until the kernel binds them."""
    ports: list[int] = []
    with ExitStack() as held:
        while len(ports) < count:
            probe = held.enter_context(socket.socket())
            probe.bind((ip, 0))
            if (port := probe.getsockname()[1]) not in promised:
                ports.append(port)
    return ports


class Channel:
    """One of the kernel's sockets, with GoNB's own behind it."""

    def __init__(self, context: zmq.Context[Any], poller: zmq.Poller, outer: str, inner: str) -> None:
        self.context, self.poller, self.inner = context, poller, inner
        self.front = context.socket(zmq.ROUTER)
        self.front.router_handover = 1  # A client may connect again under its old name.
        self.front.bind(outer)
        poller.register(self.front, zmq.POLLIN)
        self.backs: dict[bytes, zmq.Socket[bytes]] = {}

    def forward(self, request: Frames) -> None:
        # Each client keeps its name, by which GoNB also reaches it on the sockets that are not relayed.
        client, *message = request
        if client not in self.backs:
            back = self.backs[client] = self.context.socket(zmq.DEALER)
            back.identity = client
            back.connect(self.inner)
            self.poller.register(back, zmq.POLLIN)
        self.backs[client].send_multipart(message)

    def requests(self, ready: dict[Any, int]) -> list[Frames]:
        return [self.front.recv_multipart()] if self.front in ready else []

    def replies(self, ready: dict[Any, int]) -> list[Frames]:
        return [[client, *back.recv_multipart()] for client, back in self.backs.items() if back in ready]


class Cells:
    """The requests to run a cell: the one that GoNB has, and those that wait."""

    def __init__(self, shell: Channel, session: Session) -> None:
        self.shell, self.session = shell, session
        self.running: Frames | None = None
        self.waiting: deque[Frames] = deque()
        self.to_skip = self.count = 0
        self.skipping = self.stopping = False

    def stop(self) -> None:
        self.stopping, self.to_skip = self.running is not None and not self.skipping, len(self.waiting)

    def advance(self) -> None:
        if self.running is None and self.waiting:
            self.running, self.skipping = self.waiting.popleft(), self.to_skip > 0
            if self.skipping:
                # A client waits for the kernel to go busy and idle, so GoNB runs an empty cell.
                self.to_skip -= 1
                empty = {"code": "", "silent": True, "store_history": False}
                self.running = self.with_content(self.running, part(self.running, CONTENT) | empty)
            self.shell.forward(self.running)

    def finish(self, reply: Frames) -> Frames:
        request, self.running, self.stopping = self.running, None, False
        content: dict[str, Any] = {"status": "aborted"} if self.skipping else part(reply, CONTENT)
        if request and content["status"] == "error" and part(request, CONTENT).get("stop_on_error", True):
            self.to_skip = len(self.waiting)
        # Every reply must have the count. GoNB gives it only to a cell that enters the history.
        # JupyterLab shows it as the cell's run number, so that of a skipped cell is null.
        self.count = content.get("execution_count", self.count)
        return self.with_content(reply, content | {"execution_count": None if self.skipping else self.count})

    def with_content(self, message: Frames, content: dict[str, Any]) -> Frames:
        at, changed = message.index(DELIM), list(message)
        signed = slice(at + HEADER, at + CONTENT + 1)
        if self.session.sign(message[signed]) != message[at + SIGNATURE]:
            return message  # What was not signed with the kernel's key must not come to be.
        changed[at + CONTENT] = json.dumps(content).encode()
        changed[at + SIGNATURE] = self.session.sign(changed[signed])
        return changed


def interrupt(gonb: psutil.Process) -> None:
    """End a compilation, or else the cell, to which GoNB passes only the first of these signals."""
    with suppress(psutil.NoSuchProcess):
        gonb.send_signal(signal.SIGINT)
        for child in gonb.children():
            if child.name() in ("go", "goimports"):
                for process in [child, *child.children(recursive=True)]:
                    process.terminate()


def relay(gonb: psutil.Popen, poller: zmq.Poller, control: Channel, cells: Cells) -> None:
    shell = cells.shell
    while (ready := dict(poller.poll(20 if cells.stopping else 200))) or gonb.poll() is None:
        for request in shell.requests(ready):
            if part(request, HEADER)["msg_type"] == "execute_request":
                cells.waiting.append(request)
            else:
                shell.forward(request)
        for request in control.requests(ready):
            if part(request, HEADER)["msg_type"] == "interrupt_request":
                cells.stop()
            control.forward(request)
        for reply in shell.replies(ready):
            ended = part(reply, HEADER)["msg_type"] == "execute_reply"
            shell.front.send_multipart(cells.finish(reply) if ended else reply)
        for reply in control.replies(ready):
            control.front.send_multipart(reply)
        if cells.stopping and not ready:
            interrupt(gonb)
        cells.advance()


def main() -> None:
    command = sys.argv[1:]
    at = command.index("--kernel") + 1
    given = Path(command[at])
    connection = json.loads(given.read_text())
    context, poller = zmq.Context(), zmq.Poller()
    promised = {port for key, port in connection.items() if key.endswith("_port")}
    # No two processes have one id, so no two kernels' files have one name.
    files = [os.getpid() * 10 + number for number in range(len(RELAYED))]
    spare = files if connection["transport"] == "ipc" else spare_ports(connection["ip"], len(RELAYED), promised)
    behind = connection | dict(zip(RELAYED, spare, strict=True))
    shell, control = (Channel(context, poller, address(connection, key), address(behind, key)) for key in RELAYED)
    session = Session(key=connection["key"].encode(), signature_scheme=connection["signature_scheme"])
    with tempfile.TemporaryDirectory() as folder:
        inner = Path(folder) / given.name  # GoNB reads the kernel's id from the name.
        inner.write_text(json.dumps(behind))
        command[at] = str(inner)
        gonb = psutil.Popen(command)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _: gonb.send_signal(received))
        try:
            relay(gonb, poller, control, Cells(shell, session))
        finally:
            if gonb.poll() is None:
                gonb.terminate()
            context.destroy(linger=100)
            if spare is files:
                for key in RELAYED:  # Jupyter removes only the files that it named.
                    Path(address(behind, key).removeprefix("ipc://")).unlink(missing_ok=True)


if __name__ == "__main__":
    main()
