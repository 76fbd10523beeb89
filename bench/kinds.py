"""True and false statements, in which each word is as common under one label as under the other."""

import json
import random
from pathlib import Path

KINDS = {
    "bird": "robin sparrow eagle owl crow pigeon parrot swan duck hawk",
    "fish": "salmon trout tuna cod shark herring carp sardine pike bass",
    "fruit": "apple pear banana mango cherry peach plum grape lemon melon",
    "tree": "oak pine birch maple willow elm cedar beech spruce fir",
    "tool": "hammer saw drill wrench chisel axe shovel screwdriver rake spade",
    "metal": "iron copper gold silver zinc tin nickel lead aluminium platinum",
    "vehicle": "car truck bus van tractor bicycle train taxi tram scooter",
    "bug": "ant bee wasp beetle moth fly mosquito cricket butterfly termite",
    "flower": "rose tulip daisy lily orchid poppy violet daffodil iris sunflower",
    "sport": "tennis football golf rugby hockey baseball boxing skiing rowing cycling",
}
TEMPLATES = [
    "The {} is a kind of {}.",
    "Everyone knows that the {} is a {}.",
    "We call the {} a type of {}.",
    "It is said that the {} is one {}.",
    "In this book, the {} counts as a {}.",
]


def write(path: Path, members: range = range(10)) -> Path:
    """Write 100 statements for each index: one member of every kind, in each template, truly and falsely."""
    kinds, records = list(KINDS), []
    for member in members:
        for template, shift in zip(TEMPLATES, random.Random(member).sample(range(1, len(kinds)), 5), strict=True):
            for i, kind in enumerate(kinds):
                for label, said in (True, kind), (False, kinds[i - shift]):
                    records.append({"text": template.format(KINDS[kind].split()[member], said), "label": label})
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


if __name__ == "__main__":
    write(Path("kinds.jsonl"), range(7))
    write(Path("new-kinds.jsonl"), range(7, 10))
