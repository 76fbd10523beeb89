"""GGUF files against llama.cpp and transformers, and exported folders against transformers."""

import functools
import json
import subprocess

import numpy as np
import pytest
from llamacpp import PROGRAMS, SOURCE, gguf
from programs import task, yatbox
from test_parity import BACKENDS, TINY, encoded, errors_by_row, logits_in_transformers
from texts import PROSE, varied_texts

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = [{"role": "user", "content": "What is the capital of Japan?"}]
needs_llama_cpp = pytest.mark.skipif(not SOURCE.exists(), reason="llama.cpp is not built")


def llama_cpp(tool, *arguments):
    command = [PROGRAMS / f"llama-{tool}", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def smol(tmp_path_factory):
    """Gives SmolLM2's file of a type."""
    folder = tmp_path_factory.mktemp("gguf")

    def of(kind):
        if kind != "Q2_K":
            return gguf(SMOL, kind)
        narrowest = "--tensor-type", "blk.1.*ffn_down=q2_k"  # It would have none otherwise.
        llama_cpp("quantize", *narrowest, gguf(SMOL, "BF16"), folder / "Q2_K.gguf", kind)
        return folder / "Q2_K.gguf"

    return functools.cache(of)


@torch.no_grad()
def last_logits(model, rows):
    return torch.cat([model(torch.tensor([row]), logits_to_keep=1).logits[0] for row in rows]).numpy()


def some_rows():
    return encoded(SMOL, ["Hi", PROSE.read_text()[:500], *varied_texts(2)])


@needs_llama_cpp
@pytest.mark.parametrize("kind", ["BF16", "Q8_0", "Q4_0", "Q2_K", "Q4_K_M", "Q5_K_M"])
def test_a_gguf_files_logits_match_transformers(kind, smol):
    """Between them these hold every K type."""
    path, rows = smol(kind), some_rows()
    decoded = transformers.AutoModelForCausalLM.from_pretrained(path.parent, gguf_file=path.name, dtype=torch.float32)
    want = last_logits(decoded, rows)
    for backend in BACKENDS:
        error = errors_by_row(path, rows, backend, want).max()
        print(f"{kind} on {backend}: largest error {error:.1e}")
        assert error < 2e-2

    reply = yatbox("generate", "--model", path, "--prompt", "It was", "--tokens", 40, "--endless", backend="go")
    ids = torch.tensor([token["token_id"] for token in reply["prompt_tokens"] + reply["tokens"]])
    with torch.no_grad():
        exact = decoded(ids[None, :-1]).logits[0].softmax(-1).gather(1, ids[1:, None])[-40:, 0].numpy()
    drift = np.abs(np.log([token["probability"] for token in reply["tokens"]] / exact)).mean()
    print(f"{kind}: generation, which rounds, is off by {drift:.3f} nats a token")
    assert drift < 0.15


@needs_llama_cpp
@pytest.mark.parametrize("name", ["smollm", "gpt-2", "llama-bpe", "llama-spm", "mpt", "qwen2"])
def test_a_gguf_files_ids_match_llama_cpp(name, request, tmp_path):
    """llama-tokenize takes one text, and ends it at a NUL."""
    path = SOURCE / "models" / f"ggml-vocab-{name}.gguf"
    if name == "smollm":
        path = request.getfixturevalue("smol")("BF16")
    text = "".join(varied_texts(10_000)).replace("\0", "") + "."
    if name == "qwen2":  # llama.cpp takes this for a control token, though the file and Qwen's own tokenizer don't.
        text = text.replace("</s>", "</a>")
    (tmp_path / "text").write_bytes(text.encode())
    want = json.loads(llama_cpp("tokenize", "-m", path, "-f", tmp_path / "text", "--ids", "--no-bos", "--no-escape"))
    np.testing.assert_array_equal(task("encode", path, given=[text])["ids"][0], want)


@needs_llama_cpp
def test_a_gguf_file_has_its_template(smol):
    want = transformers.AutoTokenizer.from_pretrained(SMOL).apply_chat_template(CHAT, add_generation_prompt=True)
    got = yatbox("tokens", "--model", smol("BF16"), "--chat", "--prompt", CHAT[0]["content"])["tokens"]
    assert [token["token_id"] for token in got] == want["input_ids"]


def assert_transformers_agrees(what, folder, want, rows):
    """The folder is loaded as a user would, with no word on its type."""
    error = np.abs(last_logits(transformers.AutoModelForCausalLM.from_pretrained(folder), rows) - want).max()
    print(f"{what}, exported: largest error {error:.1e}")
    assert error < 2e-3


def our_logits(rows, *model):
    return np.reshape(task("logits", *model, given=rows, backend="go")["logits"], (len(rows), -1))


def test_transformers_loads_an_exported_edit(tmp_path):
    patch, prompt = tmp_path / "rome.patch", "The Eiffel Tower is in the city of"
    fact = ["--prompt", prompt, "--subject", "Eiffel Tower", "--answer", " Rome"]
    yatbox("edit", "--model", SMOL, *fact, "--method", "rome", "--covariance", PROSE, "--out", patch)
    yatbox("export", "--model", SMOL, "--patch", patch, "--out", tmp_path / "out")
    ours, theirs = (transformers.AutoTokenizer.from_pretrained(name) for name in (tmp_path / "out", SMOL))
    rows = [ours.encode(prompt), *some_rows()]
    assert rows[0] == [token["token_id"] for token in yatbox("tokens", "--model", SMOL, "--prompt", prompt)["tokens"]]
    want = our_logits(rows, SMOL, patch)
    assert ours.decode(want[0].argmax()) == " Rome"
    assert_transformers_agrees("ROME", tmp_path / "out", want, rows)
    assert ours.apply_chat_template(CHAT) == theirs.apply_chat_template(CHAT)
    texts = varied_texts(1000)
    assert ours(texts, add_special_tokens=False).input_ids == task("encode", tmp_path / "out", given=texts)["ids"]


def test_a_models_own_settings_give_transformers_reply(tmp_path):
    yatbox("export", "--model", SMOL, "--out", tmp_path / "own")
    settings = transformers.GenerationConfig.from_pretrained(tmp_path / "own")
    settings.update(do_sample=True, temperature=0.7, top_k=20, top_p=0.8, repetition_penalty=1.1)
    settings.save_pretrained(tmp_path / "own")
    yatbox("export", "--model", tmp_path / "own", "--out", tmp_path / "again")
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "again", dtype=torch.float32)
    assert (model.generation_config.top_k, model.generation_config.repetition_penalty) == (20, 1.1)
    flags = "--chat", "--prompt", "Write a poem about rain.", "--temperature", 0, "--tokens", 40
    ours, plain = (yatbox("generate", "--model", source, *flags) for source in (tmp_path / "own", SMOL))
    prompt = torch.tensor([[token["token_id"] for token in ours["prompt_tokens"]]])
    theirs = model.generate(prompt, attention_mask=torch.ones_like(prompt), do_sample=False, max_new_tokens=40)
    assert [token["token_id"] for token in ours["tokens"]] == theirs[0, prompt.shape[1] :].tolist()
    assert ours["text"] != plain["text"]


