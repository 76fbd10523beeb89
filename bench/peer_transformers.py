"""Greedy generation in transformers. Usage: peer_transformers.py MODEL PROMPT COUNT DTYPE"""

import sys

import torch
from common import median_seconds, report
from transformers import AutoModelForCausalLM, AutoTokenizer


@torch.inference_mode()
def main(name: str, prompt: str, count: int, dtype: str) -> None:
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(name, dtype=dtype),
        AutoTokenizer.from_pretrained(name),
    )
    ids, texts = torch.tensor([[tokenizer.bos_token_id, *tokenizer.encode(prompt)]]), []

    def generate(count: int) -> None:
        endless = {"do_sample": False, "max_new_tokens": count, "eos_token_id": None}
        tokens = model.generate(ids, attention_mask=torch.ones_like(ids), **endless)[0, ids.shape[1] :]
        assert len(tokens) == count, "the text ended early"
        texts.append(tokenizer.decode(tokens))

    generate(4)
    seconds = median_seconds(lambda: generate(count), 0, 3)
    report(seconds=seconds, text=texts[-1])


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4])
