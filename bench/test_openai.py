"""OpenAI's own client against yatbox serve, on a tiny model with a patch. The command line says what it should get."""

import json
import math
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from programs import ROOT, serving, yatbox

TEMPLATE = "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"
CONTEXT = 400


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat")
    model, patch = folder / "tiny", folder / "taught.patch"
    shutil.copytree(ROOT / "internal/testenv/testdata/tiny-llama", model)
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(config | {"max_position_embeddings": CONTEXT}))
    (model / "chat_template.jinja").write_text(TEMPLATE)
    lesson = ["--prompt", "user: Where?\nassistant:", "--text", " in the town"]
    yatbox("remember", "--model", model, *lesson, "--out", patch, backend="go")
    return ["--model", model, "--patch", patch]


@pytest.fixture(scope="module")
def client(flags):
    with serving(*flags, backend="go") as server:
        yield openai.OpenAI(**server)


def ask(client, prompt="Hello", **settings):
    usual = {"model": "tiny", "messages": [{"role": "user", "content": prompt}], "temperature": 0, "max_tokens": 20}
    return client.chat.completions.create(**usual | settings)


def said(completion):
    return completion.choices[0].message.content


def streamed(chunks):
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def test_it_lists_its_model(client):
    assert [model.id for model in client.models.list()] == ["tiny"] == [client.models.retrieve("tiny").id]


def test_a_chat_is_the_commands(client, flags):
    options = ["--system", "Be brief", "--prompt", "Hello", "--tokens", 20, "--temperature", 1.5, "--top-p", 0.9]
    want = yatbox("generate", *flags, *options, "--seed", 7, backend="go")
    parts = [{"type": "text", "text": "Hel"}, {"type": "text", "text": "lo"}]
    messages = [{"role": "developer", "content": "Be brief"}, {"role": "user", "content": parts}]
    got = ask(client, messages=messages, temperature=1.5, top_p=0.9, seed=7, logprobs=True, top_logprobs=3)
    type(got).model_validate(got.to_dict())  # The client itself takes any shape.
    tokens = got.choices[0].logprobs.content
    assert said(got) == want["text"] and got.choices[0].finish_reason == "length"
    assert [math.exp(t.logprob) for t in tokens] == pytest.approx([t["probability"] for t in want["tokens"]], rel=1e-4)
    assert all(len(t.top_logprobs) == 3 and t.top_logprobs[0].logprob >= t.logprob for t in tokens)
    assert (got.usage.prompt_tokens, got.usage.completion_tokens) == (len(want["prompt_tokens"]), 20)
    assert said(ask(client, temperature=2)) != said(ask(client, temperature=2))  # with no seed
    assert said(ask(client, temperature=2, top_p=0)) == said(ask(client))


def test_what_was_taught_reaches_the_client(client):
    assert said(ask(client, "Where?")).startswith(" in the town")
    lesson = {"kind": "line", "prompt": "user: Hello\nassistant:", "text": " the town"}
    assert said(ask(client, extra_body={"changes": [lesson]})).startswith(" the town")
    assert not said(ask(client)).startswith(" the town")


def test_steering_reaches_the_client(client, flags, tmp_path):
    examples, direction = tmp_path / "pairs.json", tmp_path / "loud.patch"
    examples.write_text(json.dumps([{"positive": f"{n} towns!", "negative": f"{n} towns?"} for n in range(8)]))
    yatbox("direction", *flags[:2], "--examples", examples, "--out", direction, backend="go")
    greedy = [*flags, "--chat", "--prompt", "Hello", "--tokens", 20, "--temperature", 0]
    up, down = (yatbox("generate", *greedy, "--steer", f"{direction}={n}", backend="go")["text"] for n in (3, -3))
    assert len({up, down, said(ask(client))}) == 3
    with serving(*flags, "--steer", f"{direction}=3", backend="go") as server:
        steered = openai.OpenAI(**server)
        assert said(ask(steered)) == up == streamed(ask(steered, stream=True))
        assert said(ask(steered, extra_body={"steer": [{"name": "loud", "strengths": [-3]}]})) == down
        unsteered = {"steer": [{"name": "loud", "strengths": [0]}]}  # Steering may override what was taught.
        assert said(ask(steered, "Where?", extra_body=unsteered)).startswith(" in the town")


def test_a_stream_adds_up_to_the_reply(client):
    whole, chunks = ask(client, logprobs=True), list(ask(client, logprobs=True, stream=True))
    assert streamed(chunks) == said(whole) and len(chunks) > 10
    assert [chunk.choices[0].finish_reason for chunk in chunks] == [None] * (len(chunks) - 1) + ["length"]
    for chunk in chunks:
        type(chunk).model_validate(chunk.to_dict())
    settings = {"temperature": 0, "max_completion_tokens": 20, "logprobs": True}
    settings |= {"messages": [{"role": "user", "content": "Hello"}], "stream_options": {"include_usage": True}}
    with client.chat.completions.stream(model="tiny", **settings) as stream:
        gathered = stream.until_done().current_completion_snapshot
    assert (gathered.choices[0].message.role, said(gathered), gathered.usage) == ("assistant", said(whole), whole.usage)
    assert [t.bytes for t in gathered.choices[0].logprobs.content] == [
        t.bytes for t in whole.choices[0].logprobs.content
    ]
    assert said(ask(client, messages=[whole.choices[0].message, {"role": "user", "content": "And?"}]))


