"""Register GoNB as a Jupyter kernel inside this checkout, with the environment that cells need."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / ".tools" / "jupyter"
QUIET = ["--logtostderr=false", "--stderrthreshold=3", f"--log_dir={DATA}"]


def main() -> None:
    programs = ROOT / ".tools" / "bin"
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        [programs / "gonb", "--install", "--raw_error", f"--go_work={ROOT}", *QUIET],
        env=os.environ | {"JUPYTER_DATA_DIR": str(DATA), "PATH": path},
        check=True,
    )
    plugins = [ROOT / "lib" / "go-xla", Path.home() / ".local" / "lib" / "go-xla", Path("/usr/local/lib/go-xla")]
    spec_file = DATA / "kernels" / "gonb" / "kernel.json"
    spec = json.loads(spec_file.read_text())
    spec["env"] = {
        "PATH": path,
        "GOTOOLCHAIN": os.environ["GOTOOLCHAIN"],
        "GOEXPERIMENT": "simd",
        # GoNB runs `go get` for each cell, which would look for this unpublished module.
        "GOPROXY": "off",
        # Linking is most of a cell's time, and symbols are most of linking.
        "GOFLAGS": "-ldflags=-s",
        "PJRT_PLUGIN_LIBRARY_PATH": os.environ.get("PJRT_PLUGIN_LIBRARY_PATH", os.pathsep.join(map(str, plugins))),
    }
    spec_file.write_text(json.dumps(spec, indent=2))


if __name__ == "__main__":
    main()
