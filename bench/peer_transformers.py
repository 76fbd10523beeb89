"""Greedy generation in transformers, in float32. Usage: peer_transformers.py MODEL PROMPT COUNT"""

import sys

import torch
from common import median_seconds, report
from transformers import AutoModelForCausalLM, AutoTokenizer


@torch.inference_mode()
def main(name: str, prompt: str, count: int) -> None:
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32),
        AutoTokenizer.from_pretrained(name),
    )
    ids, texts = torch.tensor([[tokenizer.bos_token_id, *tokenizer.encode(prompt)]]), []

    def generate(count: int) -> None:
        tokens = model.generate(ids, attention_mask=torch.ones_like(ids), do_sample=False, max_new_tokens=count)[
            0, ids.shape[1] :
        ]
        assert len(tokens) == count, "the text ended early"
        texts.append(tokenizer.decode(tokens))

    generate(4)
    seconds = median_seconds(lambda: generate(count), 0, 3)
    report(seconds=seconds, text=texts[-1])


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
