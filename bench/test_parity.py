"""yatbox against the Python libraries whose files and results it shares."""

import itertools
import json

import numpy as np
import pytest
from common import Weights
from programs import BUILT_IN, ROOT, task, yatbox
from safetensors.numpy import load_file
from texts import PROSE, varied_texts
from tokenizers import Tokenizer

TINY = ROOT / "internal" / "testenv" / "testdata" / "tiny-gpt2"
BACKENDS, PYTHIA = ("xla:cpu", "go"), "EleutherAI/pythia-70m"
TOLERANCES = {
    "openai-community/gpt2": 2e-3,
    "distilbert/distilgpt2": 2e-3,
    "HuggingFaceTB/SmolLM2-135M": 2e-3,
    PYTHIA: 2e-2,
}


def test_python_reads_a_model_file():
    weights = Weights.load(str(BUILT_IN))
    slot = yatbox("read", "--slot", 5)["slots"][0]
    assert len(weights.alphabet) == 65
    np.testing.assert_array_equal(weights.tensors["layers.2.memories.0.keys"][:, 5], np.float32(slot["key"]))
    np.testing.assert_array_equal(weights.tensors["layers.2.memories.0.values"][5], np.float32(slot["value"]))


def encoded(name, texts):
    pytest.importorskip("torch")
    start = 50256 if "gpt2" in name else 0
    return [[start, *encoding.ids][:1024] for encoding in Tokenizer.from_pretrained(name).encode_batch(texts)]


def logits_in_transformers(name, rows, dtype="float32"):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=getattr(torch, dtype))
    with torch.no_grad():
        return torch.cat([model(torch.tensor([row]), logits_to_keep=1).logits[0] for row in rows]).numpy()


def errors_by_row(name, rows, backend, want):
    return np.abs(np.reshape(task("logits", name, backend=backend, given=rows)["logits"], want.shape) - want).max(1)


@pytest.mark.parametrize("name", TOLERANCES)
def test_logits_match_transformers(name):
    """Pythia's jumbled strings have a test of their own."""
    prose = PROSE.read_text()
    jumbled = [] if name == PYTHIA else varied_texts(4)
    rows = encoded(name, ["Hi", prose[:40], prose[:200], prose[:500], *jumbled, prose * 8])
    want = logits_in_transformers(name, rows)
    assert len(rows[-1]) == 1024
    for backend in BACKENDS:
        errors = errors_by_row(name, rows, backend, want)
        print(f"{name} on {backend}: largest error {errors[:-1].max():.1e}, and {errors[-1]:.1e} at 1,024 tokens")
        assert errors.max() < TOLERANCES[name]


def test_pythia_rounds_no_worse_than_transformers():
    """On some jumbled strings transformers' own float32 is off by more than 2e-2, so float64 is the judge."""
    rows = encoded(PYTHIA, varied_texts(20))
    exact = logits_in_transformers(PYTHIA, rows, "float64")
    theirs = np.abs(logits_in_transformers(PYTHIA, rows) - exact).max(1)
    print(f"transformers: median error {np.median(theirs):.1e}, largest {theirs.max():.1e}")
    for backend in BACKENDS:
        ours = errors_by_row(PYTHIA, rows, backend, exact)
        print(f"{backend}: median error {np.median(ours):.1e}, largest {ours.max():.1e}")
        assert np.median(ours) < 2 * np.median(theirs) and ours.max() < 5 * theirs.max()


@pytest.mark.parametrize(
    "layout, settings",
    [
        *itertools.product(["tokenizer.json", "vocab.json"], [{}, {"add_prefix_space": True}]),
        ("vocab.json", {"tokenizer_class": "Qwen2Tokenizer"}),
    ],
)
def test_the_files_beside_a_tokenizer_are_read_as_in_transformers(layout, settings, tmp_path):
    transformers = pytest.importorskip("transformers")
    tiny = Tokenizer.from_file(str(TINY / "tokenizer.json"))
    if layout == "tokenizer.json":
        tiny.save(str(tmp_path / layout))
    else:
        tiny.model.save(str(tmp_path))
    config = {"tokenizer_class": "GPT2Tokenizer", "pad_token": "<left>", "additional_special_tokens": ["<both>"]}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config | settings))
    (tmp_path / "added_tokens.json").write_text(json.dumps({"word": 400, "<left>": 401}))
    texts = varied_texts(2000)
    assert (
        task("encode", tmp_path, given=texts)["ids"]
        == transformers.AutoTokenizer.from_pretrained(tmp_path)(texts).input_ids
    )


