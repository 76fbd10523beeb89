"""OpenAI's own client against /v1/completions, on a tiny model. The verbs run and generate say what it should get."""

import numpy as np
import openai
import pytest
import yatbox
from programs import ROOT, serving

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # OpenAI has given up this route, and harnesses have not.

TINY = ROOT / "internal" / "testenv" / "testdata" / "tiny-llama"
# They start alike, as a question does with each of its answers.
PROMPTS = [[1, 17, 250, 33], [1, 17, 250, 91, 5], [1, 17], [1, 17, 250, 33], [9]]


@pytest.fixture(scope="module")
def server():
    with serving("--model", TINY, backend="go") as settings:
        yield settings


@pytest.fixture(scope="module")
def model(server):
    return yatbox.join(server["base_url"].removesuffix("v1") + "?token=" + server["api_key"])


@pytest.fixture(scope="module")
def complete(server):
    client = openai.OpenAI(**server)
    return lambda prompt, **settings: client.completions.create(
        **{"model": "tiny", "prompt": prompt, "temperature": 0} | settings
    )


def log_probabilities(model, ids, **fields):
    logits = model.run([yatbox.row(ids)], out=yatbox.logits(), **fields)["out"].astype(np.float64)
    return logits - np.log(np.exp(logits).sum(1, keepdims=True))


@pytest.mark.parametrize("added", [0, 1, 3])
def test_an_echo_scores_every_prompt(complete, model, added):
    changes = [{"kind": "head", "layer": 0, "index": 1, "gain": 0}]
    got = complete(PROMPTS, echo=True, logprobs=2, max_tokens=added, extra_body={"changes": changes})
    assert (got.usage.prompt_tokens, got.usage.completion_tokens) == (16, 5 * added)
    for index, (ids, choice) in enumerate(zip(PROMPTS, got.choices, strict=True)):
        for _ in range(added):
            ids = [*ids, int(log_probabilities(model, ids, changes=changes)[-1].argmax())]
        want, listed = log_probabilities(model, ids, changes=changes)[:-1], choice.logprobs
        assert (choice.index, listed.token_logprobs[0], listed.top_logprobs[0]) == (index, None, None)
        assert listed.token_logprobs[1:] == pytest.approx(want[range(len(want)), ids[1:]], abs=1e-4)
        for position, every in enumerate(want, 1):
            top, own, token = listed.top_logprobs[position], listed.token_logprobs[position], ids[position]
            assert sorted(top.values())[-2:] == pytest.approx(np.sort(every)[-2:], abs=1e-4)
            assert (own == max(top.values())) == (token == every.argmax())  # as a harness tests for a greedy answer


def test_a_text_is_continued_as_generate_does(complete, model):
    want = model.generate(prompt="To be", tokens=12, temperature=1.5, seed=7)
    sampled = {"max_tokens": 12, "temperature": 1.5, "seed": 7}
    got = complete("To be", **sampled)
    type(got).model_validate(got.to_dict())
    assert (got.choices[0].text, got.choices[0].finish_reason) == (want["text"], "length")
    chunks = [chunk.choices[0] for chunk in complete(["To", "To be"], stream=True, echo=True, **sampled)]
    assert "".join(c.text for c in chunks if c.index == 1) == "To be" + want["text"]
    stop = next(token["token"] for token in want["tokens"][3:] if token["token"].isascii())
    stopped = complete("To be", stop=[stop], **sampled).choices[0]
    assert (stopped.text, stopped.finish_reason) == (want["text"].partition(stop)[0], "stop")


def test_an_echo_hides_the_start_token(complete):
    listed = complete("To be é.", echo=True, logprobs=0, max_tokens=0).choices[0].logprobs
    assert "To be".startswith(listed.tokens[0]) and listed.token_logprobs[0] < 0
    assert (listed.tokens[-2:], listed.text_offset[-1]) == (["bytes:\\xa9", "."], 7)


def test_an_end_token_is_listed_without_its_text(complete, model):
    choices = [complete([[1, 9]], temperature=2, seed=seed, max_tokens=30, logprobs=0).choices[0] for seed in range(60)]
    seed, ended = next((seed, c) for seed, c in enumerate(choices) if c.finish_reason == "stop")
    want = model.generate(token_ids=[1, 9], temperature=2, seed=seed, tokens=30)
    assert (ended.text, len(ended.logprobs.tokens)) == (want["text"], len(want["tokens"]) + 1)


@pytest.mark.parametrize(
    ("prompt", "settings", "field"),
    [
        ([1, 10**6], {}, "prompt"),
        ([1.5], {}, "prompt"),
        ([[]], {}, "prompt"),
        ([], {}, "prompt"),
        ([1] * 5000, {}, "prompt"),
        ("To", {"logprobs": 21}, "logprobs"),
        ("To", {"n": 2}, "n"),
        ("To", {"suffix": "be"}, "suffix"),
    ],
)
def test_a_bad_field_is_named(complete, prompt, settings, field):
    with pytest.raises(openai.BadRequestError) as raised:
        complete(prompt, **settings)
    assert raised.value.param == field
