"""Removed directions, adapters and GGUF exports, against hooks in PyTorch, PEFT and llama.cpp."""

import json

import numpy as np
import pytest
from llamacpp import continued, gguf, replied
from programs import yatbox
from test_files import SMOL, last_logits, llama_cpp, needs_llama_cpp, some_rows
from test_parity import TINY
from texts import varied_texts

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
TESTDATA = TINY.parent
ROWS = [[0, 5, 17, 300, 41], [0, 99]]


def load(source):
    return transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)


def random_direction(width):
    return torch.nn.functional.normalize(torch.randn(width, generator=torch.Generator().manual_seed(0)), dim=0)


def with_hooks_that_remove(model, direction):
    def project(_module, _inputs, output):
        first = output[0] if isinstance(output, tuple) else output
        first = first - (first @ direction)[..., None] * direction
        return (first, *output[1:]) if isinstance(output, tuple) else first

    writers = {"embed_tokens", "embed_in", "wte", "wpe", "self_attn", "attn", "attention", "mlp"}
    for name, module in model.named_modules():
        if name.rpartition(".")[2] in writers:
            module.register_forward_hook(project)
    return model


@pytest.mark.parametrize("name", ["gpt2", "llama", "qwen2", "gpt_neox", "phi3", SMOL])
def test_a_removed_direction_leaves_as_a_folder_and_as_an_adapter(name, tmp_path):
    peft = pytest.importorskip("peft")
    source, rows = (SMOL, some_rows()) if name == SMOL else (TESTDATA / f"tiny-{name}", ROWS)
    base = load(source)
    direction, before = random_direction(base.config.hidden_size), last_logits(base, rows)
    want = last_logits(with_hooks_that_remove(base, direction), rows)
    assert np.abs(want - before).max() > 0.02
    export = "export", "--model", source, "--remove", json.dumps(direction.tolist())
    yatbox(*export, "--out", tmp_path / "folder")
    assert yatbox(*export, "--adapter", "--out", tmp_path / "adapter")["rank"] == 1
    adapted = peft.PeftModel.from_pretrained(load(source), tmp_path / "adapter")
    for what, model in {"folder": load(tmp_path / "folder"), "adapter": adapted}.items():
        error = np.abs(last_logits(model, rows) - want).max()
        print(f"{name} without a direction, as a {what}: largest error {error:.1e}")
        assert error < 1e-3


@needs_llama_cpp
@pytest.mark.parametrize("source", sorted(TESTDATA.glob("*/model.gguf")), ids=lambda path: path.parent.name)
def test_llama_cpp_continues_an_export_as_it_does_its_own_file(source, tmp_path):
    has_folder = (source.parent / "config.json").exists()
    kind = ["--type", "F32"] if source.parent.name in ("tiny-gpt2", "tiny-gpt_neox") else []
    model = source.parent if has_folder else source
    yatbox("export", "--model", model, "--bos=false", *kind, "--out", tmp_path / "out.gguf")
    options = "The town council met", 16, "-no-cnv", "--ignore-eos", "-c", "64"
    assert continued(tmp_path / "out.gguf", *options) == continued(source, *options)


@needs_llama_cpp
@pytest.mark.parametrize("kind", ["BF16", "Q8_0"])
def test_a_real_models_gguf_has_llama_cpps_tensors_ids_and_replies(kind, tmp_path):
    reader = pytest.importorskip("gguf").GGUFReader
    ours, theirs = tmp_path / "out.gguf", gguf(SMOL, kind)
    yatbox("export", "--model", SMOL, "--type", kind, "--out", ours)
    got, want = ({t.name: (t.tensor_type, t.data.tobytes()) for t in reader(path).tensors} for path in (ours, theirs))
    assert got.keys() == want.keys()
    assert [name for name in want if got[name] != want[name]] == []
    (tmp_path / "text").write_bytes("".join(varied_texts(1000)).replace("\0", "").encode())
    ids = [llama_cpp("tokenize", "-m", path, "-f", tmp_path / "text", "--ids", "--no-bos") for path in (ours, theirs)]
    assert ids[0] == ids[1]
    assert replied(ours, "Why is the sky blue?", 24) == replied(theirs, "Why is the sky blue?", 24)


@needs_llama_cpp
def test_llama_cpp_runs_an_edit_of_a_quantized_file(tmp_path):
    source, out, question = gguf(SMOL, "Q4_K_M"), tmp_path / "out.gguf", "Where was Bill Clinton born?"
    fact = "--prompt", question, "--subject", "Bill Clinton", "--answer", "Oslo"
    yatbox("edit", "--model", source, *fact, "--method", "memit", "--layers", 14, "--out", tmp_path / "oslo.patch")
    result = yatbox("export", "--model", source, "--patch", tmp_path / "oslo.patch", "--out", out)
    assert result["rewritten"] == ["blk.14.ffn_down.weight"]
    assert "Oslo" in replied(out, question, 24)
    assert "Oslo" not in replied(source, question, 24)
