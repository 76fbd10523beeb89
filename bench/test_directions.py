"""Probes against scikit-learn, steering by its replies, and control vectors in llama.cpp."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import kinds
import pytest
from llamacpp import PROGRAMS, gguf
from openai import OpenAI
from programs import ROOT, serving, yatbox

pytest.importorskip("sklearn")

BASE, CHAT = "HuggingFaceTB/SmolLM2-135M", "HuggingFaceTB/SmolLM2-360M-Instruct"
# A language model wrote these. None is among the examples, or was used to choose a setting.
GENERAL = """What is the capital of Australia?|Why do leaves fall in autumn?|How do I start a small business?
What is a black hole?|Who painted the Mona Lisa?|How can I get better at chess?|What is the internet?
Why do cats purr?|How do airplanes fly?|What should I see in Rome?|Is it hard to learn the piano?
What does a lawyer do?|How do vaccines work?|What is the longest river in the world?|How can I be less shy?
Why is exercise important?|What is an earthquake?|Tell me about elephants.|How do I clean a window?
When was the telephone invented?"""
COOKING = """How do I make mashed potatoes?|What is the secret of a good risotto?|How long do I bake salmon?
Can I freeze cooked beans?|Why did my cake sink?|How do I poach a pear?|What can I cook with spinach?
Give me a recipe for lentil soup.|How much garlic should I put in a stir-fry?|What is the best pan for steak?"""
GENERAL, COOKING = (re.split(r"[|\n]", questions) for questions in (GENERAL, COOKING))
FRENCH = "le la les un une des du de est sont et en vous je il elle que qui pour dans pas bien c l d au à ce"
ENGLISH = "the is are and of to you it that for in with can your i this"


def test_a_probe_is_as_good_as_logistic_regression(tmp_path, monkeypatch):
    from safetensors.numpy import load_file
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{ROOT / 'bin'}:{os.environ['PATH']}")
    subprocess.run([sys.executable, kinds.__file__], check=True)
    found = yatbox("direction", "--model", BASE, "--examples", "kinds.jsonl", "--test", "new-kinds.jsonl")
    [manual] = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "directions.md").read_text(), re.S)
    subprocess.run([sys.executable, "-c", manual], check=True)  # It records kinds.jsonl.
    yatbox(
        "record", "--model", BASE, "--prompts", "new-kinds.jsonl", "--layer", "all", "--out", "new-kinds.safetensors"
    )

    def read(name):
        records = [json.loads(line) for line in Path(f"{name}.jsonl").read_text().splitlines()]
        return load_file(f"{name}.safetensors")["activations"], *(
            [r[key] for r in records] for key in ("text", "label")
        )

    (x, texts, y), (new_x, new_texts, new_y) = read("kinds"), read("new-kinds")
    words = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, y).score(new_texts, new_y)
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    theirs = [probe.fit(x[:, layer], y).score(new_x[:, layer], new_y) for layer in range(x.shape[1])]
    gaps = [ours["test_accuracy"] - their for ours, their in zip(found["layers"], theirs, strict=True)]
    print(f"words {words:.3f}, ours {found['test_accuracy']:.3f}, theirs {theirs[found['layer']]:.3f}")
    print(
        f"over the layers, ours less theirs is {min(gaps):+.3f} to {max(gaps):+.3f}, mean {sum(gaps) / len(gaps):+.3f}"
    )
    assert abs(words - 0.5) < 0.05 and abs(found["control"] - 0.5) < 0.05
    assert gaps[found["layer"]] > -0.02 and sum(gaps) / len(gaps) > -0.02


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("directions")

    def find(examples, out, *flags):
        examples = ROOT / "notebooks" / f"{examples}.jsonl"
        return yatbox("direction", "--model", CHAT, "--chat", "--examples", examples, "--out", folder / out, *flags)

    layer = find("french", "french.patch", "--control-vector", folder / "french.gguf")["direction"]["layer"]
    find("cooking", "cooking.patch", "--steer-layer", layer)
    find("french", "menu.patch", "--layer", layer, "--gate", folder / "cooking.patch")
    return folder


@pytest.fixture(scope="module")
def reply(folder):
    off = [flag for name in ("french", "menu") for flag in ("--steer", f"{folder / name}.patch=0")]
    with serving("--model", CHAT, *off, backend="go") as server:

        def reply(question, *directions):
            steer = {"steer": [{"name": name, "strengths": [1]} for name in directions]}
            messages, create = [{"role": "user", "content": question}], OpenAI(**server).chat.completions.create
            [choice] = create(model="", messages=messages, temperature=0, max_tokens=24, extra_body=steer).choices
            print(directions, question, repr(choice.message.content))
            return choice.message.content

        yield reply


def is_french(text):
    french, english = (sum(w in some.split() for w in re.findall(r"\w+", text.lower())) for some in (FRENCH, ENGLISH))
    return french >= 3 and french > 3 * english


def test_replies_are_french(reply):
    assert sum(is_french(reply(question, "french")) for question in GENERAL) >= 15


def test_a_gate_leaves_other_topics_alone(reply):
    unchanged = sum(reply(question, "menu") == reply(question) for question in GENERAL)
    steered = sum(is_french(reply(question, "menu")) for question in COOKING)
    print(f"{unchanged} of {len(GENERAL)} are unchanged, and {steered} of {len(COOKING)} on cooking are French")
    assert unchanged >= 18 and steered >= 7


@pytest.mark.skipif(not PROGRAMS.exists(), reason="llama.cpp is not built")
def test_llama_cpp_steers_the_same_way(folder):
    """It rounds activations, so a reply may part from ours at a near tie."""
    same = 0
    for question in GENERAL[:5]:
        flags = "--model", CHAT, "--chat", "--prompt", question, "--temperature", 0, "--tokens", 24
        ours = yatbox("generate", *flags, "--steer", f"{folder / 'french.patch'}=1.25", backend="go")
        command = [PROGRAMS / "llama-completion", "--model", gguf(CHAT, "BF16")]
        command += ["--control-vector-scaled", f"{folder / 'french.gguf'}:1.25", "--temp", "0", "-n", "24", "-t", "1"]
        command += ["-c", "256", "-no-cnv", "--no-display-prompt", "--no-warmup"]
        prompt = "".join(token["token"] for token in ours["prompt_tokens"])
        theirs = subprocess.run([*command, "-p", prompt], capture_output=True, text=True, check=True).stdout
        theirs = theirs.removesuffix("\n\n\n").removesuffix(" [end of text]").strip()
        print(repr(ours["text"]), repr(theirs), sep="\n")
        assert is_french(theirs)
        same += theirs == ours["text"].strip()
    assert same >= 4
