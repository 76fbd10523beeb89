"""Write a tiny random checkpoint of each family, with what transformers computes on it. Needs the peers.

The tests use them offline. One that exists is left alone, since other fixtures are made from it.
"""

import json
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "internal" / "testenv" / "testdata"
END = "<|endoftext|>"
TEXTS = [
    "The town council met on Tuesday.",
    "it's   they'll've\t\tDON'T  \n\n  x ",
    "for(i=0;i<10;i++){x+=1e-3;}",
    f"café cafe\u0301 東京 👩‍👩‍👧{END} the\u00a0end",
]
SHAPE = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "max_position_embeddings": 64}
GROUPED = SHAPE | {"num_attention_heads": 4, "num_key_value_heads": 2, "rms_norm_eps": 1e-5}
LLAMA_3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 48,
}
# Each has its settings, the precision that it is stored in, and the size of its shards.
FAMILIES: dict[str, tuple[dict[str, Any], torch.dtype, str]] = {
    "gpt2": ({"n_positions": 64, "n_embd": 16, "n_layer": 2, "n_head": 2}, torch.float32, "1MB"),
    "llama": (GROUPED | {"head_dim": 8, "rope_parameters": LLAMA_3}, torch.bfloat16, "20KB"),
    "qwen2": (GROUPED | {"tie_word_embeddings": True, "vocab_size": 416}, torch.bfloat16, "1MB"),
    "qwen3": (GROUPED | {"head_dim": 6, "num_key_value_heads": 1}, torch.bfloat16, "1MB"),
    "gpt_neox": (SHAPE | {"num_attention_heads": 2, "rotary_pct": 0.5, "vocab_size": 416}, torch.float16, "1MB"),
}


def make_tokenizer() -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=[END], initial_alphabet=alphabet)
    tokenizer.train([str(ROOT / "whitebox" / "rome" / "ordinary.txt")], trainer)
    return tokenizer


def make(family: str, folder: Path, tokenizer: Tokenizer) -> None:
    settings, precision, shard = FAMILIES[family]
    torch.manual_seed(0)
    config = AutoConfig.for_model(family, **{"vocab_size": 400, "bos_token_id": 0, "eos_token_id": 0} | settings)
    model = AutoModelForCausalLM.from_config(config).requires_grad_(False)
    for parameter in model.parameters():
        parameter += 0.3 * torch.randn_like(parameter)
    model.to(precision).save_pretrained(folder, max_shard_size=shard)
    (folder / "generation_config.json").unlink()
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
    cases = []
    for text in TEXTS:
        ids = tokenizer.encode(text).ids
        logits = model(torch.tensor([[0, *ids]])).logits[0, -1]
        cases.append({"text": text, "ids": ids, "logits": [round(value, 5) for value in logits.tolist()]})
    (folder / "expected.json").write_text(json.dumps(cases))


def main() -> None:
    tokenizer = make_tokenizer()
    for family in FAMILIES:
        if not (folder := FOLDER / f"tiny-{family}").exists():
            make(family, folder, tokenizer)


if __name__ == "__main__":
    main()
