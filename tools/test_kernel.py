"""The notebooks' kernel, driven by Jupyter's own client."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from relay import spare_ports

ROOT = Path(__file__).resolve().parent.parent
PATIENCE = 300


@pytest.fixture(scope="module")
def stalled():
    """A proxy that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


@contextmanager
def started(folder, stalled, **settings):
    environment = os.environ | {"JUPYTER_DATA_DIR": str(folder), "YATBOX_BACKEND": "go"}
    subprocess.run([sys.executable, ROOT / "tools" / "kernel.py"], env=environment, check=True)
    proxy = f"http://127.0.0.1:{stalled.getsockname()[1]}"
    environment |= {"HTTPS_PROXY": proxy, "HTTP_PROXY": proxy, "NO_PROXY": "", "no_proxy": ""}
    for name in ("GOSUMDB", "GONOSUMDB", "GOFLAGS"):
        environment.pop(name, None)
    specs = KernelSpecManager(kernel_dirs=[str(folder / "kernels")])
    manager = KernelManager(kernel_name="gonb", kernel_spec_manager=specs, **settings)
    manager.start_kernel(env=environment, cwd=folder)
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(PATIENCE)
    run(client, "")  # This passes over late answers to the question whether it is ready.
    yield manager, client, folder
    client.stop_channels()
    manager.shutdown_kernel()


@pytest.fixture(scope="module")
def kernel(tmp_path_factory, stalled):
    with started(tmp_path_factory.mktemp("kernel"), stalled) as running:
        yield running


def run(client, code):
    printed = []
    reply = client.execute_interactive(
        code, timeout=PATIENCE, output_hook=lambda message: printed.append(message["content"].get("text", ""))
    )
    assert reply["content"]["status"] == "ok", (reply["content"], printed)
    return "".join(printed)


def statuses(client, count):
    return [client.get_shell_msg(timeout=PATIENCE)["content"]["status"] for _ in range(count)]


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def leaving(name, then=""):
    return f'%%\nos.WriteFile("{name}", nil, 0o666)\n{then}'


def test_the_relay_takes_no_port_that_is_promised():
    promised = {port for port in range(65536) if port % 3 == 0}
    ports = spare_ports("127.0.0.1", 100, promised)
    assert len(set(ports) - promised) == 100
    for port in ports:
        socket.create_server(("127.0.0.1", port)).close()


def test_the_readmes_example_runs_in_a_cell_with_the_network_stalled(kernel, stalled):
    code, printed = re.search(r"```go\n(.*?)```.*?```text\n(.*?)```", (ROOT / "README.md").read_text(), re.S).groups()
    assert run(kernel[1], code) == printed
    # A name that no import provides sends goimports looking.
    kernel[1].execute("%%\nfmt.Println(whitebox.Attribute, nowhere.Name)")
    assert statuses(kernel[1], 1) == ["error"]
    with pytest.raises(BlockingIOError):
        stalled.accept()
    run(kernel[1], "%reset")


def test_stop_ends_run_all(kernel):
    manager, client, folder = kernel
    for code in [leaving("first", "time.Sleep(time.Hour)"), leaving("second"), "!touch third"]:
        client.execute(code)
    wait_for((folder / "first").exists)
    manager.interrupt_kernel()
    assert statuses(client, 3) == ["error", "aborted", "aborted"]
    assert not (folder / "second").exists() and not (folder / "third").exists()
    assert run(client, '%%\nfmt.Print("again")') == "again"


def test_stop_ends_a_cell_that_is_compiling(kernel):
    manager, client, folder = kernel
    client.execute(leaving("compiled", "time.Sleep(time.Hour)"))

    def building():
        try:
            return any("build" in child.cmdline() for child in psutil.Process(manager.provisioner.pid).children(True))
        except psutil.NoSuchProcess:
            return False

    wait_for(building)
    manager.interrupt_kernel()
    assert statuses(client, 1) == ["error"]


def test_a_failed_cell_ends_run_all(kernel):
    _, client, folder = kernel
    for code in ["%%\nos.Exit(1)", leaving("after")]:
        client.execute(code)
    assert statuses(client, 2) == ["error", "aborted"]
    assert not (folder / "after").exists()


def test_a_reply_has_the_count_of_cells_run_unless_its_cell_was_skipped(kernel):
    client = kernel[1]
    client.execute("%%\nos.Exit(1)")
    client.execute("!true")
    replies = [client.get_shell_msg(timeout=PATIENCE)["content"] for _ in range(2)]
    replies += [
        client.execute("!true", silent=silent, store_history=not silent, reply=True)["content"]
        for silent in (True, False)
    ]
    assert [reply["status"] for reply in replies] == ["error", "aborted", "ok", "ok"]
    first = replies[0]["execution_count"]
    assert [reply["execution_count"] for reply in replies] == [first, None, first, first + 1]


def test_the_kernel_runs_and_restarts_on_ipc(tmp_path_factory, stalled):
    folder = tmp_path_factory.mktemp("ipc")
    with started(folder, stalled, transport="ipc", ip=str(folder / "socket")) as (manager, client, _):
        assert "first" in run(client, "!echo first")
        manager.restart_kernel()
        client.wait_for_ready(PATIENCE)
        assert "second" in run(client, "!echo second")
    assert not list(folder.glob("socket*"))
