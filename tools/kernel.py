"""Register GoNB as a Jupyter kernel inside this checkout, with the environment that cells need."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("JUPYTER_DATA_DIR", ROOT / ".tools" / "jupyter"))
QUIET = ["--logtostderr=false", "--stderrthreshold=3", f"--log_dir={DATA}"]


def main() -> None:
    programs = ROOT / ".tools" / "bin"
    go_root = subprocess.check_output(["go", "env", "GOROOT"], cwd=ROOT, text=True).strip()
    path = os.pathsep.join([str(programs), str(Path(go_root) / "bin"), os.environ["PATH"]])
    subprocess.run(
        [programs / "gonb", "--install", "--raw_error", f"--go_work={ROOT}", *QUIET],
        env=os.environ | {"JUPYTER_DATA_DIR": str(DATA), "PATH": path},
        check=True,
    )
    plugins = [ROOT / "lib" / "go-xla", Path.home() / ".local" / "lib" / "go-xla", Path("/usr/local/lib/go-xla")]
    spec_file = DATA / "kernels" / "gonb" / "kernel.json"
    spec = json.loads(spec_file.read_text())
    spec["argv"] = [sys.executable, str(ROOT / "tools" / "relay.py"), *spec["argv"]]
    spec["env"] = {
        "PATH": path,
        # The pinned Go is on the path. Switching to it would need the checksum database.
        "GOTOOLCHAIN": "local",
        "GOEXPERIMENT": "simd",
        # GoNB runs `go get` for each cell, which would look for this unpublished module.
        "GOPROXY": "off",
        # Even so, goimports would ask the checksum database, and wait for ever on a stalled network.
        "GOSUMDB": "off",
        # Linking is most of a cell's time, and symbols are most of linking.
        "GOFLAGS": "-ldflags=-s",
        "PJRT_PLUGIN_LIBRARY_PATH": os.environ.get("PJRT_PLUGIN_LIBRARY_PATH", os.pathsep.join(map(str, plugins))),
    }
    spec_file.write_text(json.dumps(spec, indent=2))


if __name__ == "__main__":
    main()