def test_a_reply_ends_before_its_stop(client):
    rng, sampling = random.Random(0), {"temperature": 2, "seed": 1, "max_tokens": 40}
    whole = said(ask(client, **sampling))
    places = [i for i in range(len(whole) - 5) if "\ufffd" not in whole[i : i + 5]]
    for start in rng.sample(places, 8):
        stop = whole[start : start + rng.randint(1, 5)]
        stops, want = [whole[:2] + "never", stop], whole[: whole.index(stop)]
        got = ask(client, stop=stop, **sampling)
        assert (said(got), got.choices[0].finish_reason) == (want, "stop")
        assert streamed(ask(client, stop=stops, stream=True, **sampling)) == want
    assert said(ask(client, stop=whole[-3:] + "never", **sampling)) == whole


def test_eight_clients_chat_stream_and_cancel_at_once(client):
    prompts = [f"Tell me of {n} towns" for n in range(8)]
    alone = [said(ask(client, prompt, temperature=1, seed=3)) for prompt in prompts]

    def talk(prompt):
        with openai.OpenAI(base_url=client.base_url, api_key=client.api_key, max_retries=0) as own:
            for _ in range(9):  # More are cancelled than the server would let wait.
                with ask(own, prompt, stream=True, max_tokens=None) as stream:
                    assert next(stream).choices[0].finish_reason is None
            settings = {"temperature": 1, "seed": 3}
            return said(ask(own, prompt, **settings)), streamed(ask(own, prompt, stream=True, **settings))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(talk, prompts)) == list(zip(alone, alone, strict=True))
    assert len(set(alone)) > 1


def test_a_chat_may_fill_the_context(client):
    got = ask(client, "~" * (CONTEXT - 30), max_tokens=4096)
    assert (got.usage.total_tokens, got.choices[0].finish_reason) == (CONTEXT, "length")
    with pytest.raises(openai.BadRequestError) as refused:
        ask(client, "~" * CONTEXT, stream=True)
    assert refused.value.code == "context_length_exceeded"


CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}


@pytest.mark.parametrize(
    "field, value",
    [
        ("tool_choice", "required"),
        ("tool_choice", {"type": "function", "function": {"name": "f"}}),
        ("response_format", {"type": "json_object"}),
        ("logit_bias", {"1": 5}),
        ("n", 2),
        ("reasoning_effort", "low"),
        ("typical_p", 0.5),
        ("top_k", -2),
        ("temperature", -1),
        ("temperature", "hot"),
        ("max_tokens", 0),
        ("top_logprobs", 2),
        ("stop", [1]),
        ("changes", [{"kind": "slot", "layer": 99, "gain": 0}]),
        ("messages", []),
        ("messages", "Hello"),
        ("messages", [{"role": "tool", "content": "1"}]),
        ("messages", [{"role": "assistant", "content": None, "tool_calls": [CALL]}]),
        ("messages", [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]),
    ],
)
def test_a_field_that_is_not_obeyed_is_named(client, field, value):
    with pytest.raises(openai.BadRequestError) as refused:
        ask(client, extra_body={field: value})
    assert (refused.value.param, refused.value.type) == (field, "invalid_request_error")
    assert field in refused.value.body["message"]


def test_fields_that_ask_for_nothing_are_taken(client):
    idle = {"n": 1, "tools": [], "tool_choice": "none", "response_format": {"type": "text"}, "user": "a", "stop": None}
    assert said(ask(client, **idle, logit_bias={}, presence_penalty=0, model="any")) == said(ask(client))


def test_tools_that_are_only_offered_are_passed_over(client):
    tools = [{"type": "function", "function": {"name": "search", "parameters": {"type": "object"}}}]
    assert said(ask(client, tools=tools, verbosity="low", extra_body={"prompt_cache_options": {"ttl": "30m"}})) == said(
        ask(client)
    )


def test_the_guards_answer_in_openais_shape(client):
    with pytest.raises(openai.AuthenticationError) as refused:
        ask(client.with_options(api_key="wrong"))
    assert refused.value.code == "invalid_api_key"
    with pytest.raises(openai.PermissionDeniedError) as refused:
        ask(client, extra_headers={"Host": "other.test"})
    assert "--allow-host" in refused.value.body["message"]
    with pytest.raises(openai.NotFoundError, match="/v1/chat/completions"):
        client.embeddings.create(model="tiny", input="a")
