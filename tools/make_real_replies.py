"""Record the greedy replies that transformers gives with some real chat models, in float32. Needs the peers.

A file that exists is left alone. The weights stay in bfloat16 and each layer is widened while it runs, so a model of
3 billion parameters takes about 8 GB.
"""

import datetime
import json
from typing import Any
from unittest.mock import Mock, patch

import torch
from make_tiny_models import FOLDER
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

DATE = datetime.date(2025, 7, 8)  # Both templates write the date.
TOKENS = 24
# Each has the sets of template variables that it is asked with.
MODELS: dict[str, list[dict[str, Any]]] = {
    "ibm-granite/granite-3.1-1b-a400m-instruct": [{}],
    "HuggingFaceTB/SmolLM3-3B": [{"enable_thinking": False}, {"enable_thinking": True}],
}
QUESTIONS = [
    "What is the capital of Japan?",
    "What is 17 times 23?",
    "Write a Python function that reverses a string.",
    "Translate 'good morning, my friend' into French.",
    "Wer hat die Relativitätstheorie entwickelt?",
    "日本で一番高い山は何ですか？",
    "Name three planets.",
    "Write a haiku about rain.",
    "Why is the sky blue?",
    "Is 91 a prime number? Answer yes or no.",
    "Give me JSON with the keys name and age.",
    "  fix   this sentence:\n\nme and him goes to school 👍",
    "Who wrote Pride and Prejudice?",
    "How do I boil an egg?",
]
CHATS = [[("user", question)] for question in QUESTIONS] + [
    [("system", "You are a pirate."), ("user", "Where is the treasure?")],
    [("system", "Answer in one word."), ("user", "What colour is a ripe banana?")],
    [("system", "Réponds toujours en français."), ("user", "What is a volcano?")],
    [("user", "My name is Ada."), ("assistant", "Hello, Ada!"), ("user", "What is my name?")],
    [("user", "What is 2 + 2?"), ("assistant", "4"), ("user", "And that times 12?")],
    [("system", "Be brief."), ("user", "Name a fruit."), ("assistant", "Mango."), ("user", "Where does it grow?")],
]


def computing_in_float32(name: str) -> PreTrainedModel:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16, experts_implementation="eager")
    stored: dict[torch.nn.Parameter, torch.Tensor] = {}

    def widen(layer: torch.nn.Module, *_: object) -> None:
        for parameter in layer.parameters():
            stored[parameter] = parameter.data
            parameter.data = parameter.data.float()

    def restore(*_: object) -> None:
        while stored:
            parameter, data = stored.popitem()
            parameter.data = data

    for layer in model.model.layers:
        layer.register_forward_pre_hook(widen)
        layer.register_forward_hook(restore)
    for module in model.model.embed_tokens, model.model.norm, model.lm_head:
        module.float()
    return model


def replies(name: str, model: PreTrainedModel, variables: dict[str, Any], chats: list[Any]) -> list[dict[str, Any]]:
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    conversations = [[{"role": role, "content": content} for role, content in chat] for chat in chats]
    batch = tokenizer.apply_chat_template(
        conversations,
        add_generation_prompt=True,
        padding=True,
        return_tensors="pt",
        **variables,
    )
    made = model.generate(**batch, max_new_tokens=TOKENS, do_sample=False, use_cache=True)
    cases = []
    for messages, mask, row in zip(conversations, batch["attention_mask"], made.tolist(), strict=True):
        reply = [*row[len(mask) :], tokenizer.eos_token_id]
        reply = reply[: reply.index(tokenizer.eos_token_id)]
        case = {"messages": messages, "variables": variables | {"date": DATE.isoformat()}}
        cases.append(case | {"prompt_tokens": int(mask.sum()), "reply": tokenizer.decode(reply), "ids": reply})
    return cases


@torch.no_grad()
@patch("transformers.utils.chat_template_utils.datetime", Mock(now=lambda: DATE))
def main() -> None:
    for name, settings in MODELS.items():
        path = FOLDER / f"{name.split('/')[1]}.json"
        if path.exists():
            continue
        model = computing_in_float32(name)
        halves = CHATS[:10], CHATS[10:]
        cases = [case for variables in settings for half in halves for case in replies(name, model, variables, half)]
        path.write_text("[\n" + ",\n".join(json.dumps(case, ensure_ascii=False) for case in cases) + "\n]\n")
        del model


if __name__ == "__main__":
    main()
