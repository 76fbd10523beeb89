"""Seeded texts that reach the corners of a tokenizer."""

import random
from collections.abc import Callable
from functools import partial

from programs import ROOT

PROSE = ROOT / "whitebox" / "teach" / "ordinary.txt"
SPACES = " \t\n\r\v\f\x1c\x1f\x85\xa0\u2003\u2028\u200b\u3000\ufeff"
CONTRACTIONS = ["'s", "'t", "'re", "'ve", "'m", "'ll", "'d", "'S", "'LL", "'ſ", "’s", "''", "don't", "y'all'd"]
ODDITIES = [
    "👩‍👩‍👧",
    "🇯🇵",
    "👍🏽",
    "❤️",
    "e\u0301",
    "\u212b",
    "ﬁ",
    "\u1112\u1161\u11ab",
    "½²Ⅷ٣",
    "\ufffd",
    ".\r\n",
    " \n \n",
]
ADDED = ["<|endoftext|>", "<|endoftext", "<|im_start|>", "<|padding|>", "<left>", "<right>", "<both>", "word", "café"]
PIECES = ["<s>", "</s>", " <s> ", "<unk>", "▁", "▁▁a", "<0x41>", "> </", "\n\n"]
SCRIPTS = [(0, 0x24F), (0x370, 0x6FF), (0x900, 0xE7F), (0x3040, 0x30FF), (0x4E00, 0x9FFF), (0xAC00, 0xD7A3)]


def varied_texts(count: int) -> list[str]:
    rng = random.Random(0)
    prose, code = (
        PROSE.read_text(),
        (ROOT / "data" / "tokenizers" / "merge.go").read_text() + (ROOT / "bench" / "harness.py").read_text(),
    )

    def excerpt(text: str) -> str:
        start = rng.randrange(len(text))
        return text[start : start + rng.randrange(40)]

    def characters(low: int, high: int, most: int = 5) -> str:
        return "".join(chr(rng.randint(low, high)) for _ in range(rng.randint(1, most)))

    makers: list[Callable[[], str]] = [
        partial(excerpt, prose),
        partial(excerpt, code),
        lambda: " " * rng.randint(1, 40),
        lambda: "".join(rng.choices(SPACES, k=3)),
        lambda: str(rng.random() * 10 ** rng.randrange(12)),
        lambda: rng.choice("aeoun") + characters(0x300, 0x36F, most=50),
        partial(characters, 0x1F300, 0x1FAFF),
        *(partial(rng.choice, choices) for choices in (CONTRACTIONS, ODDITIES, ADDED, PIECES)),
        *(partial(characters, low, high) for low, high in SCRIPTS),
    ]
    return ["".join(rng.choice(makers)() for _ in range(rng.randint(1, 7))) for _ in range(count)]
