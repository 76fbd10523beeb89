"""yatbox against the Python libraries whose files and results it shares."""

import json

import numpy as np
import pytest
from common import Weights
from programs import BUILT_IN, ROOT, task, yatbox
from texts import varied_texts
from tokenizers import Tokenizer

GPT2 = "openai-community/gpt2"


def test_python_reads_a_model_file():
    weights = Weights.load(str(BUILT_IN))
    slot = yatbox("read", "--slot", 5)["slots"][0]
    assert len(weights.alphabet) == 65
    np.testing.assert_array_equal(weights.tensors["layers.2.memories.0.keys"][:, 5], np.float32(slot["key"]))
    np.testing.assert_array_equal(weights.tensors["layers.2.memories.0.values"][5], np.float32(slot["value"]))


@pytest.mark.parametrize("backend", ["xla:cpu", "go"])
@pytest.mark.parametrize("name", [GPT2, "distilbert/distilgpt2"])
def test_logits_match_transformers(name, backend):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    texts = ["Hi", *filter(None, varied_texts(6)), (ROOT / "whitebox" / "rome" / "ordinary.txt").read_text()]
    model, tokenizer = transformers.GPT2LMHeadModel.from_pretrained(name), Tokenizer.from_pretrained(name)
    with torch.no_grad():
        want = [model(torch.tensor([[50256, *tokenizer.encode(text).ids]])).logits[0, -1] for text in texts]
    error = np.abs(task("logits", name, backend=backend, given=texts)["logits"] - torch.cat(want).numpy()).max()
    print(f"largest error {error:.1e}")
    assert error < 2e-3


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