def test_python_opens_a_recording(tmp_path):
    """Layer 0's input is the sum of two embeddings, which the model file holds."""
    text, out = tmp_path / "text", tmp_path / "recording"
    text.write_text("To be, or not to be, that is the question:\n" * 120)
    printed = yatbox("record", text, "--site", "input", "--layer", 0, "--out", out, backend="go")
    weights, recording = Weights.load(str(BUILT_IN)), load_file(out)
    ids = weights.encode(text.read_text())
    embedded = weights.tensors["tokens"][ids] + weights.tensors["positions"][np.arange(len(ids)) % weights.context]
    np.testing.assert_array_equal(recording["tokens"], ids, strict=True)
    np.testing.assert_allclose(recording["activations"], embedded, atol=1e-6, strict=True)
    assert printed["bytes"] == out.stat().st_size


def assert_same_latents(folder):
    torch, sae_lens = pytest.importorskip("torch"), pytest.importorskip("sae_lens")
    sae, ours = sae_lens.SAE.load_from_disk(folder), task("latents", folder)
    with torch.no_grad():
        latents = sae.encode(torch.tensor(ours["inputs"]).reshape(128, 128))
        assert latents.count_nonzero() > 128
        np.testing.assert_allclose(np.reshape(ours["slots"], (128, -1))[:, 256:], latents, atol=1e-4, rtol=0)
        np.testing.assert_allclose(ours["rebuilt"], sae.decode(latents).flatten(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", [("--k", 16), ("--l1", 2)])
def test_saelens_loads_ours(kind, tmp_path):
    pytest.importorskip("sae_lens")
    corpus = tmp_path / "text"
    corpus.write_text(yatbox("generate", "--prompt", "A", "--tokens", 100)["text"] * 60)
    yatbox("sae", "--corpus", corpus, "--tokens", 20_000, *kind, "--out", tmp_path / "sae")
    assert_same_latents(tmp_path / "sae")


@pytest.mark.parametrize(
    "kind, settings",
    [
        ("Standard", {"apply_b_dec_to_input": False}),
        ("TopK", {"k": 8}),
        ("TopK", {"k": 8, "rescale_acts_by_decoder_norm": True}),
        ("JumpReLU", {}),
    ],
)
def test_we_load_saelenses(kind, settings, tmp_path):
    torch, sae_lens = pytest.importorskip("torch"), pytest.importorskip("sae_lens")
    sae = getattr(sae_lens, f"{kind}SAE")(getattr(sae_lens, f"{kind}SAEConfig")(d_in=128, d_sae=300, **settings))
    sae.cfg.metadata.hook_name = "blocks.1.hook_resid_post"
    torch.manual_seed(0)
    for parameter in sae.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    sae.save_model(tmp_path)
    assert json.loads((tmp_path / "cfg.json").read_text())["architecture"] == kind.lower()
    assert_same_latents(tmp_path)


@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"])
def test_an_adapter_matches_peft(name, tmp_path):
    torch, transformers, peft = map(pytest.importorskip, ["torch", "transformers", "peft"])
    torch.manual_seed(0)
    base = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    model = peft.get_peft_model(base, peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear")).eval()
    rows = encoded(name, ["Hi", PROSE.read_text()[:500]])
    plain = logits_in_transformers(name, rows)
    with torch.no_grad():
        for key, parameter in model.named_parameters():
            if "lora_B" in key:
                parameter += 0.03 * torch.randn_like(parameter)
        want = torch.cat([model(torch.tensor([row]), logits_to_keep=1).logits[0] for row in rows]).numpy()
    model.save_pretrained(tmp_path)
    assert np.abs(want - plain).max() > 1
    for backend in BACKENDS:
        error = errors_by_row(str(tmp_path), rows, backend, want).max()
        print(f"LoRA on {name}, {backend}: largest error {error:.1e}")
        assert error < 2e-3
