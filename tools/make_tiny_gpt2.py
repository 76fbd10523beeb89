"""Write the tiny GPT-2 that offline tests use, with what transformers computes on it. Needs the peers."""

import json
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import GPT2Config, GPT2LMHeadModel

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "internal" / "testenv" / "testdata" / "tiny-gpt2"
END = "<|endoftext|>"
TEXTS = [
    "The town council met on Tuesday.",
    "it's   they'll've\t\tDON'T  \n\n  x ",
    "for(i=0;i<10;i++){x+=1e-3;}",
    f"café cafe\u0301 東京 👩‍👩‍👧{END} the\u00a0end",
]


def main() -> None:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=[END], initial_alphabet=alphabet)
    tokenizer.train([str(ROOT / "whitebox" / "rome" / "ordinary.txt")], trainer)

    torch.manual_seed(0)
    config = GPT2Config(vocab_size=400, n_positions=64, n_embd=16, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
    model = GPT2LMHeadModel(config).eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter += 0.3 * torch.randn_like(parameter)
    model.save_pretrained(FOLDER)
    (FOLDER / "generation_config.json").unlink()
    tokenizer.save(str(FOLDER / "tokenizer.json"), pretty=False)

    cases = []
    for text in TEXTS:
        ids = tokenizer.encode(text).ids
        logits = model(torch.tensor([[0, *ids]])).logits[0, -1]
        cases.append({"text": text, "ids": ids, "logits": [round(value, 5) for value in logits.tolist()]})
    (FOLDER / "expected.json").write_text(json.dumps(cases))


if __name__ == "__main__":
    main()
