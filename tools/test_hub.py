"""yatbox and Python's huggingface_hub against one stand-in for the Hub, sharing one cache.

Set YATBOX_HUB_FILES to a folder with a real GPT-2 to serve that in place of the tiny one.
"""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
FILES = Path(os.environ.get("YATBOX_HUB_FILES", ROOT / "internal" / "testenv" / "testdata" / "tiny-gpt2"))
NEEDED = ["config.json", "tokenizer.json", "model.safetensors"]
COMMIT = "607a30d783dfa663caf39e06633721c8d4cfcd7e"


class Answers(BaseHTTPRequestHandler):
    """The Hub redirects a small file within its host, and a large one to a CDN that has an ETag of its own."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        hub, file = self.server.hub, FILES / self.path.rpartition("/")[2]
        hub.requests.append((self.server is hub.cdn, self.headers))
        known = {"X-Repo-Commit": COMMIT}
        if not file.is_file():
            return self.answer(404, known | {"X-Error-Code": "EntryNotFound"})
        content = file.read_bytes()
        if self.server is hub.cdn or self.path.startswith("/storage/"):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            headers = {"ETag": f'"{"e" * 64}"'}
            if start:
                headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
            # yatbox reads a file's header before it fetches the file, so the first two answers are cut.
            cut = self.command == "GET" and (hub.suffer("cut") or hub.suffer("second cut"))
            self.answer(206 if start else 200, headers, content[start:], cut)
        elif file.suffix == ".safetensors" and hub.suffer("429"):
            self.answer(429, {"RateLimit": '"resolvers";r=0;t=1'})
        elif file.suffix == ".safetensors":
            linked = {"X-Linked-Size": len(content), "X-Linked-Etag": f'"{hashlib.sha256(content).hexdigest()}"'}
            self.answer(302, known | linked | {"Location": f"{hub.storage}/{file.name}"})
        elif not self.path.startswith("/api/resolve-cache/"):
            self.answer(307, known | {"Location": f"/api/resolve-cache/models/gpt2/{COMMIT}/{file.name}"})
        else:
            git_hash = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
            self.answer(200, known | {"ETag": f'"{git_hash}"'}, content)

    do_HEAD = do_GET

    def answer(self, status, headers, body=b"", cut=False):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if cut else body)
        self.close_connection = cut

    def log_message(self, *_):
        pass


class Hub:
    def __init__(self, home):
        self.requests, self.troubles = [], {"429", "cut", "second cut"}
        self.site, self.cdn = (ThreadingHTTPServer(("127.0.0.1", 0), Answers) for _ in range(2))
        for server in (self.site, self.cdn):
            server.hub = self
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        self.storage = f"http://localhost:{self.cdn.server_port}"
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING", "TRANSFORMERS"))
        }
        self.environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{self.site.server_port}", "HF_HOME": str(home)}
        self.environment |= {"HF_TOKEN": "made-up", "YATBOX_BACKEND": "go"}

    def suffer(self, trouble):
        due = trouble in self.troubles
        self.troubles.discard(trouble)
        return due

    def run(self, *command):
        done = subprocess.run(command, env=self.environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return json.loads(done.stdout), done.stderr.decode()

    def attribute(self, model):
        return self.run(ROOT / "bin" / "yatbox", "attribute", "--model", model, "--prompt", "The town met", "--json")

    def python(self, arguments=""):
        paths = f"[hub.hf_hub_download('gpt2', name, {arguments}) for name in {NEEDED}]"
        found, _ = self.run(sys.executable, "-c", f"import json, huggingface_hub as hub; print(json.dumps({paths}))")
        for name, path in zip(NEEDED, found, strict=True):
            assert Path(path).read_bytes() == (FILES / name).read_bytes()


@pytest.fixture
def hub(tmp_path):
    hub = Hub(tmp_path)
    yield hub
    for server in (hub.site, hub.cdn):
        server.shutdown()
        server.server_close()


def test_gpt2_downloads_through_trouble_and_python_finds_it_cached(hub):
    result, log = hub.attribute("gpt2")
    assert result == hub.attribute(FILES)[0]
    assert not hub.troubles and "429" in log and "\r" not in log
    from_cdn = [headers for cdn, headers in hub.requests if cdn]
    half = (FILES / "model.safetensors").stat().st_size // 2
    assert [headers["Range"] for headers in from_cdn] == [None, None, f"bytes={half}-"]
    assert not any(headers["Authorization"] for headers in from_cdn)

    hub.python("local_files_only=True")
    hub.requests.clear()
    hub.attribute("gpt2")
    assert not hub.requests
    hub.python()
    assert hub.requests and not any(cdn for cdn, _ in hub.requests)


def test_python_accepts_the_stand_in_and_yatbox_finds_its_files(hub):
    hub.python()
    assert not hub.troubles
    hub.requests.clear()
    hub.attribute("gpt2")
    assert not any(cdn for cdn, _ in hub.requests)


def test_both_download_from_a_mirror_that_serves_large_files_itself(hub):
    hub.storage = "/storage"
    hub.attribute("gpt2")
    hub.python("force_download=True")
    assert not any(cdn for cdn, _ in hub.requests)
