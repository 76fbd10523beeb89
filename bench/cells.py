"""Time warm notebook cells, in the notebooks' own Python, after `make setup`. Usage: cells.py [MODEL]"""

import json
import sys
import time
from statistics import median

from jupyter_client.manager import start_new_kernel

IMPORTS = """import (
    "context"
    "github.com/yatbox/yatbox/notebooks/nb"
    "github.com/yatbox/yatbox/whitebox"
    "github.com/yatbox/yatbox/whitebox/plot"
    "github.com/yatbox/yatbox/yat"
)"""
OPEN = f'model := nb.Must(yat.Open(context.Background(), "{"".join(sys.argv[1:])}"))\n'
CELLS = {
    "plot": 'nb.Show(plot.Lines(plot.Axes{Title: "%d"}, plot.Series{Y: []float64{1, 4, 9}}))',
    "attribution": OPEN + 'nb.Show(plot.Attribution(nb.Must(whitebox.Attribute(model, "ROMEO: What"[:%d]))))',
    "generation": OPEN
    + """sampling := yat.Sampling{Tokens: 64, Endless: true}
println(nb.Must(model.Generate(context.Background(), "ROMEO: What"[:%d], sampling)))""",
}


def main() -> None:
    manager, client = start_new_kernel(kernel_name="gonb")

    def run(code: str) -> float:
        began = time.perf_counter()
        reply = client.execute_interactive(code, output_hook=lambda _: None)
        if reply["content"]["status"] != "ok":
            raise RuntimeError(reply["content"])
        return time.perf_counter() - began

    try:
        run(IMPORTS)
        # Each run differs a little, so that none reuses a linked program.
        rounds = [{name: run("%%\n" + cell % i) for name, cell in CELLS.items()} for i in range(5, 9)]
    finally:
        manager.shutdown_kernel()
    print(json.dumps({name: median(times[name] for times in rounds[1:]) for name in CELLS}))


if __name__ == "__main__":
    main()
