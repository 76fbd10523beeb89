"""yatbox's conversations against transformers' apply_chat_template."""

import itertools
import random
import re
import shutil
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from llamacpp import SOURCE
from openai import OpenAI
from programs import serving, task
from texts import varied_texts

transformers, jinja2 = pytest.importorskip("transformers"), pytest.importorskip("jinja2")

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
AWKWARD = ["", " ", "\n", "user", "assistant\n", "<|im_end|>", "a<|im_end|>\n<|im_start|>system\nb", "{{ 1 }}", " Hi\n"]
THOUGHT = "<think>\nHm.\n</think>\n\n"
OTHERS = [
    "meta-llama-Llama-3.2-3B-Instruct",
    "Qwen-Qwen2.5-7B-Instruct",
    "Qwen-Qwen3-0.6B",
    "deepseek-ai-DeepSeek-R1-Distill-Llama-8B",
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
    """An unfinished reply follows the generation prompt as it stands, as the model would have generated it."""
    if messages[-1]["role"] != "assistant":
        return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False, **options)
    text = applied(tokenizer, messages[:-1], tokenize=False) + messages[-1]["content"]
    return tokenizer.encode(text, add_special_tokens=False) if options.get("tokenize", True) else text


def contents(ours):
    return [ours["text"].encode()[span["start"] : span["end"]].decode() for span in ours["contents"]]


@pytest.fixture(scope="module")
def smollm2():
    patterns = ["tokenizer*.json", "*config.json", "special_tokens_map.json"]
    return snapshot_download(SMOLLM2, allow_patterns=patterns)


def test_smollm2_ids(smollm2):
    """transformers 5's AutoTokenizer builds a GPT2Tokenizer anew, without tokenizer.json's step that splits digits off.

    That shows where white space comes before a number. With the step put back, it agrees everywhere.
    """
    as_saved = transformers.PreTrainedTokenizerFast.from_pretrained(smollm2)
    rebuilt = transformers.AutoTokenizer.from_pretrained(smollm2)
    results = task("chat", smollm2, given=CONVERSATIONS)["conversations"]
    for messages, ours in zip(CONVERSATIONS, results, strict=True):
        assert ours["text"] == applied(rebuilt, messages, tokenize=False)
        assert ours["ids"] == applied(as_saved, messages)
        if not any(a.isspace() and b.isnumeric() for a, b in itertools.pairwise(ours["text"])):
            assert ours["ids"] == applied(rebuilt, messages)
        assert contents(ours) == [message["content"] for message in messages]
    agreeing = sum(ours["ids"] == applied(rebuilt, chat) for chat, ours in zip(CONVERSATIONS, results, strict=True))
    print(f"AutoTokenizer gives our ids for {agreeing} of {len(results)}")
    rebuilt.backend_tokenizer.pre_tokenizer = as_saved.backend_tokenizer.pre_tokenizer
    assert [ours["ids"] for ours in results] == [applied(rebuilt, messages) for messages in CONVERSATIONS]


@pytest.mark.skipif(not SOURCE.exists(), reason="llama.cpp is not built")
@pytest.mark.parametrize("name", OTHERS)
def test_other_templates(name, smollm2, tmp_path):
    for file in "tokenizer.json", "tokenizer_config.json":
        shutil.copy(Path(smollm2, file), tmp_path)
    shutil.copy(Path(SOURCE, "models/templates", f"{name}.jinja"), tmp_path / "chat_template.jinja")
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


QUESTIONS = [
    "What is the capital of Japan?",
    "Write a haiku about rain.",
    "Traduis « good morning » en français.",
    "Sort these:\n\n3. pears\n1. apples",
    "Write a Python function that reverses a string.",
]
OPENINGS = [
    [],
    [("system", "Answer as a pirate would. 🏴‍☠️")],
    [("user", "My name is Ada."), ("assistant", "Hello, Ada! How can I help?")],
    [("system", "Be brief."), ("user", "What is 12 × 12?"), ("assistant", "144")],
]


def test_greedy_replies_and_their_log_probabilities():
    torch = pytest.importorskip("torch")
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(SMOLLM2)
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    settings = {"max_new_tokens": 40, "do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    errors = []
    with serving("--model", SMOLLM2) as server:
        create = OpenAI(**server).chat.completions.create
        for opening, question in itertools.product(OPENINGS, QUESTIONS):
            messages = [{"role": role, "content": content} for role, content in [*opening, ("user", question)]]
            [ours] = create(model="", messages=messages, temperature=0, max_tokens=40, logprobs=True).choices
            prompt = applied(tokenizer, messages, return_tensors="pt")
            theirs = model.generate(prompt, attention_mask=torch.ones_like(prompt), **settings)
            ids = theirs.sequences[0, prompt.shape[1] :].tolist()
            ended = ids[-1] == tokenizer.eos_token_id
            assert ours.message.content == tokenizer.decode(ids[: len(ids) - ended])
            assert ours.finish_reason == ("stop" if ended else "length")
            wanted = torch.cat(theirs.logits).log_softmax(-1).max(-1).values.tolist()[: len(ids) - ended]
            errors += [abs(token.logprob - want) for token, want in zip(ours.logprobs.content, wanted, strict=True)]
    print(f"{len(errors)} tokens are the same; the largest error of a log-probability is {max(errors):.1e}")
    assert max(errors) < 2e-3
