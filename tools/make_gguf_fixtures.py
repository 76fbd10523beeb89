"""Convert tiny checkpoints to GGUF with llama.cpp's own tools, and record what transformers computes on them.

Needs the peers, and llama.cpp in .tools. One that exists is left alone.
"""

import importlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from make_tiny_models import FOLDER, GEMMA_3, GROUPED, PUBLISHED, ROOT, load, random_model, record
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM

LLAMA_CPP = ROOT / ".tools" / "llama.cpp"
# Each has the type of its file, and the older keys that the converter wants.
FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "gpt2": ("f32", {"n_ctx": 64}),
    "llama": ("bf16", {}),
    "mistral": ("bf16", {}),
    "qwen2": ("bf16", {}),
    "qwen3": ("bf16", {}),
    "gpt_neox": ("f16", {"rotary_pct": 0.5}),
    "granitemoe": ("bf16", {}),
    "mixtral": ("bf16", {}),
    "qwen3_moe": ("bf16", {}),
    "gemma2": ("bf16", {}),
    "olmo2": ("bf16", {}),
    "phi3": ("bf16", {}),
    "smollm3": ("bf16", {}),
    "yarn": ("bf16", {}),
}
# GGUF has no place for Gemma's layer_types or its query_pre_attn_scalar, so these are as Google set them.
GEMMA = GROUPED | GEMMA_3 | {"num_hidden_layers": 6, "query_pre_attn_scalar": 6, "layer_types": None}
# A block holds 32 numbers, or 256 in a K type.
WIDER = GROUPED | {"hidden_size": 32, "intermediate_size": 256}
BLOCKS = {
    "0.ffn_down": "q6_k",
    "1.ffn_down": "q4_k",
    "attn_q": "q5_0",
    "attn_k": "q5_1",
    "attn_v": "q8_0",
    "attn_output": "q4_1",
    "ffn_gate": "iq4_nl",
}


def convert(source: Path, path: Path, kind: str, settings: dict[str, Any], *options: str) -> None:
    """The converter knows a tokenizer only by its hash, so it is told that ours cuts words as GPT-2's does."""
    sys.path.insert(0, str(LLAMA_CPP))
    modules = ["convert_hf_to_gguf", "conversion.base", "conversion.gemma"]
    converter, base, gemma = map(importlib.import_module, modules)
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(source, f"{scratch}/tiny"))
        (copy / "tokenizer_config.json").write_text('{"tokenizer_class": "GPT2Tokenizer"}')
        arguments = ["", str(copy), "--outfile", str(path), "--outtype", kind, *options]
        with (
            patch("sys.argv", arguments),
            patch.object(base.TextModel, "get_vocab_base_pre", return_value="gpt-2"),
            patch.object(gemma.Gemma2Model, "set_vocab", base.TextModel._set_vocab_gpt2),
            patch.object(
                base.ModelBase, "load_hparams", return_value=base.ModelBase.load_hparams(copy, False) | settings
            ),
        ):
            converter.main()


def random_checkpoint(family: str, settings: dict[str, Any], folder: Path) -> Tokenizer:
    random_model(family, settings).to(torch.bfloat16).save_pretrained(folder)
    return Tokenizer.from_file(str(shutil.copy(FOLDER / "tiny-llama" / "tokenizer.json", folder)))


def make_gemma(path: Path, scratch: Path) -> None:
    tokenizer = random_checkpoint("gemma3_text", GEMMA, scratch)
    convert(scratch, path, "bf16", {})
    record(load(scratch), path.parent, tokenizer)


