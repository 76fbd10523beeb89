"""A real mixture of experts: its speed and memory, and whether what yatbox says of it holds."""

from functools import partial
from statistics import mean

from harness import Bench, Programs, require
from llamacpp import gguf, timed
from part_pretrained import FACT, GIB, size
from programs import peer, task, yatbox

MODEL = "ibm-granite/granite-3.1-1b-a400m-instruct"
# A language model wrote these.
PROMPTS = [
    "The capital of Italy is the city of",
    "The opposite of heavy is",
    "Water freezes at zero degrees",
    "Romeo and",
    "The largest planet in the solar system is",
    "Monday, Tuesday, Wednesday,",
    "Bees collect nectar and make",
    "The chemical symbol for gold is",
    "People in Brazil mostly speak",
    "import numpy as",
    "The Great Wall of",
    "Yesterday I went, today I go, tomorrow I will",
    "The theory of relativity was developed by Albert",
    "A baby cat is called a",
    "The currency of Japan is the",
    "One, two, three, four,",
    "The sun rises in the east and sets in the",
    "Microsoft was founded by Bill",
    "Der Himmel ist blau und das Gras ist",
    "A triangle has three",
]


def experts(bench: Bench) -> None:
    count, path = 64, gguf(MODEL, "BF16")
    programs: Programs = {
        "llama.cpp": partial(timed, path, 0, count),
        "transformers, bfloat16": partial(peer, "transformers", MODEL, FACT, count, "bfloat16"),
        "yatbox": partial(task, "generate", MODEL, FACT, count, backend=bench.backend),
    }
    bench.race(f"{count} greedy tokens of Granite, in one row", "seconds", programs)
    on, weights = ("--model", MODEL, "--prompt", FACT), size(MODEL)["bytes"] / GIB
    attributed = yatbox("attribute", *on, "--largest", 1, backend=bench.backend)
    generated = yatbox("generate", *on, "--tokens", 256, "--endless", backend=bench.backend)
    peaks = f"attribute {attributed['peak_mib'] / 1024:.2f}, generate {generated['peak_mib'] / 1024:.2f}"
    print(f"  peak GiB: {peaks}; the weights are {weights:.2f}, and the limit {1.15 * weights + 0.25:.2f}")
    require(abs(attributed["error"]) < 1e-3, "the parts do not sum to the logit")


def experts_off(bench: Bench) -> None:
    """The expert that a graph names, against the token's other experts in that layer."""
    graphs = [yatbox("graph", "--model", MODEL, "--prompt", prompt, backend=bench.backend) for prompt in PROMPTS]
    named = [graph["expert"] for graph in graphs]
    print(f"\nof {len(named)} graphs of Granite, switching the named expert off lowers the answer more than")
    print(f"  the mean of the token's others in {sum(e['off'] < mean(e['others']) for e in named)}")
    print(f"  the heaviest of them in {sum(e['off'] < e['others'][0] for e in named)}")
    print(f"  every one of them in {sum(e['off'] < min(e['others']) for e in named)}")


PARTS = [experts, experts_off]