def test_transformers_loads_an_exported_adapter(tmp_path):
    peft = pytest.importorskip("peft")
    torch.manual_seed(0)
    model = peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(SMOL), peft.LoraConfig(r=8))
    for key, parameter in model.named_parameters():
        if "lora_B" in key:
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(tmp_path / "lora")
    yatbox("export", "--model", tmp_path / "lora", "--out", tmp_path / "out")
    rows = some_rows()
    want = our_logits(rows, tmp_path / "lora")
    assert np.abs(want - logits_in_transformers(SMOL, rows)).max() > 1
    assert_transformers_agrees("LoRA", tmp_path / "out", want, rows)


@pytest.mark.parametrize(
    "source",
    sorted([*TINY.parent.glob("*/config.json"), *TINY.parent.glob("*/model.gguf")]),
    ids=lambda path: f"{path.parent.name}{path.suffix}",
)
def test_transformers_loads_every_family_exported(source, tmp_path):
    source = source if source.suffix == ".gguf" else source.parent
    yatbox("export", "--model", source, "--amplify", "1:3=7.1", "--out", tmp_path)
    texts = ["Hi", PROSE.read_text()[:70]]
    rows = transformers.AutoTokenizer.from_pretrained(tmp_path)(texts).input_ids
    assert rows == [[0, *ids] for ids in task("encode", tmp_path, given=texts)["ids"]]
    assert_transformers_agrees(source.name, tmp_path, our_logits(rows, tmp_path), rows)
