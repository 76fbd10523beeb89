"""Run notebooks from top to bottom without a browser, and fail at the first broken cell."""

import argparse
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", action="store_true", help="write the outputs into the notebooks")
    parser.add_argument("notebooks", nargs="+", type=Path)
    arguments = parser.parse_args()
    for path in arguments.notebooks:
        began = time.monotonic()
        notebook = nbformat.read(path, as_version=4)
        NotebookClient(
            notebook,
            timeout=3600,
            record_timing=False,
            coalesce_streams=True,
            resources={"metadata": {"path": path.parent}},
        ).execute()
        if arguments.save:
            for cell in notebook.cells:
                if cell.cell_type == "code":
                    # A line of progress is empty once its work is done.
                    cell.outputs = [output for output in cell.outputs if output.get("data") != {"text/plain": ""}]
            nbformat.write(notebook, path)
        print(f"ok  {path}  {time.monotonic() - began:.0f} s", flush=True)


if __name__ == "__main__":
    main()