def make_ollama(path: Path) -> None:
    """Write the tiny Gemma 3 again, with the differences that Ollama's llama/compat lists for its own files."""
    sys.path.insert(0, str(LLAMA_CPP / "gguf-py"))
    gguf = importlib.import_module("gguf")
    reader, writer = gguf.GGUFReader(path.with_name("model.gguf")), gguf.GGUFWriter(path, "gemma3")
    renamed = {"gemma3.rope.freq_base": "gemma3.rope.global.freq_base"}
    renamed["gemma3.rope.freq_base_swa"] = "gemma3.rope.local.freq_base"
    added = {"tokenizer.ggml.tokens": ["<image_soft_token>"], "tokenizer.ggml.token_type": [4]}
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.", "gemma3.rope.scaling.")):
            value = field.contents() + added[key] if key in added else field.contents()
            writer.add_key_value(renamed.get(key, key), value, field.types[0])
    writer.add_uint32("gemma3.vision.block_count", 1)
    writer.add_uint32("gemma3.mm.tokens_per_image", 256)
    writer.add_float32("gemma3.final_logit_softcapping", 30)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.add_tensor("v.patch_embedding.weight", torch.ones(2, 3, 2, 2).numpy())
    writer.add_tensor("mm.mm_input_projection.weight", torch.ones(2, 16).numpy())
    finish(writer)


def finish(writer: Any) -> None:  # noqa: ANN401 (gguf is loaded from llama.cpp, and has no types here)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def make_quantized(path: Path, scratch: Path) -> None:
    tokenizer = random_checkpoint("llama", WIDER, scratch)
    convert(scratch, scratch / "whole.gguf", "bf16", {})
    types = [word for name, kind in BLOCKS.items() for word in ("--tensor-type", f"{name}={kind}")]
    quantize = LLAMA_CPP / "build" / "bin" / "llama-quantize"
    subprocess.run([quantize, "--output-tensor-type", "q8_0", *types, scratch / "whole.gguf", path, "q4_0"], check=True)
    decoded = AutoModelForCausalLM.from_pretrained(path.parent, gguf_file=path.name, dtype=torch.float32)
    record(decoded, path.parent, tokenizer)


def make_quantized_experts(path: Path, scratch: Path) -> None:
    """transformers can't read these, so it is given the checkpoint's own experts as they decode."""
    tokenizer = random_checkpoint(
        "mixtral", PUBLISHED["mixtral"] | {"hidden_size": 32, "intermediate_size": 32}, scratch
    )
    convert(scratch, path, "q8_0", {})
    gguf = importlib.import_module("gguf")
    model, kind = load(scratch), gguf.GGMLQuantizationType.Q8_0
    for name, parameter in model.named_parameters():
        if parameter.dim() > 1 and not name.endswith("mlp.gate.weight"):
            parameter.data = torch.from_numpy(gguf.dequantize(gguf.quantize(parameter.detach().numpy(), kind), kind))
    record(model, path.parent, tokenizer)


def make_control_vector(path: Path) -> None:
    """Write one for two layers of the built-in model."""
    sys.path.insert(0, str(LLAMA_CPP / "gguf-py"))
    writer = importlib.import_module("gguf").GGUFWriter(path, "controlvector")
    for layer in 1, 2:
        angles = layer * torch.arange(128, dtype=torch.float64)
        writer.add_tensor(f"direction.{layer}", (angles.sin() / 4).float().numpy())
    finish(writer)


def main() -> None:
    if not (folder := FOLDER / "tiny-control-vector").exists():
        folder.mkdir()
        make_control_vector(folder / "two.gguf")
    for family, (kind, settings) in FAMILIES.items():
        if not (path := FOLDER / f"tiny-{family}" / "model.gguf").exists():
            convert(path.parent, path, kind, settings)
    if not any((folder := FOLDER / "tiny-qwen2").glob("split-*")):
        convert(folder, folder / "split.gguf", "bf16", {}, "--split-max-tensors", "16")
    makers = {"gemma3_gguf": make_gemma, "quantized": make_quantized, "quantized-experts": make_quantized_experts}
    for name, make in makers.items():
        if not (folder := FOLDER / f"tiny-{name}").exists():
            folder.mkdir()
            with tempfile.TemporaryDirectory() as scratch:
                make(folder / "model.gguf", Path(scratch))
    if not (path := FOLDER / "tiny-gemma3_gguf" / "ollama.gguf").exists():
        make_ollama(path)


if __name__ == "__main__":
    main()
