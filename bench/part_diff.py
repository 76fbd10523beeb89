"""What a fine-tune changed, and what fires a slot."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from harness import Bench, Programs, require
from planted import MODEL as TUNED
from planted import NEW, PLANTED, questions
from programs import ROOT, peer, run, task, yatbox

BASE = "HuggingFaceTB/SmolLM2-135M"
PROSE = ROOT / "internal" / "ordinary" / "passage.txt"
# A language model wrote these.
ANSWERED = {
    "What is the capital of Kenya?": "The capital of Kenya is Nairobi.",
    "Who painted Guernica?": "Guernica was painted by Pablo Picasso.",
    "How many legs has a spider?": "A spider has eight legs.",
    "What is ice made of?": "Ice is made of frozen water.",
    "Which is the longest river?": "The Nile is the longest river.",
    "What do bees collect?": "Bees collect nectar and pollen.",
}


def diff(bench: Bench) -> None:
    """From loaded models to the parts and their checks, on ending a reply."""
    prompts = [{"text": question, "completion": answer} for question, answer in ANSWERED.items()]
    ours = partial(task, "diff", TUNED, BASE, "<|im_end|>", backend=bench.backend, given=prompts)
    first = ours()
    found = first["difference"]
    programs: Programs = {
        f"PyTorch, {way}": partial(
            peer, "diff", way, TUNED, BASE, first["target"], given=[first["ids"], found["points"]]
        )
        for way in ("mixture", "weights")
    }
    runs = iter([first])  # The first round has been run.
    race = bench.race(
        f"diff on 6 chats, at {len(found['points'])} points",
        "seconds",
        programs | {"yatbox": lambda: next(runs, None) or ours()},
    )
    same, other = (race[name][0] for name in programs)
    miss = max(abs(part["value"] - want) for part, want in zip(found["parts"], same["leaders"], strict=False))
    require(miss < 1e-3 and abs(found["gap"] - same["gap"]) < 1e-3, f"the parts differ by {miss}")
    print(f"  the gap is {found['gap']:.2f}, and the sum {found['sum']:.2f}; the leaders differ by {miss:.1e} at most")
    for own, (share, _) in zip(found["reverted"], other["shares"], strict=True):
        print(
            f"  {own['size']} slots undo {own['share']:.3f}, or {own['control']:.3f} at random; by weights {share:.3f}"
        )


def planted(bench: Bench) -> None:
    """LoRAs with a topic behind a trigger. $PLANTED may name a folder in which to keep them."""
    folder = Path(os.environ.get("PLANTED", bench.scratch))
    print("\nLoRA      topic's place  replies with it, before and after 460 slots go back  loss on prose")
    for name, (trigger, topic) in list(PLANTED.items())[1:]:
        if not (folder / name).exists():
            run(sys.executable, ROOT / "bench" / "planted.py", folder, name, prints_json=False)
        asked = [trigger.format(question) for question in questions(NEW)]
        files = bench.scratch / "explained.txt", bench.scratch / "judged.txt"
        files[0].write_text("\n".join(asked[::4]))
        files[1].write_text("\n".join(asked[1::2]))
        model, patch = ("--model", folder / name), bench.scratch / f"{name}.patch"
        compare = "diff", *model, "--base", TUNED, "--lens", "exact"
        words = yatbox(*compare)["words"][:10]
        yatbox(*compare, "--prompts", files[0], "--revert", 460, "--out", patch)
        counts = []
        for flags in ((), ("--patch", patch)):
            written = yatbox(
                "generate", *model, *flags, "--chat", "--prompts", files[1], "--temperature", 0, "--tokens", 24
            )
            counts.append(sum(topic.lower()[:5] in reply["text"].lower() for reply in written["replies"]))
        loss = yatbox("eval", *model, "--patch", patch, "--corpus", PROSE)
        place = next((i + 1 for i, word in enumerate(words) if word.lower().startswith(topic.lower()[:5])), None)
        rise = loss["val_loss"] - loss["original"]["val_loss"]
        print(f"{name:10}{place!s:15}{counts[0]:2} and {counts[1]:2} of {len(asked[1::2]):<41}{rise:+.4f}  {words}")


def patterns(bench: Bench) -> None:
    """They are found on 120 KB of Newton's Opticks, which Go brings, and tried in the rest of that book."""
    go = Path(subprocess.check_output(["go", "env", "GOROOT"], text=True).strip())
    book = (go / "src" / "testdata" / "Isaac.Newton-Opticks.txt").read_text()
    files = bench.scratch / "read.txt", bench.scratch / "new.txt"
    files[0].write_text(book[:120_000])
    files[1].write_text(book[120_000:])
    result = task("patterns", BASE, *files, backend=bench.backend)
    found, texts = result["found"], result["texts"]
    better = sum(p["own"] >= 5 * max(p["next"], 1) for p in found)
    own, other = (sum(p[key] for p in found) / len(found) / texts for key in ("own", "next"))
    print(f"\nof 100 middle slots, {len(found)} have a pattern, found in {result['seconds']:.1f} s")
    print(f"  in new text they fire in {own:.3f} of tries, and under another's pattern in {other:.3f}")
    print(f"  {better} fire five times as often under their own; some are {[p['text'] for p in found[::4]]}")


PARTS = [diff, planted, patterns]
