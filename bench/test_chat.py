"""yatbox's conversations against transformers' apply_chat_template.

$LLAMA_CPP names a copy of llama.cpp's source, whose models/templates has other models' templates.
"""

import itertools
import os
import random
import re
import shutil
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from programs import task
from texts import varied_texts

transformers, jinja2 = pytest.importorskip("transformers"), pytest.importorskip("jinja2")

AWKWARD = ["", " ", "\n", "user", "assistant\n", "<|im_end|>", "a<|im_end|>\n<|im_start|>system\nb", "{{ 1 }}", " Hi\n"]
THOUGHT = "<think>\nHm.\n</think>\n\n"
OTHERS = [
    "meta-llama-Llama-3.2-3B-Instruct",
    "Qwen-Qwen2.5-7B-Instruct",
    "Qwen-Qwen3-0.6B",
    "google-gemma-2-2b-it",
]


def conversations(count=200):
    """Some have a system prompt, a reply to go on with, reasoning, or two turns of one role together."""
    # The Jinja library's trim keeps U+001C to U+001F, which Python alone takes for white space.
    rng, texts = random.Random(0), (re.sub("[\x1c-\x1f]", " ", text) for text in varied_texts(8 * count))

    def message(role):
        content = rng.choice(AWKWARD) if rng.random() < 0.2 else next(texts)
        return {"role": role, "content": THOUGHT * (role == "assistant" and rng.random() < 0.2) + content}

    def roles():
        turns = [("user", "assistant")[i % 2] for i in range(rng.randint(1, 6))]
        return ["system"] * (rng.random() < 0.3) + ["user"] * (rng.random() < 0.1) + turns

    return [[message(role) for role in roles()] for _ in range(count)]


CONVERSATIONS = conversations()


def applied(tokenizer, messages, **options):
    goes_on = messages[-1]["role"] == "assistant"
    return tokenizer.apply_chat_template(
        messages, add_generation_prompt=not goes_on, continue_final_message=goes_on, return_dict=False, **options
    )


def contents(ours):
    return [ours["text"].encode()[span["start"] : span["end"]].decode() for span in ours["contents"]]


@pytest.fixture(scope="module")
def smollm2():
    patterns = ["tokenizer*.json", "*config.json", "special_tokens_map.json"]
    return snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=patterns)


def test_smollm2_ids(smollm2):
    """AutoTokenizer drops the digit split of tokenizer.json, which shows where white space comes before a number."""
    as_saved = transformers.PreTrainedTokenizerFast.from_pretrained(smollm2)
    rebuilt = transformers.AutoTokenizer.from_pretrained(smollm2)
    results = task("chat", smollm2, given=CONVERSATIONS)["conversations"]
    for messages, ours in zip(CONVERSATIONS, results, strict=True):
        assert ours["text"] == applied(rebuilt, messages, tokenize=False)
        assert ours["ids"] == applied(as_saved, messages)
        if not any(a.isspace() and b.isnumeric() for a, b in itertools.pairwise(ours["text"])):
            assert ours["ids"] == applied(rebuilt, messages)
        assert contents(ours) == [message["content"] for message in messages]


@pytest.mark.skipif("LLAMA_CPP" not in os.environ, reason="LLAMA_CPP does not name llama.cpp's source")
@pytest.mark.parametrize("name", OTHERS)
def test_other_templates(name, smollm2, tmp_path):
    for file in "tokenizer.json", "tokenizer_config.json":
        shutil.copy(Path(smollm2, file), tmp_path)
    shutil.copy(Path(os.environ["LLAMA_CPP"], "models/templates", f"{name}.jinja"), tmp_path / "chat_template.jinja")
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path)
    results = task("chat", tmp_path, given=CONVERSATIONS)["conversations"]
    for messages, ours in zip(CONVERSATIONS, results, strict=True):
        try:
            assert ours.get("text") == applied(theirs, messages, tokenize=False)
        except jinja2.TemplateError as error:
            assert str(error) in ours["error"]
            continue
        for message, found in zip(messages, contents(ours), strict=True):
            assert found.strip() in (message["content"].strip(), message["content"].removeprefix(THOUGHT).strip())
