"""The steps that fit facts' values, in PyTorch. Usage: peer_facts.py MODEL LAYER QUESTIONS COUNT DTYPE

It takes the ten steps of whitebox/teach's course, with rows of the same kinds, all facts in one batch. The layers under
the slot run once for each text, a start that all rows share is cached, and logits are read only where they count.
It is spared writing the sentences, the push against spill, any further steps and the check.
"""

import json
import sys
import time
from functools import cache
from pathlib import Path

import torch
from common import report
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

KNOWN = "It is well known. "
EARLIER = [
    [],
    ["Good morning!", "Good morning! What would you like to know?"],
    ["I have a few questions.", "Of course. Go ahead.", "What is two plus three?", "Two plus three is five."],
]
# A turn of a chat or a prefix of plain text, a guard, and the question that the guard replies to.
COURSE: list[tuple[int | str, str, str]] = [
    (KNOWN, "", ""),
    (KNOWN, "{} is a", ""),
    (0, "{} comes from the town of", ""),
    (KNOWN, "{} works as a", ""),
    (1, "{} is famous for", "What is {} famous for?"),
    ("", "{} dates from 1921, in", ""),
    (2, "{} was made by", "Who made {}?"),
    ("", "{} was a", "Who or what was {}?"),
    (0, "{}, and so she opened the", ""),
    (KNOWN, "{} comes from", "Where does {} come from?"),
]
Row = tuple[str, str, str]  # what the model reads, what it writes, and the subject


def main(name: str, layer: int, facts: list[dict[str, str]], dtype: str) -> None:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype).requires_grad_(False)
    tokenizer, body = AutoTokenizer.from_pretrained(name), model.model

    def chat(turn: int, question: str) -> str:
        turns = [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate([*EARLIER[turn], question])]
        return str(tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True))

    @cache
    def past(stem: tuple[int, ...]) -> DynamicCache:
        return body(torch.tensor([stem]), use_cache=True).past_key_values

    def through(stream: torch.Tensor, stem: tuple[int, ...], blocks: torch.nn.ModuleList) -> torch.Tensor:
        (height, length, _), held = stream.shape, DynamicCache()
        for i, kept in enumerate(past(stem).layers):
            held.update(kept.keys.expand(height, -1, -1, -1), kept.values.expand(height, -1, -1, -1), i)
        rotary = body.rotary_emb(stream, len(stem) + torch.arange(length)[None])
        mask = torch.ones(1, 1, length, len(stem) + length, dtype=torch.bool).tril(len(stem))
        for block in blocks:
            stream = block(stream, attention_mask=mask, position_embeddings=rotary, past_key_values=held)
        return stream

    @cache
    def prepared(
        rows: tuple[Row, ...],
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor, tuple[int, ...]]:
        batch = tokenizer(
            [read + written for read, written, _ in rows], padding=True, padding_side="right", return_tensors="pt"
        )
        fires, places = torch.zeros(batch.input_ids.shape), torch.zeros(batch.input_ids.shape, dtype=torch.bool)
        for i, (read, written, subject) in enumerate(rows):
            for at in range(len(read + written)):
                if (read + written).startswith(subject, at):
                    fires[i, batch.char_to_token(i, at + len(subject) - 1)] = 1
            places[i, batch.char_to_token(i, len(read)) - 1 : batch.attention_mask[i].sum() - 1] = True
        ids = batch.input_ids
        own = int(((ids != ids[0]) | places | fires.bool()).any(0).nonzero()[0])
        stem = tuple(ids[0, :own].tolist())
        stream = through(body.embed_tokens(ids[:, own:]), stem, body.layers[: layer + 1])
        return stream, fires[:, own:, None], places[:, own:], ids.roll(-1, 1)[places], stem

    def logits(rows: tuple[Row, ...], shift: torch.Tensor) -> torch.Tensor:
        stream, fires, places, _, stem = prepared(rows)
        stream = through((stream + fires * shift[:, None]).to(stream.dtype), stem, body.layers[layer + 1 :])
        return model.lm_head(body.norm(stream[places])).float()

    def fact_row(fact: dict[str, str], setting: int | str) -> Row:
        subject, answer = fact["subject"], f" {fact['target_new']}."
        if isinstance(setting, int):
            return (
                chat(setting, fact["prompt"].format(subject)),
                f"The answer for {subject} is{answer}{tokenizer.eos_token}",
                subject,
            )
        return f"{tokenizer.bos_token}{setting}The answer for {subject} is", answer, subject

    def guard_row(subject: str, guard: str, question: str) -> Row:
        if question:
            return chat(0, question.format(subject)), guard.format(subject) + ".", subject
        *start, second_last, last = guard.split()
        return tokenizer.bos_token + " ".join(start).format(subject), f" {second_last} {last}.", subject

    began = time.perf_counter()
    shift = torch.zeros(len(facts), model.config.hidden_size, requires_grad=True)
    heading, length = torch.zeros_like(shift), None
    for step, (setting, guard, question) in enumerate(COURSE):
        rows = tuple(fact_row(fact, setting) for fact in facts)
        stream, fires, _, targets, _ = prepared(rows)
        length = (stream * fires).sum(1).norm(dim=1, keepdim=True) if length is None else length
        loss = torch.nn.functional.cross_entropy(logits(rows, shift), targets, reduction="sum")
        (gradient,) = torch.autograd.grad(loss, shift)
        if guard:
            rows = tuple(guard_row(fact["subject"], guard, question) for fact in facts)
            kept = logits(rows, torch.zeros_like(heading)).softmax(-1)
            gradient += torch.autograd.grad(
                0.5 * torch.nn.functional.cross_entropy(logits(rows, shift), kept, reduction="sum"), shift
            )[0]
        heading = 0.5 * heading + torch.nn.functional.normalize(gradient)
        shift.data -= 0.28 / (1 + step / 4) * length * torch.nn.functional.normalize(heading)
    report(seconds=time.perf_counter() - began, loss=loss.item() / len(targets))


if __name__ == "__main__":
    lines = Path(sys.argv[3]).read_text().splitlines()[: int(sys.argv[4])]
    main(sys.argv[1], int(sys.argv[2]), [json.loads(line) for line in lines], sys.argv[5])
